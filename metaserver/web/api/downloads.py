"""Files to save."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from aiohttp import web

from metaserver.errors import Conflict, InputError
from metaserver.export.casp import Header
from metaserver.export.provenance import provenance, unfinished
from metaserver.export.qa import Style, qa_text
from metaserver.export.structures import one_file, separate_files
from metaserver.export.ts import ts_answer
from metaserver.runtime.background import in_own_thread
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.prediction import Prediction
from metaserver.web.access import is_signed_in
from metaserver.web.openapi import described
from metaserver.web.privacy import without_credentials
from metaserver.web.replies import download
from metaserver.web.report import target_report
from metaserver.web.target_view import MODEL_PATH, NUMBERS_KEY, TargetView, query_of
from metaserver.web.views.query_string import MODEL_LISTING_KEYS, RANKING_KEYS, Listing
from metaserver.web.views.rows import listed_entries, unscored_entry

routes = web.RouteTableDef()
TOP_MODELS, MOST_MODELS = 5, 50
QMODE_KEY = {
    "qmode": "1 scores each model, 2 (the default) adds values per residue, and 3 names the best five."
}
LISTED_KEYS = RANKING_KEYS | MODEL_LISTING_KEYS
PACKED = (".gz", ".bz2", ".xz", ".zst")


@routes.get("/api/targets/{id}/qa")
@described("text/plain", query=LISTED_KEYS | QMODE_KEY)
async def casp_qa(request: web.Request) -> web.Response:
    """The ranking in CASP's QA format."""
    view = await TargetView.of(request)
    if (mode := request.query.get("qmode", "2")) not in ("1", "2", "3"):
        raise InputError("qmode: choose 1, 2 or 3")
    ranking, listing, entries = await _listed(view)
    header = _header(view, ranking, listing)
    text = await view.cached(_qa_text, ranking, header, Style(mode=int(mode)), entries)
    return download(text, f"{_stem(view, ranking)}.qa")


@routes.get("/api/targets/{id}/ts")
@described("text/plain", query=LISTED_KEYS)
async def casp_ts(request: web.Request) -> web.Response:
    """Five models in CASP's TS format: the leader and runners-up that differ, or the first five listed."""
    view = await TargetView.of(request)
    ranking, listing, entries = await _listed(view)
    chosen = _first_scored(entries) if listing.description else ()
    answer = await view.cached(ts_answer, ranking, _header(view, ranking, listing), TOP_MODELS, chosen)
    return download(answer.text(), f"{_stem(view, ranking)}.ts")


@routes.get("/api/targets/{id}/superposed")
@described("text/plain", query=LISTED_KEYS | NUMBERS_KEY)
async def superposed(request: web.Request) -> web.Response:
    """The first five models listed, in one file, superposed on the first."""
    view = await TargetView.of(request)
    ranking, _, entries = await _listed(view)
    chosen = view.named(ranking, MOST_MODELS) or _first_scored(entries)
    suffix, text = await in_own_thread(one_file, ranking, chosen)
    return download(text, f"{_stem(view, ranking, '-superposed')}{suffix}")


@routes.get("/api/targets/{id}/report")
@described("text/html", query=LISTED_KEYS)
async def report(request: web.Request) -> web.Response:
    """The target's page as one self-contained file."""
    view = await TargetView.of(request)
    ranking, listing, _ = await _listed(view)
    rankings, of_whole = [ranking, *await view.other_rankings()], await view.of_whole(ranking)
    receipts = [receipt for _, receipt in await in_own_thread(view.live.stored.file.receipts)]
    text = await in_own_thread(target_report, rankings, receipts, view.live.config, listing, of_whole)
    return download(text, f"{_stem(view, ranking)}.html", "text/html")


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
async def with_confidence(request: web.Request) -> web.Response:
    """The whole model under its own names, with its expected lDDT in the B column."""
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


async def _listed(view: TargetView) -> tuple[Ranking, Listing, tuple[Entry, ...]]:
    """The models that the page's search finds, in the page's order."""
    listing, ranking = Listing.read(query_of(view.request)), await _scored(view)
    _, *others = await view.rankings_for(listing)
    shown = await in_own_thread(listed_entries, [ranking, *others], listing)
    if not any(place for place, _ in shown.items):
        raise Conflict(f"no ranked model of {view.live.id} matches the search")
    return ranking, listing, tuple(entry for _, entry in shown.items)


def _first_scored(entries: Sequence[Entry]) -> tuple[Entry, ...]:
    return tuple(entry for entry in entries if entry.score is not None)[:TOP_MODELS]


def _qa_text(ranking: Ranking, header: Header, style: Style, entries: Sequence[Entry]) -> str:
    return qa_text(ranking, header, style, listed=entries)


def _stem(view: TargetView, ranking: Ranking, kind: str = "") -> str:
    return f"{view.live.id}{kind}{'-unfinished' if unfinished(ranking) else ''}"


def _header(view: TargetView, ranking: Ranking, listing: Listing) -> Header:
    """The registration code is the group's credential at CASP."""
    author = view.live.config.answers.author if is_signed_in(view.request) else None
    return Header(view.live.id, author or Header.author, remarks=(*provenance(ranking), listing.description))


def _file_name(prediction: Prediction) -> str:
    """`pool/a.pdb.gz#2` is saved as `a-2.pdb`."""
    name, _, block = posixpath.basename(prediction.path).partition("#")
    stem, suffix = posixpath.splitext(name)
    if suffix.lower() in PACKED:
        stem, suffix = posixpath.splitext(stem)
    return f"{stem}-{block}{suffix}" if block else stem + suffix
