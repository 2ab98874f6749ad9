"""The one bounded mapping behind every cache."""

from __future__ import annotations

from collections import OrderedDict
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class LruDict(OrderedDict[Key, Value]):
    """Holds the `size` items that were last set or recalled. A plain look-up doesn't count as a use."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def __setitem__(self, key: Key, value: Value) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self.size:
            self.popitem(last=False)

    def recall(self, key: Key) -> Value | None:
        if key in self:
            self.move_to_end(key)
        return self.get(key)
