"""A named value, of which a similarity or a quality score has one or several."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from metaserver.structures.arrays import Floats
from metaserver.structures.target import Target


@dataclass(frozen=True)
class Measure:
    """One named value of a pair, or of a model. The defaults describe a score from 0 to 1, 1 being best."""

    name: str  # what users choose it by
    description: str  # as `metaserver plugins` lists it
    low: float = 0.0  # the lowest value allowed
    high: float = 1.0  # the highest value allowed
    higher_is_better: bool = True  # its direction
    # A function of values and L that gives 0 to 1. A similarity with another range or direction needs it.
    to_similarity: Callable[[Floats, int], Floats] | None = None
    shared_residues_only: bool = False  # it ignores missing residues, so methods get it scaled by coverage
    complexes_only: bool = False  # it does not apply to a single chain
    may_be_blank: bool = False  # whether NaN means "does not apply"; otherwise it is a fault
    per_residue: bool = False  # whether it also has a value for each residue
    per_chain_pair: bool = False  # whether it also has one for each pair of chains
    nucleic_only: bool = False  # it applies only to targets with RNA or DNA

    @property
    def is_fraction(self) -> bool:
        """Whether it rises from 0 to 1."""
        return (self.low, self.high, self.higher_is_better) == (0, 1, True)

    @property
    def scope(self) -> str:
        """What it applies to, in words."""
        return ("complexes" if self.complexes_only else "targets") + " with RNA or DNA" * self.nucleic_only

    def applies_to(self, target: Target) -> bool:
        """Whether the target is within its scope."""
        return (target.is_complex or not self.complexes_only) and (
            target.has_nucleic_acid or not self.nucleic_only
        )
