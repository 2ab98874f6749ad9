"""A model's chains with one point for each residue, before any target is known."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError, TooLarge
from metaserver.structures.arrays import Floats, Indexes, Mask
from metaserver.structures.io.atom_table import AtomTable, ResidueTable, residues_of
from metaserver.structures.io.formats import StructureText, open_text, parsing
from metaserver.structures.io.limits import Limits
from metaserver.structures.residues import UNKNOWN, WATERS, Kind

# Neighbouring Cα atoms are 3.8 Å apart and C3' atoms up to 7.3, and these leave room for rough models.
LONGEST_STEP: dict[Kind, float] = {"protein": 4.5, "rna": 8.0, "dna": 8.0}
_FARTHEST_COORDINATE = 1e6
_FEWEST_RESIDUES = 3
_NUMBERING_JUMP = 200  # what is added between chains, for predictors that know of only one
_SHORTEST_CHAIN, _RESIDUES_PER_END = 5, 15  # more breaks than these allow make a rough model
_SCORE_LINE = re.compile(rb"(?m)^SCORE +(-?\d{1,9}(?:\.\d+)?)")
_UNIT_CELL = re.compile(rb"CRYST1 +\d\d|_cell\.length_a +\d\d")  # a cell of 1 Å stands for none
_TARGET_LINE = re.compile(rb"(?m)^TARGET +([\w.-]{1,40})")


class ModelChain:
    """Residues of one kind that share a chain id: usually one chain, but blank ids can hide several."""

    def __init__(self, id: str, kind: Kind, rows: Indexes, residues: ResidueTable, all_ca: Floats) -> None:
        self.id, self.kind = id, kind
        self.ids = frozenset([id])  # more, if it was joined from several chains
        self.rows = rows  # in the file's table of residues
        self._residues, self._all_ca = residues, all_ca
        self.sequence = residues.letters[rows].tobytes().decode()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | Indexes | Mask) -> ModelChain:
        return ModelChain(self.id, self.kind, self.rows[part], self._residues, self._all_ca)

    def __add__(self, other: ModelChain) -> ModelChain:
        rows = np.concatenate((self.rows, other.rows))
        joined = ModelChain(self.id, self.kind, rows, self._residues, self._all_ca)
        joined.ids = self.ids | other.ids
        return joined

    @property
    def ca(self) -> Floats:
        return self._all_ca.take(self.rows, 0)

    @property
    def numbers(self) -> NDArray[np.int32]:
        return self._residues.numbers[self.rows]

    @property
    def is_broken(self) -> Mask:
        """For each step along the chain, whether it is too long for a bond."""
        return self._squared_steps() > LONGEST_STEP[self.kind] ** 2

    def _squared_steps(self) -> Floats:
        ca = self.ca
        steps = ca[1:] - ca[:-1]
        return np.einsum("ij,ij->i", steps, steps)

    def possible_ends(self) -> list[int]:
        """The rows after breaks that missing residues don't explain. Another chain may start there."""
        squares = self._squared_steps()
        step = LONGEST_STEP[self.kind]
        if not len(breaks := (squares > step**2).nonzero()[0]):
            return []
        skips = np.diff(self.numbers.astype(np.intp))[breaks]
        is_too_far = np.sqrt(squares[breaks]) > step * (np.maximum(skips, 1) + 1)
        ends = (breaks[is_too_far | (skips < 0) | (skips >= _NUMBERING_JUMP)] + 1).tolist()
        if len(ends) * _RESIDUES_PER_END > len(self):
            return []
        sizes = np.diff([0, *ends, len(self)])
        return [end for place, end in enumerate(ends) if sizes[place : place + 2].min() >= _SHORTEST_CHAIN]

    def pieces(self, *, at_missing_residues: bool = True) -> list[ModelChain]:
        """The chain cut wherever both the file and the geometry suggest that one ends."""
        if not np.count_nonzero(self._residues.follows_ter):
            return [self]
        follows_ter = self._residues.follows_ter[self.rows[1:]]
        is_cut = follows_ter & self.is_broken
        if not at_missing_residues:
            is_cut &= np.diff(self.numbers) <= 1
        cuts = [0, *(is_cut.nonzero()[0] + 1), len(self)]
        return [self[start:stop] for start, stop in pairwise(cuts)]


@dataclass(frozen=True, eq=False)
class Trace:
    chains: tuple[ModelChain, ...]  # in the file's order
    residues: ResidueTable
    ca: Floats  # these four by row of `residues`
    cb: Floats
    b_factors: Floats
    cb_b_factors: Floats
    has_experimental_marks: bool  # water, alternative locations or a unit cell
    casp_target: str  # as the TS header names it, else empty
    casp_score: float | None  # its optional SCORE record
    stops_abruptly: bool  # which means a cut-off file, unless the last chain is complete
    notes: tuple[str, ...]

    @cached_property
    def rows(self) -> Indexes:
        """Of the residues that are part of a chain."""
        return np.concatenate([chain.rows for chain in self.chains])


def trace_of(content: bytes, limits: Limits) -> Trace:
    """The chains in one model's own text."""
    with parsing():
        return read_trace(open_text(content), limits)


def read_trace(text: StructureText, limits: Limits) -> Trace:
    """The chains of a text's model. InputError says why there are none to use."""
    with parsing():
        table = AtomTable(text.structure(all_atoms=False))
    atoms = table.atoms
    positions = np.ascontiguousarray(atoms.pos)  # gemmi's are strided, and each use would copy them
    if not len(positions):
        raise InputError("has no Cα or C3' atoms")
    if not np.abs(positions).max() < _FARTHEST_COORDINATE:
        raise InputError("has coordinates that are not numbers, or absurdly large")
    residues = residues_of(table)
    if len(residues.ca) > limits.residues:
        raise TooLarge(f"has more than the limit of {limits.residues:,} residues")

    ca, cb = (positions.take(rows, 0).astype(np.float32) for rows in (residues.ca, residues.cb))
    ligands, chains = set(residues.other_residues), []
    for chain_id, kind, rows in residues.chains:
        chain = _in_order(ModelChain(chain_id, kind, rows, residues, ca))
        if residues.doubtful:
            is_ligand = np.isin(chain.rows, list(residues.doubtful)) & ~_is_linked(chain)
            ligands.update(residues.doubtful[row] for row in chain.rows[is_ligand].tolist())
            chain = chain[~is_ligand]
        if len(chain):
            chains.append(chain)
    if (length := sum(map(len, chains))) < _FEWEST_RESIDUES:
        raise InputError(
            f"has fewer than {_FEWEST_RESIDUES} residues" if length else "has no Cα or C3' atoms in a chain"
        )
    chains = _without_placeholders(chains, ca)
    notes = [f"also holds {', '.join(sorted(ligands - WATERS)[:8])}"] if ligands - WATERS else []
    if unplaced := length - sum(map(len, chains)):
        notes.append(f"left out {unplaced} residues with placeholder coordinates")
    return Trace(
        tuple(chains),
        residues,
        ca,
        cb,
        atoms.b_iso[residues.ca],
        atoms.b_iso[residues.cb],
        bool(ligands & WATERS or np.count_nonzero(atoms.altlocs) or _UNIT_CELL.search(text.header)),
        *_casp_records(text.header),
        text.stops_abruptly,
        tuple(notes),
    )


def _in_order(chain: ModelChain) -> ModelChain:
    """By number if that mends the chain, as when modified residues are listed last; else as in the file."""
    numbers = chain.numbers
    if not np.count_nonzero(numbers[1:] < numbers[:-1]):
        return chain
    by_number = chain[np.argsort(numbers, kind="stable")]
    return by_number if by_number.is_broken.sum() < chain.is_broken.sum() else chain


def _is_linked(chain: ModelChain) -> Mask:
    """Whether each residue is bonded to a neighbour, or numbered right between two."""
    is_bonded, is_next = np.pad(~chain.is_broken, 1), np.pad(np.diff(chain.numbers) == 1, 1)
    is_known = np.frombuffer(chain.sequence.encode(), np.uint8) != ord(UNKNOWN)
    return is_bonded[1:] | is_bonded[:-1] | (is_next[1:] & is_next[:-1] & is_known)


def is_placeholder(ca: Floats) -> Mask:
    """Some servers park the residues that they didn't model at the origin, or at 9999.999."""
    is_at_origin = ~ca.any(1)
    is_far = (np.abs(ca) > 9999).all(1) & (ca[:, 0] == ca[:, 1])
    return is_far | (is_at_origin & (np.count_nonzero(is_at_origin) > 1))  # one atom may really lie there


def _without_placeholders(chains: list[ModelChain], ca: Floats) -> list[ModelChain]:
    if np.count_nonzero(ca[:, 0] == ca[:, 1]) < 2 and ca[0, 0] != ca[chains[0].rows[-1], 0]:
        return chains
    in_chains = np.concatenate([chain.ca for chain in chains])
    if (in_chains == in_chains[0]).all():
        raise InputError("all its coordinates are " + ("the same" if in_chains.any() else "zero"))
    is_placed = ~is_placeholder(ca)
    placed = [chain[is_placed[chain.rows]] for chain in chains]
    if sum(map(len, placed)) < _FEWEST_RESIDUES:
        raise InputError("nearly all its coordinates are zero or placeholders")
    return [chain for chain in placed if len(chain)]


def _casp_records(header: bytes) -> tuple[str, float | None]:
    target = _TARGET_LINE.search(header) if b"TARGET" in header else None
    score = _SCORE_LINE.search(header) if target else None
    return target[1].decode() if target else "", float(score[1]) if score else None
