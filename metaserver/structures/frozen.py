"""Changing the frozen records of which a pool has thousands."""

from __future__ import annotations

from typing import TypeVar

Record = TypeVar("Record")


def with_fields(record: Record, **fields: object) -> Record:
    """`dataclasses.replace`, ten times as fast. Cached properties stay, so change none that they read."""
    copy = object.__new__(type(record))
    vars(copy).update(vars(record), **fields)
    return copy
