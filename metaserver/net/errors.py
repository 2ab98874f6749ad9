"""The ways in which a request or a mail fails."""

from __future__ import annotations

from metaserver.errors import MetaserverError


class NetworkError(MetaserverError):
    """Another server didn't do what was asked."""


class Unavailable(NetworkError):
    """It is down or busy, for at least `retry_after` seconds if it has said so."""

    def __init__(self, reason: str, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class LoginRefused(NetworkError):
    """A password or a token is missing or wrong."""


class Rejected(NetworkError):
    """The same request would fail again."""
