"""Keeps values that were computed from a model out of the pool once that model has been revised."""

from __future__ import annotations

import threading
from collections.abc import Iterable


class RevisedModels:
    """Hold `lock` to revise models, and to keep results that a revision could have outdated."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._positions: list[int] = []

    def add(self, positions: Iterable[int]) -> None:
        self._positions += positions

    def mark(self) -> int:
        """Take one before reading the models."""
        with self.lock:
            return len(self._positions)

    def since(self, mark: int) -> set[int]:
        return set(self._positions[mark:])
