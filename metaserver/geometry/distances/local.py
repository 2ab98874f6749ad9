"""What lDDT on atoms does with a block: list each reference's local distances, and count those kept.

A *local distance* is one under 15 Å in the reference.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined
from metaserver.geometry.distances.blocks import BLOCK_SIZE
from metaserver.geometry.distances.thresholds import ALL_LANES, RADIUS, count_kept, total_kept
from metaserver.geometry.simd import LANES, Vector, if_less, lane_value, load, splat

_LIST_SIZE = BLOCK_SIZE + 16  # not a power of two, or all models' lists would compete for the same cache sets


class LocalDistances(NamedTuple):
    """Each model's, in one block."""

    counts: Indexes  # (models,)
    places: NDArray[np.uint16]  # (models, _LIST_SIZE) in the block's table
    lengths: Floats  # (models, _LIST_SIZE)


def room_for_lists(groups: int) -> LocalDistances:
    shape = groups * LANES, _LIST_SIZE
    return LocalDistances(
        np.empty(shape[0], np.intp), np.empty(shape, np.uint16), np.empty(shape, np.float32)
    )


@inlined
def list_local(table: Floats, size: int, group: int, lists: LocalDistances, totals: Doubles) -> None:
    """Fill in the lists of one group's models, and add their counts to `totals`."""
    counts = splat(0)
    for place in range(size):
        counts = if_less(load(table, place, 0), RADIUS, counts + 1, counts)
    for lane in range(LANES):
        model, count = np.uintp(group * LANES + lane), np.uintp(0)
        for place in range(size if lane_value(counts, lane) else 0):
            # Always writing, and advancing only if it is local, spares a branch that nothing could predict.
            length = table[place, lane]
            lists.places[model, count], lists.lengths[model, count] = place, length
            count += np.uintp(length < RADIUS)
        lists.counts[model] = count
        totals[model] += count


@inlined
def count_cell(tables: Floats, group: int, lists: LocalDistances, reference: int, swap: int) -> Vector:
    """The reference's local distances that each model of a group keeps, once for every threshold.

    With `swap` 1, each is compared with the model's distance next to it in the table.
    """
    table, model, counter = tables[group], np.uintp(reference), splat(0)
    for index in range(lists.counts[model]):
        error = load(table, lists.places[model, index] ^ swap, 0) - lists.lengths[model, index]
        counter = count_kept(counter, error, ALL_LANES)
    return total_kept(counter)
