"""lDDT on all heavy atoms, as OpenStructure computes it without its stereochemical checks.

It counts the reference's distances under 15 Å between atoms of different residues. Some residues have
*equivalent* atoms whose names are arbitrary, such as an aspartate's OD1 and OD2; all others are *unique*.
The model's equivalent atoms are swapped where that keeps more of their distances to unique ones.

Models lie in lanes, as `blocks.py` explains. A block's rows are one residue's atoms of one kind, and its
columns are some atoms of the residues that lie near it in any reference.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes, read_only
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.distances.blocks import BLOCK_SIZE, Cells, distance, plan_cells, position
from metaserver.geometry.distances.local import LocalDistances, count_cell, list_local, room_for_lists
from metaserver.geometry.distances.thresholds import ALL_LANES, RADIUS, THRESHOLDS, count_kept, total_kept
from metaserver.geometry.fitting import Point
from metaserver.geometry.simd import LANES, if_bit, less_bits, load, maximum, splat, store
from metaserver.geometry.spheres import enclose, near_spheres

_UNIQUE, _EQUIVALENT = 0, 1

# The kinds of rows and columns, in the order in which they are counted: the first decides the swaps.
# A total takes each distance once, whereas each residue needs all of its own.
_FOR_TOTAL = np.array([(_EQUIVALENT, _UNIQUE), (_UNIQUE, _UNIQUE), (_EQUIVALENT, _EQUIVALENT)])
_FOR_RESIDUES = np.vstack([_FOR_TOTAL, (_UNIQUE, _EQUIVALENT)])


class _Atoms(NamedTuple):
    by_kind: Indexes  # the unique atoms, then the equivalent ones in pairs
    starts: Indexes  # (2, L + 1) where each residue begins in `by_kind`, for each kind
    partners: Indexes  # (A,) each atom's equivalent, or itself
    residues: Indexes  # (A,)
    bodies: Indexes  # (L,) no distance counts between residues that have the same number here


def atom_lddt(
    atoms: Floats,
    residues: Indexes,
    unique: Indexes,
    equivalent: Indexes,
    references: Indexes,
    models: Indexes,
    per_residue: bool = False,
    chains: Indexes | None = None,
) -> Floats:
    """(P,) or (P, L): the share of each reference's distances that its model keeps; NaN if it has none.

    `atoms` is (M, A, 3), and `residues` (A,) gives each atom's residue. The atoms that count are `unique`
    (U,) and `equivalent` (E, 2), both in order of residue. All of one residue's pairs are swapped together.
    Given each residue's chain in `chains` (L,), only distances between chains count.
    """
    every_residue, paired = np.arange(residues[-1] + 2), equivalent.ravel()
    starts = [np.searchsorted(residues[kind], every_residue) for kind in (unique, paired)]
    partners = np.arange(len(residues))
    partners[equivalent] = equivalent[:, ::-1]
    by_kind, both_starts = np.concatenate([unique, paired]), np.array([starts[0], starts[1] + len(unique)])
    bodies = every_residue[:-1] if chains is None else chains
    layout = _Atoms(*map(read_only, [by_kind, both_starts, partners, residues, bodies]))

    cells = plan_cells(atoms, references, models)
    width = len(every_residue) - 1 if per_residue else 1
    kept, totals = np.zeros((width, len(models))), np.zeros((width, len(cells.coordinates) * LANES))
    spheres = _residue_spheres(
        read_only(atoms, np.float32),
        np.flatnonzero(np.bincount(references)),
        np.searchsorted(residues, every_residue),
    )
    lists = room_for_lists(len(cells.coordinates))
    _add_up(cells, layout, spheres, lists, per_residue, kept, totals)
    with np.errstate(invalid="ignore"):
        shares = (kept / (len(THRESHOLDS) * totals[:, cells.pair_references])).astype(np.float32)
    return shares.T if per_residue else shares[0]


@njit
def _residue_spheres(atoms: Floats, references: Indexes, residue_starts: Indexes) -> Floats:
    spheres = np.empty((len(references), 4, len(residue_starts) - 1 + LANES), np.float32)
    for index, model in enumerate(references):
        enclose(atoms[model].T, residue_starts, spheres[index])
    return spheres


@njit
def _add_up(
    cells: Cells,
    atoms: _Atoms,
    spheres: Floats,
    lists: LocalDistances,
    per_residue: bool,
    kept: Doubles,
    totals: Doubles,
) -> None:
    """Add up what each pair keeps, once for every threshold, and each reference's local distances."""
    length, cell_count = atoms.starts.shape[1] - 1, len(cells.groups)
    swaps = np.zeros((length, cell_count), np.uint16)  # a bit for each lane
    sums = np.empty((cell_count, 2 * LANES), np.float32)  # of one residue: as named, and swapped
    room = np.empty(len(atoms.by_kind), np.intp)
    for step in range(len(_FOR_RESIDUES) if per_residue else len(_FOR_TOTAL)):
        row_kind, column_kind = _FOR_RESIDUES[step, 0], _FOR_RESIDUES[step, 1]
        for residue in range(length):
            rows = atoms.by_kind[atoms.starts[row_kind, residue] : atoms.starts[row_kind, residue + 1]]
            if not len(rows):
                continue
            first = residue + 1 if row_kind == column_kind and not per_residue else 0
            near = _near_atoms(atoms, column_kind, spheres, residue, first, room)
            place, width = residue if per_residue else 0, BLOCK_SIZE // len(rows)
            sums[:] = 0
            for start in range(0, len(near), width):
                columns = near[start : start + width]
                for group in range(len(cells.coordinates)):
                    size = _measure(cells.coordinates[group], rows, columns, cells.tables[group])
                    list_local(cells.tables[group], size, group, lists, totals[place])
                if column_kind == _EQUIVALENT:
                    _count_after_swaps(cells, lists, atoms, rows, columns, swaps, sums)
                else:
                    for swap in range(2 if row_kind == _EQUIVALENT else 1):
                        _count_in_tables(cells, lists, swap, sums)
            if step == 0:
                for cell in range(cell_count):
                    as_named, swapped = load(sums, cell, 0), load(sums, cell, LANES)
                    swaps[residue, cell] = less_bits(as_named, swapped)
                    store(sums, cell, 0, maximum(as_named, swapped))
            for pair, found in enumerate(cells.pair_places):
                kept[place, pair] += sums[
                    np.uintp(found) // np.uintp(LANES), np.uintp(found) % np.uintp(LANES)
                ]


@inlined
def _near_atoms(
    atoms: _Atoms, kind: int, spheres: Floats, residue: int, first: int, room: Indexes
) -> Indexes:
    """The atoms of one kind in the other residues from `first` on that may be near in any reference."""
    length = atoms.starts.shape[1] - 1
    is_near, found = np.zeros(length, np.bool_), np.empty(length, np.intp)
    for reference in range(len(spheres)):
        own = spheres[reference]
        for index in range(near_spheres(own, residue, own, first, length, RADIUS, found)):
            is_near[found[index]] = True
    count = 0
    for other in range(first, length):
        if is_near[other] and atoms.bodies[other] != atoms.bodies[residue]:
            for index in range(atoms.starts[kind, other], atoms.starts[kind, other + 1]):
                room[count] = atoms.by_kind[index]
                count += 1
    return room[:count]


@inlined
def _measure(coordinates: Floats, rows: Indexes, columns: Indexes, table: Floats) -> int:
    """Column by column, which puts an equivalent atom's distance next to its partner's."""
    size = 0
    for column in columns:
        there = position(coordinates, column)
        for row in rows:
            store(table, size, 0, distance(position(coordinates, row), there))
            size += 1
    return size


@inlined
def _count_in_tables(cells: Cells, lists: LocalDistances, swap: int, sums: Floats) -> None:
    for cell, group in enumerate(cells.groups):
        found = count_cell(cells.tables, group, lists, cells.references[cell], swap)
        store(sums, cell, swap * LANES, load(sums, cell, swap * LANES) + found)


@inlined
def _count_after_swaps(
    cells: Cells,
    lists: LocalDistances,
    atoms: _Atoms,
    rows: Indexes,
    columns: Indexes,
    swaps: NDArray[np.uint16],
    sums: Floats,
) -> None:
    """Either end may be swapped, in each lane its own way, so these few distances are measured again."""
    for cell, group in enumerate(cells.groups):
        reference, coordinates, counter = cells.references[cell], cells.coordinates[group], splat(0)
        for index in range(lists.counts[reference]):
            column, row = divmod(np.uint32(lists.places[reference, index]), np.uint32(len(rows)))
            here = _after_swap(coordinates, atoms, rows[row], swaps[atoms.residues[rows[row]], cell])
            there = _after_swap(
                coordinates, atoms, columns[column], swaps[atoms.residues[columns[column]], cell]
            )
            counter = count_kept(counter, distance(here, there) - lists.lengths[reference, index], ALL_LANES)
        store(sums, cell, 0, load(sums, cell, 0) + total_kept(counter))


@inlined
def _after_swap(coordinates: Floats, atoms: _Atoms, atom: int, swapped: int) -> Point:
    own, other = position(coordinates, atom), position(coordinates, atoms.partners[atom])
    return Point(
        if_bit(swapped, other.x, own.x), if_bit(swapped, other.y, own.y), if_bit(swapped, other.z, own.z)
    )
