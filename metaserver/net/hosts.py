"""Which addresses the daemon may be sent to, on the web and by mail."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from yarl import URL


class Hosts:
    """A partner's own sites, exact in scheme and port, and further hosts that its links may lead to."""

    def __init__(self, own: Iterable[str] = (), allowed: Iterable[str] = ()) -> None:
        self._own = {origin(URL(address)) for address in own}
        self._allowed = [URL(f"//{pattern}", encoded=True) for pattern in allowed]

    def is_own(self, url: URL) -> bool:
        return origin(url) in self._own

    def allows(self, url: URL) -> bool:
        if url.scheme not in ("http", "https") or not url.raw_host or "@" in url.raw_authority:
            return False
        return self.is_own(url) or any(_matches(url, pattern) for pattern in self._allowed)


def origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def address_matches(address: str, patterns: Iterable[str]) -> bool:
    """Whether a mail address is among the patterns, which are addresses or `@domains`."""
    address = address.lower()
    return not {address, "@" + address.rpartition("@")[2]}.isdisjoint(patterns)


def _matches(url: URL, pattern: URL) -> bool:
    on_port = url.port == pattern.explicit_port if pattern.explicit_port else url.is_default_port()
    return on_port and fnmatchcase(url.raw_host or "", pattern.raw_host or "")
