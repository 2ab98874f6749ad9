"""A plugin that gives no description is described by its docstring."""

from __future__ import annotations

from typing import Any


def summary(documented: object) -> str:
    """The first paragraph of a docstring, on one line."""
    return " ".join((documented.__doc__ or "").strip().partition("\n\n")[0].split())


class _FromDocstring:
    def __get__(self, instance: object, owner: type) -> str:
        return summary(owner)


FROM_DOCSTRING: Any = _FromDocstring()
