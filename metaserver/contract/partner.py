"""Partners: the servers and programs that models come from."""

from __future__ import annotations

from abc import ABC


class Partner(ABC):  # noqa: B024
    """Submits, polls and returns raw files. Retries, deadlines and persistence belong to the core."""

    name: str
    description: str
