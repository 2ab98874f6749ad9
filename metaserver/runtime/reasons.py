"""Makes an error, or an outsider's words, fit to be logged, stored and shown."""

from __future__ import annotations

from metaserver.contract.secrets import scrubbed
from metaserver.errors import MetaserverError, describe

LONGEST_REASON = 400


def one_line(error: BaseException | str) -> str:
    """Without secrets, line breaks or terminal codes."""
    text = scrubbed(str(error) if isinstance(error, str | MetaserverError) else describe(error))
    printable = "".join(letter if letter.isprintable() else " " for letter in text[: 10 * LONGEST_REASON])
    return " ".join(printable.split())[:LONGEST_REASON]
