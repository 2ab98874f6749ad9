"""A target: the chains whose structure is being predicted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Subunit:
    """One distinct protein sequence. `copies` is None until it is given or taken from the pool."""

    sequence: str
    copies: int | None = None


@dataclass(frozen=True)
class Chain:
    """One copy of a subunit, and where its residues lie in the target's arrays."""

    id: str
    subunit: int
    sequence: str
    start: int

    @property
    def stop(self) -> int:
        return self.start + len(self.sequence)

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Target:
    """Subunits in order, each one's copies side by side: A2B1 has chains A, B (equal) and C.

    A target without subunits takes its sequences from the pool.
    """

    id: str
    subunits: tuple[Subunit, ...] = ()

    @cached_property
    def chains(self) -> tuple[Chain, ...]:
        chains: list[Chain] = []
        for index, subunit in enumerate(self.subunits):
            for _ in range(subunit.copies or 1):
                start = chains[-1].stop if chains else 0
                chains.append(Chain(letters(len(chains)), index, subunit.sequence, start))
        return tuple(chains)

    @cached_property
    def chain_starts(self) -> NDArray[np.intp]:
        """(C + 1,) where each chain begins, and where the last one ends."""
        return np.array([*(chain.start for chain in self.chains), self.length], np.intp)

    @cached_property
    def sequence(self) -> str:
        """All chains end to end: one letter for each row of a model's arrays."""
        return "".join(chain.sequence for chain in self.chains)

    @property
    def length(self) -> int:
        return len(self.sequence)

    @property
    def is_complex(self) -> bool:
        return len(self.chains) > 1

    @property
    def has_equal_chains(self) -> bool:
        return len(self.chains) > len(self.subunits)

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to take from the pool."""
        return bool(self.subunits) and all(subunit.copies for subunit in self.subunits)

    @property
    def stoichiometry(self) -> str:
        """In CASP's notation, such as `A2B1`."""
        return "".join(f"{letters(index)}{unit.copies or 1}" for index, unit in enumerate(self.subunits))


def letters(index: int) -> str:
    """A, B ... Z, AA, AB ..."""
    higher, last = divmod(index, len(ascii_uppercase))
    return (letters(higher - 1) if higher else "") + ascii_uppercase[last]
