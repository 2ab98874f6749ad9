"""Correcting, closing, removing and regrouping a target, and answering its queries now."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from aiohttp import web

from metaserver.answers.corrections import Correction, Corrections
from metaserver.answers.status import QueryStatus, query_status
from metaserver.scoring.sources import ModelSource, sources_of
from metaserver.season.live_target import LiveTarget
from metaserver.season.regrouping import Regrouping
from metaserver.web import access
from metaserver.web.api.targets import CONFIRM_KEY
from metaserver.web.keys import EVALUATOR, QUERIES, SEASON
from metaserver.web.openapi import described
from metaserver.web.replies import flag, json_reply

routes = web.RouteTableDef()


@dataclass(frozen=True)
class Declaration:
    id: str
    sequence: str
    stoichiometry: str
    description: str
    deadline: datetime | None
    state: str
    models: int  # that are ranked


@dataclass(frozen=True)
class RemovedTarget:
    id: str
    description: str
    models: int
    removed: datetime


def removed_targets(app: web.Application) -> list[RemovedTarget]:
    """The latest first."""
    season = app[SEASON]
    rows = [
        RemovedTarget(record.id, record.description, season.summaries[record.id].models, record.removed)
        for record in season.removed.values()
        if record.removed
    ]
    return sorted(rows, key=lambda row: row.removed, reverse=True)


def sources_in(live: LiveTarget) -> list[ModelSource]:
    pool = live.pool
    return sources_of((pool.models[position].prediction for position in pool.names), live.stored.families)


@routes.patch("/api/targets/{id}")
@described(Declaration, body=Correction, query=CONFIRM_KEY)
async def correct(request: web.Request) -> web.Response:
    """Correct a target. With a new sequence or stoichiometry, all its stored models are read again."""
    request.app[SEASON].record(target_id := request.match_info["id"])
    correction = Correction.model_validate_json(await request.read())
    await _corrections(request).correct(target_id, correction, flag(request, "confirm"))
    return await _declaration(request)


@routes.post("/api/targets/{id}/close")
@described(Declaration)
async def close(request: web.Request) -> web.Response:
    """Stop asking partners. An open query is still answered."""
    await _corrections(request).close(request.match_info["id"])
    return await _declaration(request)


@routes.post("/api/targets/{id}/reopen")
@described(Declaration)
async def reopen(request: web.Request) -> web.Response:
    """Undo closing it."""
    await _corrections(request).reopen(request.match_info["id"])
    return await _declaration(request)


@routes.delete("/api/targets/{id}")
@described(RemovedTarget)
async def remove(request: web.Request) -> web.Response:
    """Take a target off the board, stop its jobs, cancel its queries and stop counting its truth."""
    await request.app[SEASON].remove(target_id := request.match_info["id"])
    removed = next(row for row in removed_targets(request.app) if row.id == target_id)
    await request.app[EVALUATOR].drop_obsolete_outcomes()
    return json_reply(removed)


@routes.get("/api/removed")
@described(list[RemovedTarget])
async def removed(request: web.Request) -> web.Response:
    """The targets that can be restored."""
    access.require_sign_in(request)
    return json_reply(removed_targets(request.app))


@routes.post("/api/targets/{id}/restore")
@described(dict[str, str])
async def restore(request: web.Request) -> web.Response:
    """Bring a removed target back, with its models, jobs, queries and truth."""
    await request.app[SEASON].restore(request.match_info["id"])
    return json_reply({"id": request.match_info["id"]})


@routes.post("/api/targets/{id}/answer")
@described(list[QueryStatus])
async def answer(request: web.Request) -> web.Response:
    """Answer its open queries as soon as the models that have come are scored."""
    states = await _corrections(request).answer_now(request.match_info["id"])
    return json_reply(list(map(query_status, states)))


@routes.get("/api/targets/{id}/sources")
@described(list[ModelSource])
async def sources(request: web.Request) -> web.Response:
    """The groups of models that count once, the largest first."""
    return await _sources(request)


@routes.patch("/api/targets/{id}/sources")
@described(list[ModelSource], body=Regrouping)
async def regroup(request: web.Request) -> web.Response:
    """Rename or regroup a source, a server or some models. No pair is compared again."""
    regrouping = Regrouping.model_validate_json(await request.read())
    await request.app[SEASON].regroup(request.match_info["id"], regrouping)
    return await _sources(request)


@routes.delete("/api/targets/{id}/sources")
@described(list[ModelSource])
async def undo_regrouping(request: web.Request) -> web.Response:
    """Go back to the servers and sources that the files tell."""
    await request.app[SEASON].regroup(request.match_info["id"], None)
    return await _sources(request)


def _corrections(request: web.Request) -> Corrections:
    return Corrections(request.app[QUERIES])


async def _declaration(request: web.Request) -> web.Response:
    live = await request.app[SEASON].open(request.match_info["id"])
    record = request.app[SEASON].record(live.id)
    texts, models = _corrections(request).as_submitted(record), len(live.pool.names)
    return json_reply(
        Declaration(record.id, *texts, record.description, record.deadline, record.state, models)
    )


async def _sources(request: web.Request) -> web.Response:
    return json_reply(sources_in(await request.app[SEASON].open(request.match_info["id"])))
