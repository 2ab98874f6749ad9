"""Quality scores: how plausible one model looks on its own."""

from __future__ import annotations

from abc import ABC, abstractmethod

from metaserver.contract.descriptions import FROM_DOCSTRING
from metaserver.structures.model import Model
from metaserver.structures.target import Target


class Quality(ABC):
    """Judges one model. The value is computed once and stored."""

    name: str
    description: str = FROM_DOCSTRING
    version = "1"  # change it when values change: stored ones are then computed again
    # Set it to call `metaserver.hookspecs.all_atoms`. Parsing again costs more than most Cα checks.
    needs_all_atoms = False

    @abstractmethod
    def judge(self, model: Model, target: Target) -> float:
        """From 0 to 1, 1 being flawless."""
