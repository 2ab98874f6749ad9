"""Builds replies: pages, JSON and files to save."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from aiohttp import web
from pydantic_core import to_json

from metaserver.errors import InputError, MetaserverError
from metaserver.export.tables import Row, delimited
from metaserver.runtime.background import in_own_thread
from metaserver.web import access
from metaserver.web.keys import SEASON
from metaserver.web.templating import environment

log = logging.getLogger(__name__)
TABLES = {"csv": (",", "text/csv"), "tsv": ("\t", "text/tab-separated-values")}
FORMAT_KEY = {"format": "json (the default), csv or tsv."}


def site_root(request: web.Request) -> str:
    """What every link starts with: empty, or the path that a proxy strips."""
    return request.app[SEASON].config.server.path_prefix


def page_text(request: web.Request, template: str, **context: object) -> str:
    return environment.get_template(template).render(
        standalone=False,
        root=site_root(request),
        path=request.path,
        address=request.path_qs if request.method == "GET" else "/",
        signed_in=access.is_signed_in(request),
        holdups=request.app[SEASON].holdups.overdue() if access.is_signed_in(request) else [],
        has_sign_in=request.app[access.TOKEN] is not None,
        **context,
    )


def render(request: web.Request, template: str, status: int = 200, **context: object) -> web.Response:
    return html_reply(page_text(request, template, **context).encode(), status)


def html_reply(page: bytes, status: int = 200) -> web.Response:
    return web.Response(body=page, status=status, content_type="text/html", charset="utf-8")


def json_reply(content: object, status: int = 200) -> web.Response:
    """Takes pydantic models, dataclasses and times too, or JSON already encoded. NaN becomes null."""
    body = content if isinstance(content, bytes) else encoded(content)
    return web.Response(body=body, status=status, content_type="application/json")


def encoded(content: object) -> bytes:
    return to_json(content, inf_nan_mode="null")


def flag(request: web.Request, key: str) -> bool:
    if (asked := request.query.get(key, "false").lower()) not in ("true", "false"):
        raise InputError(f"{key}: choose true or false")
    return asked == "true"


def wanted_format(request: web.Request) -> str:
    wanted = request.query.get("format") or "json"
    if wanted not in ("json", *TABLES):
        raise InputError(f"format: choose json, {' or '.join(TABLES)}")
    return wanted


def table_reply(
    request: web.Request, rows: Sequence[Row], file_stem: str, header: Sequence[str] = ()
) -> web.Response:
    suffix = wanted_format(request)
    delimiter, content_type = TABLES[suffix]
    return download(delimited(rows, delimiter, header), f"{file_stem}.{suffix}", content_type)


async def streamed_table(
    request: web.Request, batches: Iterator[Sequence[Row]], file_stem: str
) -> web.StreamResponse:
    """For one that may outgrow memory. Each batch is made off the event loop, and the first isn't empty."""
    suffix = wanted_format(request)
    delimiter, content_type = TABLES[suffix]
    texts = (delimited(rows, delimiter, with_header=not index).encode() for index, rows in enumerate(batches))
    reply = web.StreamResponse(headers=_attachment(f"{file_stem}.{suffix}"))
    reply.content_type, reply.charset = content_type, "utf-8"
    await reply.prepare(request)
    try:
        while (
            request.method != "HEAD" and (text := await in_own_thread(lambda: next(texts, None))) is not None
        ):
            await reply.write(text)
    except (ConnectionError, MetaserverError) as error:
        log.warning("%s was cut short: %s", file_stem, error)
        if request.transport:
            request.transport.abort()  # so that no client takes the part for the whole
    return reply


def download(content: str | bytes, file_name: str, content_type: str = "text/plain") -> web.Response:
    return web.Response(
        body=content.encode() if isinstance(content, str) else content,
        content_type=content_type,
        charset="utf-8" if isinstance(content, str) else None,
        headers=_attachment(file_name),
    )


def _attachment(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"}
