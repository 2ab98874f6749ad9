"""The truth in, the season's evaluation out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from aiohttp import web

from metaserver.errors import NotFound
from metaserver.evaluation.rankers import TargetSummary
from metaserver.evaluation.summary import Evaluation
from metaserver.runtime.background import in_own_thread
from metaserver.scoring.calibration.track_records import TrackRecord, stored_results
from metaserver.web.access import is_signed_in
from metaserver.web.evaluation_view import report_html
from metaserver.web.keys import EVALUATOR, SEASON
from metaserver.web.openapi import described
from metaserver.web.privacy import reason_for
from metaserver.web.replies import download, json_reply
from metaserver.web.uploads import uploaded_files

routes = web.RouteTableDef()
TRUTH = {"truth": "The similarity to the native that is the truth; by default gdt-ts, or tm-score for RNA."}


@dataclass(frozen=True)
class Evaluated:
    id: str
    evaluation: TargetSummary | None


async def asked_evaluation(request: web.Request, truth: str | None = None) -> Evaluation:
    evaluator = request.app[EVALUATOR]
    found = await evaluator.evaluation(truth or request.query.get("truth"))
    failures = {
        name: reason_for(is_signed_in(request), reason) for name, reason in evaluator.failures.items()
    }
    return replace(found, skipped={**found.skipped, **failures})


@routes.get("/api/evaluation")
@described(returns=Evaluation, query=TRUTH)
async def evaluation(request: web.Request) -> web.Response:
    """Every method and partner, measured on the evaluated targets."""
    return json_reply(await asked_evaluation(request))


@routes.get("/api/evaluation/report")
@described(returns="text/html", query=TRUTH)
async def report(request: web.Request) -> web.Response:
    """The evaluation as one self-contained HTML file."""
    outcomes, found = list(request.app[EVALUATOR].outcomes.values()), await asked_evaluation(request)
    if not found.targets:
        raise NotFound(f"no target has been evaluated against {found.truth} yet")
    return download(
        await in_own_thread(report_html, found, outcomes, "the season"), "evaluation.html", "text/html"
    )


@routes.post("/api/targets/{id}/truth")
@described(returns=Evaluated, files=True)
async def add_truth(request: web.Request) -> web.Response:
    """Evaluate a target against a native or a table of official scores, with any rivals' QA files.

    A table's name ends in .tsv, .csv or .txt. `evaluation` is null while there are QA files only.
    """
    target_id, evaluator = request.match_info["id"], request.app[EVALUATOR]
    request.app[SEASON].record(target_id)
    await evaluator.take_truth(target_id, await uploaded_files(request))
    evaluation = await evaluator.evaluation()
    if target_id not in evaluation.targets and (outcome := evaluator.outcomes.get(target_id)):
        evaluation = await evaluator.evaluation(next(iter(outcome.truth)))  # such as a table's DockQ alone
    return json_reply(Evaluated(target_id, evaluation.targets.get(target_id)))


@routes.get("/api/targets/{id}/truth")
@described(returns=dict[str, str])
async def truth_files(request: web.Request) -> web.Response:
    """The files that a target is evaluated against: the path of each, by its name."""
    return json_reply(await request.app[EVALUATOR].truth_files(request.match_info["id"]))


@routes.delete("/api/targets/{id}/truth")
@described(returns=Evaluated, query={"name": "Only this file: native, labels, or a QA file's name."})
async def withdraw_truth(request: web.Request) -> web.Response:
    """Withdraw a target's truth. The evaluation, the track records and the rankings follow."""
    target_id, evaluator = request.match_info["id"], request.app[EVALUATOR]
    await evaluator.withdraw_truth(target_id, request.query.get("name") or None)
    return json_reply(Evaluated(target_id, (await evaluator.evaluation()).targets.get(target_id)))


@routes.get("/api/evaluation/track-records")
@described(returns=list[TrackRecord])
async def track_records(request: web.Request) -> web.Response:
    """Each server's mean gap to the best model, by measure."""
    results = await in_own_thread(stored_results, request.app[SEASON].config.data)
    return json_reply(results.best_first())


@routes.post("/api/evaluation/track-records")
@described(returns=dict[str, list[str]], files=True)
async def import_track_records(request: web.Request) -> web.Response:
    """Learn track records from tables of results for other targets."""
    return json_reply({"targets": await request.app[EVALUATOR].import_results(await uploaded_files(request))})


@routes.delete("/api/evaluation/track-records")
@described(returns=dict[str, list[str]], query={"target": "The imported target to do without."})
async def withdraw_track_records(request: web.Request) -> web.Response:
    """Withdraw the imported results of one target. The reply lists the imported targets that are left."""
    await request.app[EVALUATOR].withdraw_results(request.query.get("target", ""))
    return json_reply({"targets": await request.app[EVALUATOR].imported_targets()})
