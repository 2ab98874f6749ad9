"""The season's evaluation, with the league table of partners."""

from __future__ import annotations

from aiohttp import web

from metaserver.runtime.background import in_own_thread
from metaserver.scoring.calibration.profile import profile_in_use
from metaserver.scoring.calibration.track_records import stored_results
from metaserver.web.access import is_signed_in
from metaserver.web.api.evaluation import asked_evaluation
from metaserver.web.evaluation_view import analyses
from metaserver.web.keys import EVALUATOR, SEASON
from metaserver.web.replies import render

routes = web.RouteTableDef()


@routes.get("/evaluation")
async def evaluation_page(request: web.Request) -> web.Response:
    season, outcomes = request.app[SEASON], list(request.app[EVALUATOR].outcomes.values())
    evaluation, chosen = await asked_evaluation(request), request.query.get("target", "")
    outcome = request.app[EVALUATOR].outcomes.get(chosen)
    if outcome and chosen not in evaluation.targets:  # such as a table's DockQ alone
        evaluation = await asked_evaluation(request, next(iter(outcome.truth)))
    records = [record for record in season.records.values() if season.summaries[record.id].models]

    evaluator, signed_in = request.app[EVALUATOR], is_signed_in(request)
    with_truth = [
        each for each in records if signed_in and each.id in evaluator.outcomes.keys() | evaluator.failures
    ]
    truth_files = {
        each.id: await evaluator.truth_files(each.id) for each in with_truth if each.id not in season.damaged
    }
    imported = await evaluator.imported_targets()

    def page() -> web.Response:
        return render(
            request,
            "evaluation/page.html",
            measures=[
                name for name in season.registry.measures if any(name in each.truth for each in outcomes)
            ],
            records=sorted(records, key=lambda record: record.id in evaluator.outcomes),
            truth_from={each.target: sorted(set(each.sources.values())) for each in outcomes},
            track_records=stored_results(season.config.data).best_first(),
            truth_files=truth_files,
            imported=imported,
            chosen=chosen,
            profile=profile_in_use(season.config.data),
            **analyses(evaluation, outcomes),
        )

    return await in_own_thread(page)
