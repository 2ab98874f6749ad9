"""A named value, of which a similarity or a quality score has one or several."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from metaserver.structures.arrays import Floats
from metaserver.structures.target import Target


@dataclass(frozen=True)
class Measure:
    """One named value of a pair, or of a model. The defaults describe a score from 0 to 1, 1 being best."""

    name: str
    description: str
    low: float = 0.0
    high: float = 1.0
    higher_is_better: bool = True
    # Values and the target's length -> 0 to 1. A similarity with another range or direction needs it.
    to_similarity: Callable[[Floats, int], Floats] | None = None
    shared_residues_only: bool = False  # blind to missing residues; as a similarity it is scaled by coverage
    complexes_only: bool = False
    may_be_blank: bool = False  # whether NaN means "does not apply"; otherwise it is a fault
    per_residue: bool = False  # whether it also has a value for each residue
    per_chain_pair: bool = False  # and for each pair of chains
    nucleic_only: bool = False

    @property
    def is_fraction(self) -> bool:
        return (self.low, self.high, self.higher_is_better) == (0, 1, True)

    @property
    def scope(self) -> str:
        """What it applies to, in words."""
        return ("complexes" if self.complexes_only else "targets") + " with RNA or DNA" * self.nucleic_only

    def applies_to(self, target: Target) -> bool:
        return (target.is_complex or not self.complexes_only) and (
            target.has_nucleic_acid or not self.nucleic_only
        )
