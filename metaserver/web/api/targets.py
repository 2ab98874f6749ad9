"""Targets: the season board, new targets, and what each holds."""

from __future__ import annotations

from dataclasses import dataclass, fields
from datetime import datetime

from aiohttp import web
from pydantic import AwareDatetime, BaseModel

from metaserver.answers.corrections import Correction, Corrections
from metaserver.errors import Unconfirmed
from metaserver.runtime.background import in_own_thread
from metaserver.season.live_target import LiveTarget
from metaserver.season.season import contradicts
from metaserver.store.records import TargetRecord
from metaserver.structures.files import Receipt
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.target import Subunit
from metaserver.web.access import is_signed_in
from metaserver.web.keys import COLLECTOR, EVALUATOR, QUERIES, SEASON
from metaserver.web.openapi import described
from metaserver.web.replies import FORMAT_KEY, encoded, flag, json_reply, table_reply, wanted_format
from metaserver.web.target_view import query_of
from metaserver.web.views.board import SCREEN_KEY, BoardRow, board_row, listed_targets
from metaserver.web.views.partners import JobRow, job_of
from metaserver.web.views.query_string import LISTING_KEYS, Listing

routes = web.RouteTableDef()
BOARD_ROWS = web.AppKey("board rows", dict[str, tuple[object, BoardRow]])
ASK_KEY = {"ask": "`true` changes no existing target: the reply is a 409 that says what would change."}
CONFIRM_KEY = {"confirm": "`true` goes ahead after a 409 with `needs_confirmation`."}


class NewTarget(BaseModel):
    id: str
    sequence: str
    stoichiometry: str | None = None
    description: str = ""
    deadline: AwareDatetime | None = None


@dataclass(frozen=True)
class Board:
    total: int
    targets: list[BoardRow]


@dataclass(frozen=True)
class ExcludedModel:
    number: int
    model: str
    server: str


@dataclass(frozen=True)
class TargetFacts:
    summary: BoardRow
    subunits: tuple[Subunit, ...]
    source: str
    pdb_codes: tuple[str, ...]
    jobs: list[JobRow]
    excluded: list[ExcludedModel]
    failing_plugins: dict[str, str]
    is_evaluated: bool
    stalled: str | None  # why scores can't be saved at present


@dataclass(frozen=True, kw_only=True)
class DatedReceipt(Receipt):
    time: datetime


def install(app: web.Application) -> None:
    app[BOARD_ROWS] = {}


def board_of(app: web.Application, *only: str) -> list[BoardRow]:
    """A row is made again only when what it shows has changed, since a season may have thousands."""
    season, collector, kept = app[SEASON], app[COLLECTOR], app[BOARD_ROWS]
    for target_id in only or season.records:
        record, summary = season.record(target_id), season.summaries[target_id]
        jobs, trouble = collector.jobs_of(target_id), season.damaged.get(target_id)
        basis = record, summary, [(job.state, job.models) for job in jobs], trouble
        if target_id not in kept or kept[target_id][0] != basis:
            kept[target_id] = basis, board_row(record, summary, jobs, trouble)
    return [kept[target_id][1] for target_id in only or season.records]


def facts_of(request: web.Request, live: LiveTarget) -> TargetFacts:
    app = request.app
    record, stored = app[SEASON].record(live.id), live.stored
    excluded = [stored.predictions[number] for number in sorted(stored.excluded & stored.positions.keys())]
    return TargetFacts(
        summary=board_of(app, live.id)[0],
        subunits=live.pool.target.subunits,
        source=record.source,
        pdb_codes=record.pdb_codes,
        jobs=[
            job_of(job, is_signed_in(request), app[COLLECTOR].is_paused(job.partner))
            for job in app[COLLECTOR].jobs_of(live.id)
        ],
        excluded=[ExcludedModel(each.number, each.name, each.server) for each in excluded],
        failing_plugins=live.plugin_failures.reasons(),
        is_evaluated=live.id in app[EVALUATOR].outcomes,
        stalled=str(live.stalled) if live.stalled else None,
    )


@routes.get("/api/targets")
@described(Board, query=LISTING_KEYS | SCREEN_KEY | FORMAT_KEY)
async def targets(request: web.Request) -> web.Response:
    """The season board."""
    shown = listed_targets(board_of(request.app), Listing.read(query_of(request)))
    if wanted_format(request) == "json":
        return json_reply(Board(shown.total, list(shown.items)))
    header = [field.name for field in fields(BoardRow)]
    return table_reply(request, [vars(row) for row in shown.items], "targets", header)


@routes.post("/api/targets")
@described(dict[str, str], body=NewTarget, query=ASK_KEY | CONFIRM_KEY)
async def add_target(request: web.Request) -> web.Response:
    """Add a target. The same one again may bring a new deadline or description, or restore a removed one."""
    new, season = NewTarget.model_validate_json(await request.read()), request.app[SEASON]
    corrections, is_confirmed = Corrections(request.app[QUERIES]), flag(request, "confirm")
    subunits = parse_target(new.id, new.sequence, new.stoichiometry).subunits
    record = TargetRecord(
        id=new.id.strip(),
        subunits=subunits,
        given_sequence=new.sequence,
        given_stoichiometry=new.stoichiometry or "",
        description=new.description,
        deadline=Correction(deadline=new.deadline).deadline,
        source="api",
    )
    known = season.records.get(record.id) or season.removed.get(record.id)
    is_restored = record.id in season.removed
    is_other = known is not None and contradicts(record, known)
    correction = _correction(new, is_restored, is_other)
    if known and flag(request, "ask") and not is_confirmed:
        raise Unconfirmed(corrections.in_words(known, correction))
    if is_restored:
        await season.restore(record.id)
    elif not (is_confirmed and is_other) and await season.add_target(record):
        return json_reply({"id": record.id}, 201)
    await corrections.correct(record.id, correction, is_confirmed)
    return json_reply({"id": record.id}, 201 if is_restored else 200)


@routes.get("/api/targets/{id}")
@described(TargetFacts)
async def target(request: web.Request) -> web.Response:
    """Sequences, partners' jobs, excluded models and failing plugins."""
    return json_reply(facts_of(request, await request.app[SEASON].open(request.match_info["id"])))


@routes.get("/api/targets/{id}/receipts")
@described(list[DatedReceipt])
async def receipts(request: web.Request) -> web.Response:
    """What became of each file, newest first."""
    live = await request.app[SEASON].open(request.match_info["id"])

    def reply() -> bytes:
        return encoded(
            [DatedReceipt(**vars(receipt), time=time) for time, receipt in live.stored.file.receipts()]
        )

    return json_reply(await in_own_thread(reply))


def _correction(new: NewTarget, is_restored: bool, has_other_sequence: bool) -> Correction:
    """A repeat changes only what it states. A removed target takes all of the new one's fields."""
    stated = new.model_dump(include={"description", "deadline"}, exclude_defaults=not is_restored)
    if is_restored or has_other_sequence:
        stated |= new.model_dump(include={"sequence", "stoichiometry"})
    return Correction(**stated)
