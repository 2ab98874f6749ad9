"""DockQ (Basu and Wallner 2016), with the conventions of version 2 (Mirabello and Wallner 2024).

    DockQ = (fnat + 1 / (1 + (iRMSD / 1.5)²) + 1 / (1 + (LRMSD / 8.5)²)) / 3

- fnat is the share of the reference's contacts that the model has.
- iRMSD is over the backbone of the residues within 10 Å of the other side in the reference.
- LRMSD is over the ligand's backbone, once the receptor's is superposed. The receptor is the side with more
  residues in the reference.

Both RMSDs come from sums over atoms, which are taken in float64, so no atom is ever moved.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes, read_only
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.fitting import (
    Matrix,
    Moments,
    Point,
    Transform,
    dot,
    fit_exactly,
    inner_product,
    rotated,
    transposed,
)
from metaserver.geometry.interfaces.contacts import CONTACT_CUTOFF, Interface, ResiduePairs

INTERFACE_CUTOFF = 10.0
IRMSD_SCALE, LRMSD_SCALE = 1.5, 8.5
_NUCLEOTIDE_BACKBONE = ("P", "OP1", "OP2", "O2'", "O3'", "O4'", "O5'", "C1'", "C2'", "C3'", "C4'", "C5'")
BACKBONE = ("N", "CA", "C", "O", *_NUCLEOTIDE_BACKBONE)

# Acceptable, medium and high: the least fnat, and the greatest LRMSD or else iRMSD (Lensink et al. 2007).
_CAPRI_LIMITS = ((0.1, 10, 4), (0.3, 5, 2), (0.5, 1, 1))

_PRESENT = 3  # a backbone's rows are x, y, z and 1, or zeros where the atom is missing


class DockqScores(NamedTuple):
    """Each (P, interfaces), and NaN where the reference has no contact there."""

    dockq: Floats
    fnat: Floats
    irmsd: Floats  # in Å; NaN too where the model lacks a side, which then adds 0 to DockQ
    lrmsd: Floats
    capri_class: Floats  # 0 incorrect, 1 acceptable, 2 medium, 3 high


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
) -> DockqScores:
    """Of P models against their references, among (M, A, 3) atoms.

    Between sides of one size, the DockQ program takes the later in the reference's file for the receptor.
    `chain_order` (M, C) gives each chain's place there. Without it, the results of both choices are averaged.
    """
    scores = np.full((len(DockqScores._fields), len(models), len(interfaces)), np.nan, np.float32)
    chain_of = np.repeat(np.arange(len(chain_starts) - 1), np.diff(chain_starts))
    backbone = np.flatnonzero(np.isin(atom_names, BACKBONE))
    backbone_residues = np.searchsorted(residue_starts, backbone, "right") - 1
    present = np.logical_or.reduceat(~np.isnan(atoms[:, :, 0]), residue_starts[:-1], axis=1)
    chain_sizes = np.add.reduceat(present, chain_starts[:-1], axis=1, dtype=np.intp)
    order = np.argsort(references, kind="stable")

    everywhere = ResiduePairs.find(atoms, residue_starts, chain_starts, cutoffs[1])
    for column, (sides, near) in enumerate(zip(interfaces, everywhere.by_interface(interfaces), strict=True)):
        contacts = near.take(np.flatnonzero(near.distances < cutoffs[0]))
        pairs = order[np.diff(contacts.model_starts())[references[order]] > 0]
        if not len(pairs):
            continue
        reference, model = references[pairs], models[pairs]
        totals, shared = contacts.count_shared(reference, model)
        one, other = (np.flatnonzero(np.isin(chain_of[backbone_residues], side)) for side in sides)
        both = np.concatenate([one, other])
        irmsd, *lrmsds = _measure(
            read_only(atoms, np.float32),
            present,
            backbone[both],
            backbone_residues[both],
            len(one),
            near.lower,
            near.upper,
            near.model_starts(),
            read_only(reference),
            read_only(model),
        )
        share = _first_side_is_receptor(sides, chain_sizes, chain_order)[reference]
        scores[:, pairs, column] = _combine(shared / totals[reference], irmsd, lrmsds, share)
    return DockqScores(*scores)


def _first_side_is_receptor(sides: Interface, chain_sizes: Indexes, chain_order: Indexes | None) -> Doubles:
    """(M,) 1 or 0 for each model as the reference, or 1/2 where nothing decides."""
    one, other = map(list, sides)
    lead = chain_sizes[:, one].sum(axis=1) - chain_sizes[:, other].sum(axis=1)
    if chain_order is not None:
        lead = np.where(lead, lead, chain_order[:, one].min(axis=1) - chain_order[:, other].min(axis=1))
    return (1 + np.sign(lead)) / 2


def _combine(fnat: Doubles, irmsd: Doubles, lrmsds: list[Doubles], share: Doubles) -> tuple[Doubles, ...]:
    def term(rmsd: Doubles, scale: float) -> Doubles:
        return np.fmax(1 / (1 + (rmsd / scale) ** 2), 0)

    on_first, on_second = lrmsds
    lrmsd = share * on_first + (1 - share) * on_second
    ligand_term = share * term(on_first, LRMSD_SCALE) + (1 - share) * term(on_second, LRMSD_SCALE)
    capri_class = np.zeros(len(fnat))
    for least_fnat, most_lrmsd, most_irmsd in _CAPRI_LIMITS:
        capri_class += (fnat >= least_fnat) & ((lrmsd <= most_lrmsd) | (irmsd <= most_irmsd))
    return (fnat + term(irmsd, IRMSD_SCALE) + ligand_term) / 3, fnat, irmsd, lrmsd, capri_class


@njit
def _measure(
    atoms: Floats,
    present: NDArray[np.bool_],
    backbone: Indexes,
    backbone_residues: Indexes,
    split: int,
    lower: Indexes,
    upper: Indexes,
    near_starts: Indexes,
    references: Indexes,
    models: Indexes,
) -> Doubles:
    """(3, P): iRMSD, and LRMSD with each side as the receptor. The first side is `backbone[:split]`."""
    backbones, rows = _lay_out(atoms, backbone, references, models)
    is_whole = [present[model].all() for model in range(len(present))]
    at_interface = np.empty(present.shape[1], np.bool_)
    weights = np.empty(len(backbone), np.float32)
    rmsds, weighed_for = np.full((3, len(models)), np.nan), -1
    for pair in range(len(models)):
        reference, model = references[pair], models[pair]
        # Only residues that both have define the interface, so it is the same for all whole models.
        if not (is_whole[model] and weighed_for == reference):
            at_interface[:] = False
            for near in range(near_starts[reference], near_starts[reference + 1]):
                if present[model, lower[near]] and present[model, upper[near]]:
                    at_interface[lower[near]] = at_interface[upper[near]] = True
            for column, residue in enumerate(backbone_residues):
                weights[column] = at_interface[residue] * backbones[rows[reference], _PRESENT, column]
            weighed_for = reference if is_whole[model] else -1
        mobile, fixed = backbones[rows[model]], backbones[rows[reference]]
        interface = _sum_up(mobile, fixed, weights, 0, len(backbone))
        one = _sum_up(mobile, fixed, fixed[_PRESENT], 0, split)
        other = _sum_up(mobile, fixed, fixed[_PRESENT], split, len(backbone))
        if one.moments.weight and other.moments.weight:
            for row, (fitted, measured) in enumerate(((interface, interface), (one, other), (other, one))):
                rmsds[row, pair] = _rmsd(measured, fit_exactly(fitted.moments))
    return rmsds


@inlined
def _lay_out(
    atoms: Floats, backbone: Indexes, references: Indexes, models: Indexes
) -> tuple[Floats, Indexes]:
    """The backbones of the models in use, and each model's row among them."""
    rows, count = np.full(len(atoms), -1), 0
    for pair in range(len(models)):
        for model in references[pair], models[pair]:
            if rows[model] < 0:
                rows[model], count = count, count + 1
    backbones = np.zeros((count, 4, len(backbone)), np.float32)
    for model, row in enumerate(rows):
        if row >= 0:
            for column, atom in enumerate(backbone):
                if not np.isnan(atoms[model, atom, 0]):
                    backbones[row, _PRESENT, column] = 1
                    for axis in range(3):
                        backbones[row, axis, column] = atoms[model, atom, axis]
    return backbones, rows


class _Sums(NamedTuple):
    moments: Moments
    squares: float  # of every coordinate, mobile and fixed


@inlined
def _sum_up(mobile: Floats, fixed: Floats, weights: Floats, start: int, stop: int) -> _Sums:
    """Over the atoms of weight 1 that `mobile` has."""
    count = squares = mx = my = mz = fx = fy = fz = xx = xy = xz = yx = yy = yz = zx = zy = zz = 0.0
    for offset in range(stop - start):
        atom = np.uintp(start + offset)  # unsigned, so that the loop vectorises
        weight = weights[atom] * mobile[_PRESENT, atom]
        x, y, z = _weighted(mobile, atom, weight)
        u, v, w = _weighted(fixed, atom, weight)
        count, squares = count + weight, squares + (x * x + y * y + z * z + u * u + v * v + w * w)
        mx, my, mz, fx, fy, fz = mx + x, my + y, mz + z, fx + u, fy + v, fz + w
        xx, xy, xz = xx + x * u, xy + x * v, xz + x * w
        yx, yy, yz = yx + y * u, yy + y * v, yz + y * w
        zx, zy, zz = zx + z * u, zy + z * v, zz + z * w
    products = Matrix(Point(xx, xy, xz), Point(yx, yy, yz), Point(zx, zy, zz))
    return _Sums(Moments(count, Point(mx, my, mz), Point(fx, fy, fz), products), squares)


@inlined
def _weighted(points: Floats, atom: int, weight: float) -> Point:
    x, y, z = points[0, atom] * weight, points[1, atom] * weight, points[2, atom] * weight
    return Point(np.float64(x), np.float64(y), np.float64(z))


@inlined
def _rmsd(sums: _Sums, transform: Transform) -> float:
    """The root of the mean of |rotation @ mobile + translation - fixed|², multiplied out."""
    count, mobile, fixed, products = sums.moments
    rotation, shift = transform
    overlap = inner_product(rotation, transposed(products))
    total = sums.squares + count * dot(shift, shift) - 2 * overlap
    total += 2 * (dot(shift, rotated(mobile, rotation)) - dot(shift, fixed))
    return np.sqrt(abs(total) / count)
