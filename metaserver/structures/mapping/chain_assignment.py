"""Which of a model's residues make up which copy of which subunit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.structures.mapping.alignment import UNPLACED, Alignment, place, place_exactly
from metaserver.structures.model import Indexes
from metaserver.structures.target import Target
from metaserver.structures.trace import ModelChain, Trace

# An unplaced end of this length may be a further chain that the file doesn't mark.
_SHORTEST_FUSED_CHAIN = 25
_CONTACT_DISTANCE = 10.0  # between Cα atoms


@dataclass(frozen=True, eq=False)
class MappedChain:
    """One copy of a subunit: the residues that were placed on it, and where."""

    subunit: int
    strand: ModelChain
    positions: Indexes
    mismatches: int


def find_copies(trace: Trace, sequences: Sequence[str]) -> list[MappedChain]:
    copies = [copy for strand in trace.strands for copy in _copies_in(strand, sequences)]
    if len(copies) > 1 and len(sequences) == 1 and _size(copies) <= len(sequences[0]):
        # One chain's domains, each under an id of its own.
        whole = _joined(sorted(copies, key=lambda copy: copy.positions[0]))
        return whole if len(whole) == 1 else copies
    return copies


def _copies_in(strand: ModelChain, sequences: Sequence[str]) -> list[MappedChain]:
    for subunit, sequence in enumerate(sequences):
        if strand.sequence == sequence:
            return [MappedChain(subunit, strand, np.arange(len(strand)), 0)]
    as_one = _placed(strand, sequences)
    if (len(as_one) == 1 and _size(as_one) == len(strand)) or len(pieces := strand.pieces()) == 1:
        return as_one
    in_pieces = _joined([copy for piece in pieces for copy in _placed(piece, sequences)])
    return as_one if len(as_one) == 1 and _size(as_one) >= _size(in_pieces) else in_pieces


def _size(copies: list[MappedChain]) -> int:
    return sum(len(copy.positions) for copy in copies)


def _placed(strand: ModelChain, sequences: Sequence[str]) -> list[MappedChain]:
    """The strand on its best subunit, and then whatever is left over at its ends."""
    copies, pending = [], [strand]
    while pending:
        strand = pending.pop()
        if not (best := _best_subunit(strand, sequences)):
            continue
        subunit, placement = best
        if placement.placed == len(strand):
            copies.append(MappedChain(subunit, strand, placement.positions, placement.mismatches))
            continue
        rows = (placement.positions != UNPLACED).nonzero()[0]
        copies.append(MappedChain(subunit, strand[rows], placement.positions[rows], placement.mismatches))
        pending += [
            end for end in (strand[: rows[0]], strand[rows[-1] + 1 :]) if len(end) >= _SHORTEST_FUSED_CHAIN
        ]
    return copies


def _best_subunit(strand: ModelChain, sequences: Sequence[str]) -> tuple[int, Alignment] | None:
    for method in (place_exactly, place):
        placements = [(subunit, method(strand, sequence)) for subunit, sequence in enumerate(sequences)]
        if fitting := [(subunit, found) for subunit, found in placements if found and found.is_same_protein]:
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
                last.subunit, last.strand + piece.strand, positions, last.mismatches + piece.mismatches
            )
        else:
            copies.append(piece)
    return copies


def assign_chains(copies: list[MappedChain], target: Target) -> list[MappedChain | None]:
    """A copy for each of the target's chains, chosen and ordered by the coordinates alone."""
    room = [unit.copies or 1 for unit in target.subunits]
    subunits = [copy.subunit for copy in copies]
    if len(set(subunits)) < len(subunits):
        copies = _in_canonical_order(copies)
    if any(subunits.count(subunit) > places for subunit, places in enumerate(room)):
        copies = _in_canonical_order(_touching_selection(copies, room))
    queues = [iter([copy for copy in copies if copy.subunit == subunit]) for subunit in range(len(room))]
    return [next(queues[chain.subunit], None) for chain in target.chains]


def _in_canonical_order(copies: list[MappedChain]) -> list[MappedChain]:
    """The most complete first, then the nearest to the assembly's centre: rigid motion changes neither."""
    coordinates = {copy: copy.strand.ca.astype(np.float64) for copy in copies}
    centre = np.concatenate(list(coordinates.values())).mean(0)

    def key(copy: MappedChain) -> tuple[int, float, float, bytes]:
        ca = coordinates[copy]
        spread, own_spread = np.square(ca - centre).sum() / len(ca), ca.var(0).sum()
        # The two chains of a dimer can be equally far from the centre, but seldom equally compact.
        return -len(ca), round(spread + own_spread, 6), round(own_spread, 6), copy.strand.ca.tobytes()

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
            copy: count + count_contacts(copy.strand, best.strand)
            for copy, count in contacts.items()
            if copy is not best and room[copy.subunit]
        }
    return chosen


def count_contacts(first: ModelChain, second: ModelChain) -> int:
    others = second.ca
    low, high = others.min(0) - _CONTACT_DISTANCE, others.max(0) + _CONTACT_DISTANCE
    near = first.ca[((first.ca > low) & (first.ca < high)).all(1)]
    return sum(int(np.count_nonzero(np.square(others - atom).sum(1) < _CONTACT_DISTANCE**2)) for atom in near)
