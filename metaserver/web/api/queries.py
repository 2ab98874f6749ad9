"""Where CASP and CAMEO ask for predictions. They can't send the token, so these routes guard themselves."""

from __future__ import annotations

import secrets

from aiohttp import web
from pydantic import BaseModel

from metaserver.answers.parsing import Fields, QueryForm
from metaserver.answers.status import QueryStatus, query_status
from metaserver.config.queries import QueriesSection
from metaserver.contract.fields import MailAddress
from metaserver.structures.io.fasta import parse_target
from metaserver.web import access
from metaserver.web.keys import QUERIES, SEASON
from metaserver.web.openapi import described
from metaserver.web.origins import as_address
from metaserver.web.replies import json_reply

LARGEST_QUERY = 1_000_000  # bytes
routes = web.RouteTableDef()


class NewQuery(BaseModel):
    target: str
    reply_to: MailAddress
    sequence: str
    stoichiometry: str | None = None


@routes.get("/query", allow_head=False)
@routes.post("/query")
@routes.get("/query/{secret}", allow_head=False)
@routes.post("/query/{secret}")
@access.unguarded
async def take_query(request: web.Request) -> web.Response:
    if not _is_admitted(request, request.app[SEASON].config.queries):
        raise web.HTTPNotFound
    fields = await _fields(request.clone(client_max_size=LARGEST_QUERY))
    query = await request.app[QUERIES].intake.take_fields(fields, "HTTP")
    return web.Response(text=f"{query.target}: query received\n")


@routes.post("/api/queries")
@described(QueryStatus, body=NewQuery)
async def add_query(request: web.Request) -> web.Response:
    """Enter a query yourself: one that was lost, or a rehearsal."""
    new, service = NewQuery.model_validate_json(await request.read()), request.app[QUERIES]
    subunits = parse_target(new.target, new.sequence, new.stoichiometry).subunits
    form = QueryForm(new.target, subunits, new.reply_to, None, new.sequence, new.stoichiometry or "")
    query = await service.intake.take(form, "API")
    return json_reply(query_status(service.state_of(query)))


def _is_admitted(request: web.Request, queries: QueriesSection) -> bool:
    """Where both guards are set, both must hold."""
    offered = request.match_info.get("secret", "").encode(errors="replace")
    if not queries.by_http or not secrets.compare_digest(offered, queries.secret_path().encode()):
        return False
    caller, allowed = as_address(request.remote or ""), queries.allowed_addresses
    return not allowed or (caller is not None and any(caller in network for network in allowed))


async def _fields(request: web.Request) -> Fields:
    try:
        form = await request.post()
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="the form can't be read") from None
    return [(name, _text(value)) for name, value in [*request.query.items(), *form.items()]]


def _text(value: str | bytes | bytearray | web.FileField) -> str:
    if isinstance(value, web.FileField):
        with value.file:
            value = value.file.read()
    return value if isinstance(value, str) else value.decode(errors="replace")
