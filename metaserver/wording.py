"""Phrases that commands, pages and mails share."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime


def count(amount: int, noun: str, plural: str = "") -> str:
    """Such as `1 model` or `1,200 models`."""
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def some_of(names: Iterable[str], most: int = 3) -> str:
    """Such as `a, b, c and 5 more`."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def in_utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def printable(text: str, mark: str = "\ufffd") -> str:
    """Safe to show and to store: `mark` replaces control characters and undecodable bytes."""
    return text if text.isprintable() else "".join(one if one.isprintable() else mark for one in text)
