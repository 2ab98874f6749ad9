"""Models: in, out of the ranking, one in detail, and a visitor's own."""

from __future__ import annotations

from dataclasses import dataclass

from aiohttp import web

from metaserver.runtime.background import in_own_thread
from metaserver.scoring.ranking import Ranking
from metaserver.season.new_files import Upload
from metaserver.structures.files import Receipt
from metaserver.structures.intake import is_kept_score_file
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.web.access import changes_nothing
from metaserver.web.keys import SEASON
from metaserver.web.openapi import described
from metaserver.web.replies import flag, json_reply
from metaserver.web.target_view import MODEL_PATH, TargetView
from metaserver.web.uploads import reading_limits, uploaded_files
from metaserver.web.views.model import ModelDetails
from metaserver.web.views.names import named_target
from metaserver.web.views.pae import PaePlot, pae_plot
from metaserver.web.views.query_string import RANKING_KEYS
from metaserver.web.views.rows import unscored_entry
from metaserver.web.views.upload_scores import UploadScores, reasons_in, upload_scores

routes = web.RouteTableDef()
SERVER_KEY = {"server": "Whose models they are. Without it, the file names tell."}
REPLACE_KEY = {
    "replace": "`true` lets a file replace the earlier model at its path. By default both are kept."
}


@dataclass(frozen=True)
class Receipts:
    receipts: list[Receipt]


@routes.post("/api/targets/{id}/models")
@described(Receipts, query=SERVER_KEY | REPLACE_KEY, files=True)
async def add_models(request: web.Request) -> web.Response:
    """Add models or archives. 200 means that they are on disk, 422 that none could be used."""
    season, target_id = request.app[SEASON], request.match_info["id"]
    season.record(target_id)
    upload = upload_kind(request)
    receipts = await season.receive(target_id, await uploaded_files(request), named_server(request), upload)
    statuses = {receipt.status for receipt in receipts}
    has_only_scores = "refused" not in statuses and any(map(is_kept_score_file, receipts))
    if has_only_scores or statuses & {"accepted", "duplicate"}:
        return json_reply(Receipts(receipts))
    return nothing_usable(receipts)


@routes.get(f"/api{MODEL_PATH}")
@described(ModelDetails, query=RANKING_KEYS)
async def model(request: web.Request) -> web.Response:
    """One model: its residues, the jury's alignment to it, its chains and interfaces."""
    details, _ = await (await TargetView.of(request)).model()
    return json_reply(details)


@routes.get(f"/api{MODEL_PATH}/pae")
@described(PaePlot | None, query=RANKING_KEYS)
async def pae(request: web.Request) -> web.Response:
    """Its PAE plot, of at most 300 by 300 cells. It is null for a model that came without a PAE."""
    view = await TargetView.of(request)
    pool = (await view.ranking()).pool
    entry = unscored_entry(pool, view.position)
    return json_reply(await in_own_thread(pae_plot, pool.engine, entry.model, named_target(pool, entry)))


@routes.post(f"/api{MODEL_PATH}/exclude")
@described(dict[str, bool])
async def exclude(request: web.Request) -> web.Response:
    """Take a model out of the ranking and the jury. It stays stored."""
    return await _set_excluded(request, True)


@routes.post(f"/api{MODEL_PATH}/include")
@described(dict[str, bool])
async def include(request: web.Request) -> web.Response:
    """Put an excluded model back."""
    return await _set_excluded(request, False)


@routes.post("/api/targets/{id}/score")
@changes_nothing
@described(UploadScores, query=RANKING_KEYS | SERVER_KEY | REPLACE_KEY, files=True)
async def score(request: web.Request) -> web.Response:
    """Where uploaded models would rank once added. They aren't kept, and change no ranking.

    `rank` and `score_if_added` are what adding them would give, or an estimate of that in a sampled pool.
    `score` is that of a model without a vote.
    """
    scores, _ = await score_uploads(await TargetView.of(request))
    return json_reply(scores) if scores.models else nothing_usable(scores.receipts)


async def score_uploads(view: TargetView) -> tuple[UploadScores, Ranking]:
    files, limits = await uploaded_files(view.request), reading_limits(view.request)
    ranking = await view.ranking()

    def score_files() -> UploadScores:
        predictors = ranking.pool.engine.registry.known_predictors
        found = find_predictions(files, named_server(view.request), predictors=predictors, limits=limits)
        reading = map_predictions(found.predictions, ranking.pool.whole.target, limits=limits)
        voters = view.live.stored.preview(found, reading.models, upload_kind(view.request))
        receipts = [*found.receipts, *reading.receipts]
        return upload_scores(ranking, reading.models, voters, receipts, view.live.config)

    return await in_own_thread(score_files), ranking


async def _set_excluded(request: web.Request, excluded: bool) -> web.Response:
    await request.app[SEASON].exclude(request.match_info["id"], int(request.match_info["number"]), excluded)
    return json_reply({"excluded": excluded})


def upload_kind(request: web.Request) -> Upload:
    return "replace" if flag(request, "replace") else "add"


def named_server(request: web.Request) -> str | None:
    return request.query.get("server", "").strip() or None


def nothing_usable(receipts: list[Receipt]) -> web.Response:
    reason = next(iter(reasons_in(receipts)), "the upload holds no model")
    return json_reply({"error": reason, "receipts": receipts}, 422)
