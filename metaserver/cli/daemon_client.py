"""Calls the running daemon's API."""

from __future__ import annotations

import json
from http.client import HTTPException
from typing import TYPE_CHECKING, Any
from urllib.error import HTTPError

import click

from metaserver.errors import InputError

if TYPE_CHECKING:
    from metaserver.config.root import Config

EVERY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}

url_option = click.option("--url", help="The daemon's address, if it isn't the configured host and port.")


def call_daemon(config: Config, url: str | None, path: str, body: dict[str, Any] | None = None) -> Any:
    from urllib.request import ProxyHandler, Request, build_opener

    from metaserver.config.token import existing_token

    base = (url or _own_address(config)).rstrip("/")
    if not base.startswith(("http://", "https://")):
        raise InputError("--url should start with https:// or http://")
    request = Request(
        base + path, json.dumps(body).encode() if body else None, {"Content-Type": "application/json"}
    )
    if token := existing_token(config.data):
        request.add_unredirected_header("Authorization", f"Bearer {token.value}")
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
            return json.load(reply)
    except HTTPError as error:
        raise InputError(_complaint(base, error)) from None
    except OSError as error:
        raise InputError(f"no daemon answers at {base}: {getattr(error, 'reason', error)}") from None
    except (ValueError, HTTPException):
        raise InputError(f"{base} isn't a metaserver") from None


def _own_address(config: Config) -> str:
    host = EVERY_ADDRESS.get(config.server.host, config.server.host)
    return f"http://{f'[{host}]' if ':' in host else host}:{config.server.port}"


def _complaint(base: str, error: HTTPError) -> str:
    if error.code == 401:
        return f"{base} wants its token: set METASERVER_TOKEN, or name its data folder with --data"
    if error.headers.get_content_type() == "application/json":
        return str(json.load(error).get("error"))
    return f"{base} answered {error.code} {error.reason}"
