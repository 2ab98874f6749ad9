"""Which targets are variants of one molecule, so that what one teaches is not tested on another."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

CASP_ID = re.compile(r"[A-Z](\d{4})(?:[SV]\d+|O|-D\d+)*")
WORD, NUCLEIC_WORD = 5, 10  # equally rare by chance, among twenty letters and among four
SHARED_WORDS = 0.4  # of the shorter sequence's: about one mutation in every six residues


@dataclass(frozen=True)
class TargetGroup:
    """A target's identity. Subunits, domains and versions of one CASP target count as one molecule.

    >>> TargetGroup("T1137s1").matches(TargetGroup("H1137"))
    True
    """

    id: str
    sequence: str = ""

    @cached_property
    def stem(self) -> str:
        match = CASP_ID.fullmatch(self.id.upper())
        return f"#{match[1]}" if match else self.id.upper()

    @cached_property
    def words(self) -> frozenset[str]:
        size = NUCLEIC_WORD if self.is_nucleic else WORD
        return frozenset(self.sequence[end - size : end] for end in range(size, len(self.sequence) + 1))

    @cached_property
    def is_nucleic(self) -> bool:
        """Whether it holds no protein. A stored result has only the letters to tell by."""
        return bool(self.sequence) and set(self.sequence) <= set("ACGTUNXI")

    def matches(self, other: TargetGroup) -> bool:
        if self.stem == other.stem:
            return True
        if not (self.sequence and other.sequence):
            return False
        return len(self.words & other.words) > SHARED_WORDS * min(len(self.words), len(other.words))


def group_targets(molecules: Sequence[TargetGroup]) -> list[int]:
    """A label for each, equal wherever a chain of matches joins two."""
    labels = list(range(len(molecules)))
    for later, molecule in enumerate(molecules):
        joined = {labels[earlier] for earlier in range(later) if molecule.matches(molecules[earlier])}
        labels = [later if label in joined else label for label in labels]
    return labels
