"""The HTTP client for whatever the daemon fetches. It follows links only to allowed hosts."""

from __future__ import annotations

import re
import time
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from metaserver.contract.secrets import scrubbed
from metaserver.contract.tools import Response
from metaserver.net.errors import LoginRefused, NetworkError, Rejected, Unavailable, in_plain_words
from metaserver.net.hosts import Hosts, origin
from metaserver.net.pacing import RateLimit
from metaserver.runtime.spill import spilled

MEGABYTE = 1_000_000
MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
LONGEST_RETRY_AFTER = 24 * 3600
ESCAPED = re.compile(r"(?=.*%)(?:[\w.~:/?@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class HttpSettings:
    timeout: float = 120  # seconds, for a connection or a silence within a reply
    total_timeout: float = 3600
    requests_per_minute: float | None = None
    max_download_mb: float = 256
    allowed_hosts: Collection[str] = ()
    retry_statuses: Collection[int] = ()  # that mean busy, besides 408, 429 and 5xx
    proxy: str | None = None


@dataclass(frozen=True)
class _Request:
    method: str
    url: URL
    headers: Mapping[str, str]
    payload: Mapping[str, Any]
    save_in: Path | None


class HttpClient:
    """As `contract.tools.Http`, but it raises `NetworkError`. Only its `own` sites get headers."""

    def __init__(self, settings: HttpSettings, own: Collection[str] = ()) -> None:
        self.settings = settings
        self.own(own)
        self._rate = RateLimit(settings.requests_per_minute)

    def own(self, addresses: Collection[str]) -> None:
        self.hosts = Hosts(addresses, self.settings.allowed_hosts)

    async def aclose(self) -> None:
        if session := self.__dict__.pop("_session", None):
            await session.close()

    def allows(self, url: str) -> bool:
        try:
            return self.hosts.allows(URL(url))
        except ValueError:
            return False

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, str] | None = None,
        json: Any = None,
        form: Mapping[str, str] | None = None,
        body: str | None = None,
        accept: Collection[int] = (),
        save_in: Path | None = None,
    ) -> Response:
        payload = {"json": json} if json is not None else {"data": form or body} if form or body else {}
        request = _Request(method, self._checked(url).extend_query(query), headers or {}, payload, save_in)
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._send(request)
            if response.status in REDIRECTS and "Location" in response.headers:
                request = self._redirected(request, response)
            elif response.status < 300 or response.status in accept:
                return response
            else:
                raise self._failure(request, response)
        raise Rejected(f"{request.url.host} redirects more than {MAX_REDIRECTS} times")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        silence = self.settings.timeout  # a reply that trickles is never silent, so there is a total too
        return aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(self.settings.total_timeout, connect=silence, sock_read=silence),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "metaserver"},
            proxy=self.settings.proxy,
        )

    def _checked(self, link: str, base: URL | None = None) -> URL:
        try:
            url = URL(link, encoded=bool(ESCAPED.fullmatch(link)))  # a signed link must stay as it is spelt
            url = base.join(url) if base else url
        except ValueError:
            raise Rejected("a link isn't a web address") from None
        if not self.hosts.allows(url):
            site = f"{url.scheme}://{url.host_port_subcomponent or ''}"
            raise Rejected(f"a link leads to {site}, which isn't in allowed_hosts")
        return url

    def _redirected(self, request: _Request, response: Response) -> _Request:
        url = self._checked(response.headers["Location"], request.url)
        if response.status not in (307, 308):
            return replace(request, method="GET", url=url, payload={})
        if request.payload and origin(url) != origin(request.url) and not self.hosts.is_own(url):
            raise Rejected(f"{request.url.host} wants the submission sent on to {url.origin()}")
        return replace(request, url=url)

    async def _send(self, request: _Request) -> Response:
        await self._rate.wait()
        url = request.url
        headers = request.headers if self.hosts.is_own(url) else {}
        try:
            async with self._session.request(
                request.method, url, headers=headers, allow_redirects=False, **request.payload
            ) as reply:
                return await self._read(reply, request)
        except aiohttp.ServerTimeoutError:
            raise Unavailable(f"{url.host} didn't answer within {self.settings.timeout:g} s") from None
        except TimeoutError:
            raise Unavailable(f"{url.host} didn't finish within {self.settings.total_timeout:g} s") from None
        except aiohttp.ClientPayloadError:
            raise Unavailable(f"{url.host}: its reply was cut short or damaged") from None
        except aiohttp.ClientError as error:
            raise Unavailable(scrubbed(f"{url.host}: {in_plain_words(error)}")) from None

    async def _read(self, reply: aiohttp.ClientResponse, request: _Request) -> Response:
        response = partial(Response, str(request.url), reply.status, reply.headers)
        chunks = self._chunks(reply)
        if request.save_in and reply.status < 300:
            body = await spilled(chunks, request.save_in, MEGABYTE)
            return response(b"", body) if isinstance(body, Path) else response(body)
        return response(b"".join([chunk async for chunk in chunks]))

    async def _chunks(self, reply: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        limit, size = self.settings.max_download_mb, 0
        too_large = Rejected(f"{reply.url.host} sends more than max_download_mb ({limit:g})")
        if (reply.content_length or 0) > limit * MEGABYTE:
            raise too_large
        async for chunk in reply.content.iter_any():
            if (size := size + len(chunk)) > limit * MEGABYTE:
                raise too_large
            yield chunk

    def _failure(self, request: _Request, response: Response) -> NetworkError:
        status = response.status
        reason = f"{request.url.host} answered {status}: {response.excerpt}".removesuffix(": ")
        if status in (408, 429, *self.settings.retry_statuses) or status >= 500:
            return Unavailable(reason, retry_after(response.headers.get("Retry-After", "")))
        if status in (401, 403) and self.hosts.is_own(request.url):
            return LoginRefused(reason)
        return Rejected(reason)


def retry_after(header: str) -> float | None:
    """Seconds from now. The header holds either seconds or a date."""
    try:
        if header.isdecimal():
            seconds = float(header)
        else:
            date = parsedate_to_datetime(header)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), LONGEST_RETRY_AFTER)
