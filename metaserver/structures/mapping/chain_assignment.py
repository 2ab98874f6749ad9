"""Which of a model's residues make up which copy of which subunit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, permutations
from operator import itemgetter

import numpy as np

from metaserver.structures.arrays import Indexes
from metaserver.structures.io.assemblies import CONTACT_DISTANCE
from metaserver.structures.io.trace import ModelChain, Trace
from metaserver.structures.mapping.alignment import UNALIGNED, Alignment, align, align_exactly
from metaserver.structures.target import Subunit, Target

# An unaligned end of this length may be a further chain that the file doesn't mark.
_SHORTEST_FUSED_CHAIN = 25
_STRAND_CONTACT_DISTANCE = 15.0  # between the C3' atoms of a base pair


@dataclass(frozen=True, eq=False)
class MappedChain:
    """One copy of a subunit: the residues that were aligned to it, and where."""

    subunit: int
    chain: ModelChain
    positions: Indexes
    mismatches: int


def ids_of(copies: Iterable[MappedChain | None]) -> set[str]:
    """The file's chain ids that they come from."""
    return {name for copy in copies if copy for name in copy.chain.ids}


def find_chains(trace: Trace, subunits: Sequence[Subunit]) -> list[MappedChain]:
    sequences = [unit.letters for unit in subunits if unit.kind != "ligand"]
    copies = [copy for chain in trace.chains for copy in copies_in(chain, sequences)]
    if len(copies) > 1 and len(sequences) == 1 and _size(copies) <= len(sequences[0]):
        # One chain's domains, each under an id of its own.
        whole = _joined(sorted(copies, key=lambda copy: copy.positions[0]))
        return whole if len(whole) == 1 else copies
    if len(sequences) > 1:
        copies = _with_parts_joined(copies, subunits)
    return _shared_out(copies, subunits) if sum(unit.is_nucleic for unit in subunits) > 1 else copies


def _with_parts_joined(copies: list[MappedChain], subunits: Sequence[Subunit]) -> list[MappedChain]:
    """Touching chains that cover different parts of one subunit, as a native's do of a merged receptor."""
    for index, unit in enumerate(subunits):
        own = [copy for copy in copies if copy.subunit == index]
        if len(own) <= (unit.copies or 1) or 2 * min(len(one.positions) for one in own) > len(unit.sequence):
            continue
        pairs = [
            (count_contacts(first.chain, second.chain), first, second)
            for first, second in permutations(own, 2)
            if first.positions.max() < second.positions.min()
        ]
        contacts, first, second = max(pairs, key=itemgetter(0), default=(0, own[0], own[0]))
        if contacts:
            [whole] = _joined([first, second])
            return _with_parts_joined(
                [whole if copy is first else copy for copy in copies if copy is not second], subunits
            )
    return copies


def _shared_out(copies: list[MappedChain], subunits: Sequence[Subunit]) -> list[MappedChain]:
    """Strands that lack the ends where they differ fit either subunit, and must not all go to the first."""
    room = [unit.copies or 1 for unit in subunits]
    for copy in copies:
        room[copy.subunit] -= 1
    for row, copy in enumerate(copies):
        for index, unit in enumerate(subunits):
            if unit.is_nucleic and room[index] > 0 > room[copy.subunit]:
                found = align_exactly(copy.chain, unit.letters)
                if found:
                    copies[row] = MappedChain(index, copy.chain, found.positions, 0)
                    room[index] -= 1
                    room[copy.subunit] += 1
                    break
    return copies


def copies_in(chain: ModelChain, sequences: Sequence[str]) -> list[MappedChain]:
    for subunit, sequence in enumerate(sequences):
        if chain.sequence == sequence:
            return [MappedChain(subunit, chain, np.arange(len(chain)), 0)]
    as_one = _aligned(chain, sequences)
    if len(as_one) == 1 and _size(as_one) == len(chain):
        return as_one
    pieces = [
        piece[start:stop]
        for piece in chain.pieces()
        for start, stop in pairwise([0, *piece.possible_ends(), len(piece)])
    ]
    if len(pieces) == 1:
        return as_one
    in_pieces = _joined([copy for piece in pieces for copy in _aligned(piece, sequences)])
    return as_one if _size(as_one) + (len(as_one) == 1) > _size(in_pieces) else in_pieces


def _size(copies: list[MappedChain]) -> int:
    return sum(len(copy.positions) for copy in copies)


def _aligned(chain: ModelChain, sequences: Sequence[str]) -> list[MappedChain]:
    """The chain on its best subunit, and then whatever is left over at its ends."""
    copies, pending = [], [chain]
    while pending:
        chain = pending.pop()
        if not (best := _best_subunit(chain, sequences)):
            continue
        subunit, alignment = best
        if alignment.aligned_residues == len(chain):
            copies.append(MappedChain(subunit, chain, alignment.positions, alignment.mismatches))
            continue
        rows = (alignment.positions != UNALIGNED).nonzero()[0]
        copies.append(MappedChain(subunit, chain[rows], alignment.positions[rows], alignment.mismatches))
        shortest = min(_SHORTEST_FUSED_CHAIN, *map(len, sequences))
        pending += [end for end in (chain[: rows[0]], chain[rows[-1] + 1 :]) if len(end) >= shortest]
    return copies


def _best_subunit(chain: ModelChain, sequences: Sequence[str]) -> tuple[int, Alignment] | None:
    for method in (align_exactly, align):
        alignments = [(subunit, method(chain, sequence)) for subunit, sequence in enumerate(sequences)]
        if fitting := [(subunit, found) for subunit, found in alignments if found and found.is_same_molecule]:
            return max(fitting, key=lambda fit: (fit[1].matches - fit[1].mismatches, -len(sequences[fit[0]])))
    return None


def _joined(pieces: list[MappedChain]) -> list[MappedChain]:
    """Successive pieces that cover different parts of one subunit are one chain."""
    copies = pieces[:1]
    for piece in pieces[1:]:
        last = copies[-1]
        if piece.subunit == last.subunit and not np.isin(piece.positions, last.positions).any():
            positions = np.concatenate((last.positions, piece.positions))
            copies[-1] = MappedChain(
                last.subunit, last.chain + piece.chain, positions, last.mismatches + piece.mismatches
            )
        else:
            copies.append(piece)
    return copies


def assign_chains(copies: list[MappedChain], target: Target) -> list[MappedChain | None]:
    """A copy for each of the target's chains, chosen and ordered by the coordinates alone."""
    room = [unit.copies or 1 for unit in target.polymers]
    subunits = [copy.subunit for copy in copies]
    if len(set(subunits)) < len(subunits):
        copies = _in_canonical_order(copies)
    if any(subunits.count(subunit) > places for subunit, places in enumerate(room)):
        copies = _in_canonical_order(_touching_selection(copies, room))
    queues = [iter([copy for copy in copies if copy.subunit == subunit]) for subunit in range(len(room))]
    return [next(queues[chain.subunit], None) for chain in target.chains]


def _in_canonical_order(copies: list[MappedChain]) -> list[MappedChain]:
    """The most complete first, then the nearest to the assembly's centre: rigid motion changes neither."""
    coordinates = {copy: copy.chain.ca.astype(np.float64) for copy in copies}
    centre = np.concatenate(list(coordinates.values())).mean(0)

    def key(copy: MappedChain) -> tuple[int, float, float, bytes]:
        ca = coordinates[copy]
        spread, own_spread = np.square(ca - centre).sum() / len(ca), ca.var(0).sum()
        # The two chains of a dimer can be equally far from the centre, but seldom equally compact.
        return -len(ca), round(spread + own_spread, 6), round(own_spread, 6), copy.chain.ca.tobytes()

    return sorted(copies, key=key)


def _touching_selection(copies: list[MappedChain], room: list[int]) -> list[MappedChain]:
    """As many copies as there is room for, grown by contact so that they form one assembly."""
    contacts = dict.fromkeys(copies, 0)
    room, chosen = list(room), []
    while contacts:
        best = max(contacts, key=contacts.__getitem__)
        chosen.append(best)
        room[best.subunit] -= 1
        contacts = {
            copy: count + count_contacts(copy.chain, best.chain)
            for copy, count in contacts.items()
            if copy is not best and room[copy.subunit]
        }
    return chosen


def count_contacts(first: ModelChain, second: ModelChain) -> int:
    from scipy.spatial import KDTree

    distance = CONTACT_DISTANCE if "protein" in (first.kind, second.kind) else _STRAND_CONTACT_DISTANCE
    return int(KDTree(first.ca).count_neighbors(KDTree(second.ca), distance))
