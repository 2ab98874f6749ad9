"""The two ways to be known: the token, and the cookie that signing in with it gives."""

from __future__ import annotations

import hmac
import time

from aiohttp import web

from metaserver.web.origins import came_by_tls, server_config
from metaserver.web.rate_limits import ClientRateLimit

COOKIE_SECONDS = 30 * 24 * 3600
WRONG_TOKENS_PER_MINUTE = 20
UNGUESSABLE_LENGTH = 32


class Credentials:
    def __init__(self, token: str) -> None:
        self._token = token
        self._guesses = ClientRateLimit("wrong tokens")

    def is_token(self, request: web.Request, offered: str) -> bool:
        """Past the limit on guesses a short token is refused even if right, or guessing would go on.

        A long one always works, so that a stranger behind the same proxy can't lock the operator out.
        """
        if not _same(offered.strip(), self._token):
            self._guesses.spend(request, WRONG_TOKENS_PER_MINUTE, offered)
            return False
        if len(self._token) < UNGUESSABLE_LENGTH:
            self._guesses.check(request, WRONG_TOKENS_PER_MINUTE)
        return True

    def has_bearer_token(self, request: web.Request) -> bool:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(request, offered)

    def has_cookie(self, request: web.Request) -> bool:
        expiry, _, signature = request.cookies.get(_cookie_name(request), "").partition(".")
        return _same(signature, self._signature(expiry)) and int(expiry) > time.time()

    def give_cookie(self, request: web.Request, reply: web.StreamResponse) -> None:
        """It is signed with the token, so it outlives a restart and dies when the token is changed."""
        expiry = str(int(time.time()) + COOKIE_SECONDS)
        _set_cookie(request, reply, f"{expiry}.{self._signature(expiry)}", COOKIE_SECONDS)

    def _signature(self, expiry: str) -> str:
        return hmac.new(_bytes(self._token), _bytes(f"signed in until {expiry}"), "sha256").hexdigest()


def take_cookie(request: web.Request, reply: web.StreamResponse) -> None:
    _set_cookie(request, reply, "", 0)


def _set_cookie(request: web.Request, reply: web.StreamResponse, value: str, seconds: int) -> None:
    reply.set_cookie(
        _cookie_name(request),
        value,
        max_age=seconds,
        path=server_config(request).path_prefix or "/",
        httponly=True,
        samesite="Lax",
        secure=came_by_tls(request),
    )


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between the ports of one host."""
    return f"metaserver-{server_config(request).port}"


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(offered), _bytes(expected))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
