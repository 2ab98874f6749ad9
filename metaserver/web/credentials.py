"""The two ways to be known: the token, and the cookie that signing in with it gives."""

from __future__ import annotations

import asyncio
import hmac
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from metaserver.runtime.background import in_own_thread
from metaserver.store.sign_ins import SignIns
from metaserver.web.origins import came_by_tls, server_config
from metaserver.web.rate_limits import ClientRateLimit

COOKIE_SECONDS = 30 * 24 * 3600
WRONG_TOKENS_PER_MINUTE = 20
UNGUESSABLE_LENGTH = 32


class Credentials:
    def __init__(self, token: str, sign_ins: SignIns) -> None:
        self._token, self._sign_ins = token, sign_ins
        self._guesses = ClientRateLimit("wrong tokens")
        self._streams: dict[asyncio.Task[object], str] = {}  # and the sign-in that each was opened with

    def is_token(self, request: web.Request, offered: str) -> bool:
        """Past the limit on guesses a short token is refused even if right, or guessing would go on.

        A long one always works, so that a stranger behind the same proxy can't lock the operator out.
        """
        if not hmac.compare_digest(_bytes(offered.strip()), _bytes(self._token)):
            self._guesses.spend(request, WRONG_TOKENS_PER_MINUTE, offered)
            return False
        if len(self._token) < UNGUESSABLE_LENGTH:
            self._guesses.check(request, WRONG_TOKENS_PER_MINUTE)
        return True

    def has_bearer_token(self, request: web.Request) -> bool:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(request, offered)

    def has_cookie(self, request: web.Request) -> bool:
        return self._sign_ins.seconds_left(self._sign_in_of(request)) > 0

    async def sign_in(self, request: web.Request, reply: web.StreamResponse) -> None:
        await self._end(self._sign_in_of(request))  # its cookie is replaced, and could never be signed out
        cookie = secrets.token_urlsafe(32)
        await in_own_thread(self._sign_ins.add, self._digest(cookie), int(time.time()) + COOKIE_SECONDS)
        _set_cookie(request, reply, cookie, COOKIE_SECONDS)

    async def sign_out(self, request: web.Request, reply: web.StreamResponse) -> None:
        await self._end(self._sign_in_of(request))
        _set_cookie(request, reply, "", 0)

    @contextmanager
    def while_signed_in(self, request: web.Request) -> Iterator[None]:
        """Cancel an endless reply when the sign-in that it was opened with ends or expires."""
        task, sign_in = asyncio.current_task(), self._sign_in_of(request)
        if task is None or not (seconds := self._sign_ins.seconds_left(sign_in)):
            yield
            return
        self._streams[task] = sign_in
        expiry = asyncio.get_running_loop().call_later(seconds, task.cancel)
        try:
            yield
        finally:
            expiry.cancel()
            del self._streams[task]

    async def _end(self, sign_in: str) -> None:
        await in_own_thread(self._sign_ins.remove, sign_in)
        for task, opened_with in self._streams.items():
            if opened_with == sign_in:
                task.cancel()

    def _sign_in_of(self, request: web.Request) -> str:
        return self._digest(request.cookies.get(_cookie_name(request), ""))

    def _digest(self, cookie: str) -> str:
        """Keyed with the token, so that a new token ends every sign-in, and what is stored opens nothing."""
        return hmac.new(_bytes(self._token), _bytes(cookie), "sha256").hexdigest()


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


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
