"""Files to save."""

from __future__ import annotations

import posixpath

from aiohttp import web

from metaserver.errors import Conflict, InputError
from metaserver.export.casp import Header
from metaserver.export.qa import Style, qa_text
from metaserver.export.structures import one_file, separate_files
from metaserver.export.ts import ts_answer
from metaserver.runtime.background import in_own_thread
from metaserver.scoring.ranking import Ranking
from metaserver.structures.model import Prediction
from metaserver.web.access import is_signed_in
from metaserver.web.openapi import described
from metaserver.web.privacy import without_credentials
from metaserver.web.replies import download
from metaserver.web.report import target_report
from metaserver.web.target_view import MODEL_PATH, NUMBERS_KEY, TargetView
from metaserver.web.views.query_string import RANKING_KEYS
from metaserver.web.views.rows import unscored_entry

routes = web.RouteTableDef()
TOP_MODELS, MOST_MODELS = 5, 50
QMODE_KEY = {
    "qmode": "1 scores each model, 2 (the default) adds values per residue, and 3 names the best five."
}
PACKED = (".gz", ".bz2", ".xz", ".zst")


@routes.get("/api/targets/{id}/qa")
@described("text/plain", query=RANKING_KEYS | QMODE_KEY)
async def casp_qa(request: web.Request) -> web.Response:
    """The ranking in CASP's QA format."""
    view = await TargetView.of(request)
    if (mode := request.query.get("qmode", "2")) not in ("1", "2", "3"):
        raise InputError("qmode: choose 1, 2 or 3")
    text = await view.cached(qa_text, await _scored(view), _header(request, view), Style(mode=int(mode)))
    return download(text, f"{view.live.id}.qa")


@routes.get("/api/targets/{id}/ts")
@described("text/plain", query=RANKING_KEYS)
async def casp_ts(request: web.Request) -> web.Response:
    """Five models in CASP's TS format: the leader, and runners-up that differ."""
    view = await TargetView.of(request)
    answer = await view.cached(ts_answer, await _scored(view), _header(request, view))
    return download(answer.text(), f"{view.live.id}.ts")


@routes.get("/api/targets/{id}/superposed")
@described("text/plain", query=RANKING_KEYS | NUMBERS_KEY)
async def superposed(request: web.Request) -> web.Response:
    """The top five models in one file, superposed on the best."""
    view = await TargetView.of(request)
    ranking = await _scored(view)
    suffix, text = await in_own_thread(one_file, ranking, view.chosen(ranking, TOP_MODELS, MOST_MODELS))
    return download(text, f"{view.live.id}-superposed{suffix}")


@routes.get("/api/targets/{id}/report")
@described("text/html", query=RANKING_KEYS)
async def report(request: web.Request) -> web.Response:
    """The target's page as one self-contained file."""
    view = await TargetView.of(request)
    rankings = [await _scored(view), *await view.other_rankings()]
    receipts = [receipt for _, receipt in await in_own_thread(view.live.stored.file.receipts)]
    text = await in_own_thread(target_report, rankings, receipts, view.live.config)
    return download(text, f"{view.live.id}.html", "text/html")


@routes.get(f"/api{MODEL_PATH}/file")
@described("text/plain")
async def as_received(request: web.Request) -> web.Response:
    """A model as it was received, unpacked."""
    view = await TargetView.of(request)
    prediction = view.live.pool.models[view.position].prediction
    text = await in_own_thread(prediction.read)
    if not is_signed_in(request):
        text = await in_own_thread(without_credentials, text, view.live.config)
    return download(text, _file_name(prediction))


@routes.get(f"/api{MODEL_PATH}/with-confidence")
@described("text/plain", query=RANKING_KEYS)
async def with_agreement(request: web.Request) -> web.Response:
    """The whole model under its own names, with its agreement in the B column."""
    view = await TargetView.of(request)
    ranking = await _scored(view)
    entry = ranking.by_position.get(view.position)
    if entry is None:
        raise Conflict(f"{unscored_entry(view.live.pool, view.position).name} is not in the ranking")
    ((suffix, text),) = await in_own_thread(separate_files, ranking, [entry])
    return download(text, f"{entry.model.prediction.name}-confidence{suffix}")


async def _scored(view: TargetView) -> Ranking:
    ranking = await view.ranking()
    if not ranking.scored:
        raise Conflict(f"{view.live.id} has no ranked model yet")
    return ranking


def _header(request: web.Request, view: TargetView) -> Header:
    """The registration code is the group's credential at CASP."""
    author = view.live.config.answers.author if is_signed_in(request) else None
    return Header(view.live.id, author) if author else Header(view.live.id)


def _file_name(prediction: Prediction) -> str:
    """`pool/a.pdb.gz#2` is saved as `a-2.pdb`."""
    name, _, block = posixpath.basename(prediction.path).partition("#")
    stem, suffix = posixpath.splitext(name)
    if suffix.lower() in PACKED:
        stem, suffix = posixpath.splitext(stem)
    return f"{stem}-{block}{suffix}" if block else stem + suffix
