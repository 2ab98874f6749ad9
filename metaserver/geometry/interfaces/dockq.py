"""DockQ (Basu and Wallner 2016), with the conventions of version 2 (Mirabello and Wallner 2024).

    DockQ = (fnat + 1 / (1 + (iRMSD / 1.5)²) + 1 / (1 + (LRMSD / 8.5)²)) / 3

- fnat is the share of the reference's contacts that the model has.
- iRMSD is over the backbone of the residues within 10 Å of the other side in the reference.
- LRMSD is over the ligand's backbone, once the receptor's is superposed. The receptor is the side with more
  residues in the reference.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes, read_only
from metaserver.geometry.compiling import inlined, njit_in_place
from metaserver.geometry.interfaces.backbones import (
    SUMS,
    WORD,
    Backbones,
    as_bits,
    lay_out_backbones,
    measure_rmsds,
    sum_up,
)
from metaserver.geometry.interfaces.contacts import CONTACT_CUTOFF, Counts, Interface, ResiduePairs
from metaserver.geometry.interfaces.near_residues import Residues
from metaserver.geometry.simd import DOUBLE_LANES, maximum

INTERFACE_CUTOFF = 10.0
IRMSD_SCALE, LRMSD_SCALE = 1.5, 8.5
_NUCLEOTIDE_BACKBONE = ("P", "OP1", "OP2", "O2'", "O3'", "O4'", "O5'", "C1'", "C2'", "C3'", "C4'", "C5'")
BACKBONE = ("N", "CA", "C", "O", *_NUCLEOTIDE_BACKBONE)

# Acceptable, medium and high: the least fnat, and the greatest LRMSD or else iRMSD (Lensink et al. 2007).
_CAPRI_LIMITS = ((0.1, 10.0, 4.0), (0.3, 5.0, 2.0), (0.5, 1.0, 1.0))

_FITS = 4  # of an interface: on either side, and on the interface residues of either model


class DockqScores(NamedTuple):
    """Each (P, interfaces), and NaN where the reference has no contact there."""

    dockq: Floats
    fnat: Floats
    irmsd: Floats  # in Å; NaN too where the model lacks a side, which then adds 0 to DockQ
    lrmsd: Floats
    capri_class: Floats  # 0 incorrect, 1 acceptable, 2 medium, 3 high


class _Interfaces(NamedTuple):
    """K of them, in M models. Sets of backbone atoms and of residues are rows of bits."""

    sides: Indexes  # (K, 2) rows of `side_atoms`
    side_atoms: Indexes
    receptor_shares: Doubles  # (M, K) 1 where the first side is the receptor, 0 where the second is, or 1/2
    contact_counts: Indexes  # (M, K)
    rows: Indexes  # (M, K) in `atoms`, where there are contacts
    atoms: Indexes  # of the interface residues; the last row is spare
    residues: Indexes  # (M, words) those that each model has
    backbone_starts: Indexes  # (L + 1,) each residue's first backbone atom
    near_starts: Indexes  # and the rest as in `ResiduePairs`
    lower: Residues
    upper: Residues


class _Room(NamedTuple):
    at_interface: NDArray[np.bool_]  # (L,)
    sums: Doubles  # (sides + 1, SUMS) of the pair in hand, over each side and over some interface residues
    summed_for: Indexes  # (sides,) that pair
    touched: Indexes  # (K,) the interfaces at which it has contacts
    fitted: Doubles  # (SUMS, fits)
    measured: Doubles
    rmsds: Doubles  # (1, fits)


def dockq(
    atoms: Floats,
    atom_names: NDArray[np.str_],
    residue_starts: Indexes,
    chain_starts: Indexes,
    references: Indexes,
    models: Indexes,
    interfaces: Sequence[Interface],
    chain_order: Indexes | None = None,
    cutoffs: tuple[float, float] = (CONTACT_CUTOFF, INTERFACE_CUTOFF),
    both_ways: bool = False,
    with_parts: bool = True,
) -> DockqScores:
    """Of P models against their references, among (M, A, 3) atoms; then, if `both_ways`, P the other way.

    Between sides of one size, the DockQ program takes the later in the reference's file for the receptor.
    `chain_order` (M, C) gives each chain's place there. Without it, the results of both choices are averaged.
    Without `with_parts`, all but DockQ itself are left NaN and take no memory.
    """
    backbone = np.flatnonzero(np.isin(atom_names, BACKBONE))
    backbones, present = lay_out_backbones(atoms, backbone, residue_starts)
    backbone_starts = np.searchsorted(backbone, residue_starts)
    near = ResiduePairs.find(atoms, residue_starts, chain_starts, cutoffs[1], interfaces=interfaces)
    contacts = near.closer_than(cutoffs[0])

    chains = np.arange(len(chain_starts) - 1)
    is_on_side = np.zeros((len(interfaces), 2, len(chains)), bool)
    for own, (one, other) in zip(is_on_side, interfaces, strict=True):
        own[0, one] = own[1, other] = True
    side_chains, sides = np.unique(is_on_side.reshape(-1, len(chains)), axis=0, return_inverse=True)
    sides, has_contacts = sides.reshape(-1, 2), contacts.sizes > 0
    side_atoms = as_bits(np.repeat(side_chains, np.diff(backbone_starts[chain_starts]), axis=1))
    chain_sizes = np.add.reduceat(present, chain_starts[:-1], axis=1, dtype=np.intp)
    layout = _Interfaces(
        sides,
        side_atoms,
        _receptor_shares(side_chains, sides, chain_sizes, chain_order),
        contacts.sizes,
        np.cumsum(has_contacts).reshape(has_contacts.shape) - 1,
        np.zeros((has_contacts.sum() + 1, side_atoms.shape[1]), np.intp),
        as_bits(present),
        backbone_starts,
        near.starts,
        near.lower,
        near.upper,
    )
    fits = _FITS * len(interfaces) + DOUBLE_LANES
    room = _Room(
        np.zeros(near.length, bool),
        np.zeros((len(side_chains) + 1, SUMS)),
        np.full(len(side_chains), -1),
        np.zeros(len(interfaces), np.intp),
        *(np.zeros((rows, fits)) for rows in (SUMS, SUMS, 1)),
    )
    shape = len(DockqScores._fields) if with_parts else 1, 1 + both_ways, len(models), len(interfaces)
    scores, pairs = np.full(shape, np.nan, np.float32), read_only(np.column_stack([references, models]))
    _score_pairs(backbones, layout, pairs, contacts.count_shared(references, models), room, scores)
    found = list(scores.reshape(shape[0], shape[1] * shape[2], shape[3]))
    left_out = np.broadcast_to(np.float32("nan"), found[0].shape)
    return DockqScores(*found + [left_out] * (len(DockqScores._fields) - len(found)))


def _receptor_shares(
    side_chains: NDArray[np.bool_], sides: Indexes, chain_sizes: Indexes, chain_order: Indexes | None
) -> Doubles:
    def lead_in(values: Indexes) -> Indexes:
        return values[:, sides[:, 0]] - values[:, sides[:, 1]]

    lead = lead_in(chain_sizes @ side_chains.T)
    if chain_order is not None:
        places = np.column_stack([chain_order[:, chains].min(axis=1) for chains in side_chains])
        lead = np.where(lead, lead, lead_in(places))
    return np.ascontiguousarray((1 + np.sign(lead)) / 2)


@njit_in_place
def _score_pairs(
    backbones: Backbones, interfaces: _Interfaces, pairs: Indexes, shared: Counts, room: _Room, scores: Floats
) -> None:
    """Fill in `scores` (measures, directions, P, K). A pair is a reference and a model."""
    counts, directions = interfaces.contact_counts, scores.shape[1]
    for model in range(len(counts)):
        for interface in range(counts.shape[1]):
            if counts[model, interface]:
                _find_atoms(interfaces, interface, model, model, interfaces.rows[model, interface], room)
    for pair in range(len(pairs)):
        both, touched = (pairs[pair, 0], pairs[pair, 1]), 0
        for interface in range(counts.shape[1]):
            room.touched[touched] = interface
            touched += counts[both[0], interface] + counts[both[directions - 1], interface] > 0
        for index in range(touched):
            _sum_interface(
                backbones, interfaces, room.touched[index], pair, both, directions, _FITS * index, room
            )
        measure_rmsds(room.fitted, room.measured, _FITS * touched, room.rmsds)
        for index in range(touched):
            interface = room.touched[index]
            for direction in range(directions):
                contacts = counts[both[direction], interface]
                if contacts:
                    share = interfaces.receptor_shares[both[direction], interface]
                    found = _combine(
                        shared[pair, interface] / contacts, share, room, _FITS * index, direction
                    )
                    for measure in range(len(scores)):
                        scores[measure, direction, pair, interface] = found[measure]


@inlined
def _find_atoms(
    interfaces: _Interfaces, interface: int, reference: int, model: int, row: int, room: _Room
) -> None:
    """Fill in a row of `interfaces.atoms`. Only residues that both models have define the interface."""
    atoms, place = interfaces.atoms[row], reference * len(interfaces.sides) + interface
    has, starts = interfaces.residues[model], interfaces.backbone_starts
    for near in range(interfaces.near_starts[place], interfaces.near_starts[place + 1]):
        lower, upper = interfaces.lower[near], interfaces.upper[near]
        if has[lower // WORD] >> lower % WORD & has[upper // WORD] >> upper % WORD & 1:
            room.at_interface[lower] = room.at_interface[upper] = True
    for word in range(len(atoms)):
        atoms[word] = 0
    for residue in range(len(room.at_interface)):
        if room.at_interface[residue]:
            room.at_interface[residue] = False
            for atom in range(starts[residue], starts[residue + 1]):
                atoms[atom // WORD] |= 1 << atom % WORD


@inlined
def _sum_interface(
    backbones: Backbones,
    interfaces: _Interfaces,
    interface: int,
    pair: int,
    both: tuple[int, int],
    directions: int,
    first_fit: int,
    room: _Room,
) -> None:
    """Fill in the sums of its fits. A side's serve both directions and all of the pair's interfaces."""
    for fit in range(2 + directions):
        if fit < 2:
            row = interfaces.sides[interface, fit]
            atoms, is_summed = interfaces.side_atoms[row], room.summed_for[row] == pair
            room.summed_for[row] = pair
        elif interfaces.contact_counts[both[fit - 2], interface]:
            reference, model = both[fit - 2], both[3 - fit]
            row = interfaces.rows[reference, interface]
            if _lacks_any(interfaces.residues, model, reference):
                row = len(interfaces.atoms) - 1
                _find_atoms(interfaces, interface, reference, model, row, room)
            atoms, is_summed, row = interfaces.atoms[row], False, len(room.summed_for)
        else:
            continue
        if not is_summed:
            sum_up(backbones, both, atoms, room.sums[row])
        measured = first_fit + (1 - fit if fit < 2 else fit)  # a fit on one side measures the other
        for field in range(SUMS):
            room.fitted[field, np.uintp(first_fit + fit)] = room.sums[np.uintp(row), field]
            room.measured[field, np.uintp(measured)] = room.sums[np.uintp(row), field]


@inlined
def _lacks_any(residues: Indexes, model: int, reference: int) -> bool:
    lacking = 0
    for word in range(residues.shape[1]):
        lacking |= residues[reference, word] & ~residues[model, word]
    return lacking != 0


@inlined
def _combine(fnat: float, share: float, room: _Room, first_fit: int, direction: int) -> tuple[float, ...]:
    """The fields of `DockqScores`."""
    on_first, on_second = room.rmsds[0, first_fit], room.rmsds[0, first_fit + 1]
    lrmsd = share * on_first + (1 - share) * on_second
    irmsd = np.nan if np.isnan(lrmsd) else room.rmsds[0, first_fit + 2 + direction]
    ligand_term = share * _term(on_first, LRMSD_SCALE) + (1 - share) * _term(on_second, LRMSD_SCALE)
    capri_class = 0.0
    for least_fnat, most_lrmsd, most_irmsd in _CAPRI_LIMITS:
        capri_class += (fnat >= least_fnat) & ((lrmsd <= most_lrmsd) | (irmsd <= most_irmsd))
    return (fnat + _term(irmsd, IRMSD_SCALE) + ligand_term) / 3, fnat, irmsd, lrmsd, capri_class


@inlined
def _term(rmsd: float, scale: float) -> float:
    """0 for NaN."""
    return maximum(1 / (1 + (rmsd / scale) ** 2), 0)
