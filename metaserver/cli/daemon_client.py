"""Calls the running daemon's API."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib.error import HTTPError

import click

from metaserver.errors import InputError

if TYPE_CHECKING:
    from metaserver.config.root import Config

EVERY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}

url_option = click.option("--url", help="The daemon's address, if it isn't the configured host and port.")


def _moment(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if not text:
        return text
    try:
        if (moment := datetime.fromisoformat(text)).tzinfo:
            return moment.astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        pass
    raise click.BadParameter("give a time with its zone, such as 2028-05-04T12:00-07:00 or 2028-05-04T19:00Z")


deadline_option = click.option(
    "--deadline", callback=_moment, help="A time with its zone, such as 2028-05-04T12:00-07:00."
)


def call_daemon(
    config: Config, url: str | None, path: str, body: dict[str, Any] | None = None, method: str | None = None
) -> Any:
    from urllib.request import ProxyHandler, Request, build_opener

    from metaserver.config.token import existing_token

    base = (url or _own_address(config)).rstrip("/")
    if not base.startswith(("http://", "https://")):
        raise InputError("--url should start with https:// or http://")
    content = json.dumps(body).encode() if body else None
    request = Request(base + path, content, {"Content-Type": "application/json"}, method=method)
    if token := existing_token(config.data):
        request.add_unredirected_header("Authorization", f"Bearer {token.value}")
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)
    except HTTPError as error:
        raise InputError(_error_text(base, error)) from None
    except OSError as error:
        raise InputError(f"no daemon answers at {base}: {getattr(error, 'reason', error)}") from None
    except (ValueError, HTTPException):
        raise InputError(f"{base} isn't a metaserver") from None


def _own_address(config: Config) -> str:
    host = EVERY_ADDRESS.get(config.server.host, config.server.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{config.server.port}"


def _error_text(base: str, error: HTTPError) -> str:
    if error.code == 401:
        return f"{base} wants its token: set METASERVER_TOKEN, or name its data folder with --data"
    if error.headers.get_content_type() == "application/json":
        reply = json.load(error)
        advice = " If you mean it, use `metaserver target correct --confirm`."
        return f"{reply.get('error')}{advice if 'needs_confirmation' in reply else ''}"
    return f"{base} answered {error.code} {error.reason}"
