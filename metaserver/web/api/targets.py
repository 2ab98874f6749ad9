"""Targets and models in, rankings out."""

from __future__ import annotations

from dataclasses import asdict

from aiohttp import web
from pydantic import AwareDatetime, BaseModel

from metaserver.store.records import TargetRecord
from metaserver.structures.fasta import parse_target
from metaserver.web.access import unguarded
from metaserver.web.keys import SEASON
from metaserver.web.uploads import uploaded_files

routes = web.RouteTableDef()


class NewTarget(BaseModel):
    id: str
    sequence: str
    stoichiometry: str | None = None
    description: str = ""
    deadline: AwareDatetime | None = None


@routes.get("/healthz")
@unguarded
async def health(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


@routes.post("/api/targets")
async def add_target(request: web.Request) -> web.Response:
    new = NewTarget.model_validate_json(await request.read())
    subunits = parse_target(new.id, new.sequence, new.stoichiometry).subunits
    record = TargetRecord(
        id=new.id, subunits=subunits, description=new.description, deadline=new.deadline, source="api"
    )
    is_new = await request.app[SEASON].add_target(record)
    return web.json_response({"id": new.id}, status=201 if is_new else 200)


@routes.post("/api/targets/{id}/models")
async def add_models(request: web.Request) -> web.Response:
    season, target_id = request.app[SEASON], request.match_info["id"]
    season.record(target_id)
    receipts = await season.receive(
        target_id, await uploaded_files(request), request.query.get("server") or None
    )
    usable = any(receipt.status in ("accepted", "duplicate") for receipt in receipts)
    return web.json_response({"receipts": list(map(asdict, receipts))}, status=200 if usable else 422)


@routes.get("/api/targets/{id}/ranking")
async def ranking(request: web.Request) -> web.Response:
    live = await request.app[SEASON].open(request.match_info["id"])
    parameters = dict(request.query)
    method, residue_range = parameters.pop("method", None), parameters.pop("range", None)
    result = await live.ranking(method, parameters, residue_range)
    models = [{"model": entry.name, "server": entry.server, "score": entry.score} for entry in result.entries]
    return web.json_response(
        {
            "method": result.choice.method,
            "pending_pairs": result.pending_pairs,
            "notes": result.notes,
            "models": models,
        }
    )
