"""The ways in which a request or a mail fails."""

from __future__ import annotations

import os
import socket
import ssl

from metaserver.errors import MetaserverError

_PLAIN_WORDS = {
    socket.gaierror: "no address was found for that name",
    ConnectionRefusedError: "the connection was refused, so it is down or listens on another port",
    ConnectionResetError: "it broke off the connection",
    TimeoutError: "it didn't answer in time",
    ssl.SSLError: "no encrypted connection could be made; does it speak TLS on that port?",
}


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


def in_plain_words(error: BaseException) -> str:
    """Why a connection failed, without a library's jargon. It follows the host's name and a colon."""
    if isinstance(error.__cause__, OSError):
        return in_plain_words(error.__cause__)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate isn't trusted ({error.verify_message})"
    if words := next((words for kind, words in _PLAIN_WORDS.items() if isinstance(error, kind)), None):
        return words
    return os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else str(error)
