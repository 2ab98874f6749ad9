"""Which of a pool's chains are of one molecule, and what its sequence is."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from metaserver.structures.io.trace import ModelChain
from metaserver.structures.mapping.alignment import (
    LONGEST_TAG,
    UNALIGNED,
    Alignment,
    align,
    may_be_same_molecule,
)
from metaserver.structures.residues import UNKNOWN

# A residue that fewer of a molecule's chains have is those models' own addition.
_LEAST_SUPPORT = 0.1
_HISTIDINE_TAG = "HHHHH"


class Molecule:
    """The chains of one molecule, lined up in columns that count the letters seen there."""

    def __init__(self, chain: ModelChain, count: int) -> None:
        self._columns = [{letter: count} for letter in chain.sequence]
        self._chains, self.first_chain, self.kind = count, chain, chain.kind
        self.consensus = chain.sequence
        self.models: set[str] = set()
        self.has_usual_chain = False  # one that most models share, numbered from 1

    def admits(self, alignment: Alignment) -> bool:
        """Stricter than mapping, since similar subunits of one complex must stay apart."""
        return alignment.is_same_molecule and alignment.mismatches <= max(3, alignment.matches // 10)

    def add(self, chain: ModelChain, alignment: Alignment, count: int) -> None:
        letters, positions = chain.sequence, alignment.positions.tolist()
        head, tail = (alignment.positions != UNALIGNED).nonzero()[0][[0, -1]].tolist()
        columns, done = self._columns[: positions[head]], positions[head]
        # A tag adds no columns where other chains have residues of their own.
        start = head if columns and _HISTIDINE_TAG in letters[:head] else 0
        is_inner = positions[tail] + 1 < len(self._columns)
        stop = tail + 1 if is_inner and _HISTIDINE_TAG in letters[tail + 1 :] else None
        for letter, position in zip(letters[start:stop], positions[start:stop], strict=True):
            if position == UNALIGNED:
                columns.append({})
            else:
                columns += self._columns[done : position + 1]
                done = position + 1
            columns[-1][letter] = columns[-1].get(letter, 0) + count
        self._chains += count
        if len(columns) > done:
            self._columns = columns + self._columns[done:]
            self.consensus = "".join(map(_commonest_letter, self._columns))

    @cached_property
    def sequence(self) -> str:
        """Ask only once all chains have been added."""
        # What a single model adds is its own too, where most agree on a whole chain without it.
        of_one_model = (
            self._chains // len(self.models) if self.has_usual_chain and len(self.models) > 2 else 0
        )
        least = max(_LEAST_SUPPORT * self._chains, of_one_model + 1)
        columns = [column for column in self._columns if sum(column.values()) >= least]
        stretches = (
            ("".join(map(_commonest_letter, stretch)), is_common)
            for is_common, stretch in groupby(columns, lambda column: 2 * sum(column.values()) > self._chains)
        )
        # A stretch that most chains lack is kept, unless it is a purification tag.
        kept = (letters for letters, is_common in stretches if is_common or _HISTIDINE_TAG not in letters)
        return "".join(kept) or self.consensus


def _commonest_letter(column: dict[str, int]) -> str:
    if len(column) == 1:
        return next(iter(column))
    return max(column, key=lambda letter: (letter != UNKNOWN, column[letter], letter))


def molecules_of(models: Mapping[str, Sequence[ModelChain]]) -> dict[str, frozenset[Molecule]]:
    alike: dict[tuple[str, bytes], list[tuple[str, ModelChain]]] = {}
    for path in sorted(models):
        for chain in models[path]:
            alike.setdefault((chain.sequence, chain.numbers.tobytes()), []).append((path, chain))

    molecules: list[Molecule] = []
    held: dict[str, set[Molecule]] = {path: set() for path in models}
    for key in sorted(alike, key=lambda key: (-_untagged_length(key[0]) * len(alike[key]), key)):
        paths = {path for path, _ in alike[key]}
        is_usual = len(paths) > max(1, len(models) / 2)
        chain = alike[key][0][1]
        partners = set.intersection(*(held[path] for path in paths))
        others = {one for one in partners if _is_other_strand(chain, one.first_chain, is_usual)}
        candidates = [molecule for molecule in molecules if molecule not in others]
        molecule = join_molecule(candidates, chain, len(alike[key]), partners if is_usual else ())
        if molecule not in molecules:
            molecules.append(molecule)
        molecule.models |= paths
        molecule.has_usual_chain |= is_usual and bool(chain.numbers[0] == 1)
        for path in paths:
            held[path].add(molecule)
    return {path: frozenset(members) for path, members in held.items()}


def _untagged_length(sequence: str) -> int:
    return len(sequence) - LONGEST_TAG * (_HISTIDINE_TAG in sequence)


def _is_variant(chain: ModelChain, alignment: Alignment) -> bool:
    """Whether it differs by mutations or a closed deletion, rather than by unmodelled residues."""
    positions = alignment.positions
    skips = (np.diff(positions) > 1) & (positions[:-1] != UNALIGNED)
    return bool(alignment.mismatches or (skips & ~chain.is_broken).any())


def _is_other_strand(chain: ModelChain, neighbour: ModelChain, is_usual: bool) -> bool:
    """Whether two nucleic chains of one file differ, as a nearly palindromic duplex's do by a base or an end.

    Copies differ only where one is less complete, and not in the same way in most models.
    """
    if chain.kind == "protein" or neighbour.kind == "protein" or chain.sequence == neighbour.sequence:
        return False
    found = align(chain, neighbour.sequence)
    is_aligned = found.positions != UNALIGNED
    is_contained = found.aligned_residues == min(len(chain), len(neighbour))
    is_numbered_alike = np.array_equal(
        chain.numbers[is_aligned], neighbour.numbers[found.positions[is_aligned]]
    )
    return is_usual or bool(found.mismatches) or not (is_contained or is_numbered_alike)


def join_molecule(
    molecules: list[Molecule], chain: ModelChain, count: int, partners: Container[Molecule] = ()
) -> Molecule:
    """A variant of one of the `partners`, which most models hold beside it, is a subunit of its own."""
    related = [molecule for molecule in molecules if may_be_same_molecule(chain.sequence, molecule.consensus)]
    fits = [
        (molecule, found)
        for molecule in related
        if molecule.admits(found := align(chain, molecule.consensus))
    ]
    fits = [
        (molecule, found)
        for molecule, found in fits
        if not (molecule in partners and _is_variant(chain, found))
    ]
    if not fits:
        molecules.append(Molecule(chain, count))
        return molecules[-1]
    molecule, alignment = max(fits, key=lambda fit: fit[1].matches)
    molecule.add(chain, alignment, count)
    return molecule
