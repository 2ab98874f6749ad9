"""The linear assignment problem. SciPy solves it too, but cannot be called from a kernel."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metaserver.geometry.arrays import Doubles, Indexes
from metaserver.geometry.compiling import njit_in_place


class Assignment(NamedTuple):
    costs: Doubles  # (N, N), all finite
    column_of: Indexes  # (N,) the solution, and then room to find it
    row_of: Indexes
    reached_from: Indexes
    prices: Doubles
    distances: Doubles
    settled: NDArray[np.bool_]


def new_assignment(costs: Doubles) -> Assignment:
    size = len(costs)
    column_of, row_of, reached_from = np.zeros((3, size), np.intp)
    prices, distances = np.zeros((2, size))
    return Assignment(costs, column_of, row_of, reached_from, prices, distances, np.zeros(size, bool))


@njit_in_place
def solve(assignment: Assignment) -> float:
    """Fill in each row's column by shortest augmenting paths, O(n³) at worst, and return the total cost."""
    costs, column_of, row_of, reached_from, prices, distances, settled = assignment
    size = len(costs)
    for index in range(size):
        column_of[index], row_of[index], prices[index] = -1, -1, 0
    for new_row in range(size):
        for column in range(size):
            distances[column], settled[column] = np.inf, False
        row, offset, nearest = new_row, 0.0, 0
        while row >= 0:  # Dijkstra's search, until it reaches a free column
            nearest = -1
            for column in range(size):
                if not settled[column]:
                    distance = offset + costs[row, column] - prices[column]
                    if distance < distances[column]:
                        distances[column], reached_from[column] = distance, row
                    if nearest < 0 or distances[column] < distances[nearest]:
                        nearest = column
            settled[nearest], row = True, row_of[nearest]
            offset = distances[nearest] - costs[row, nearest] + prices[nearest]
        for column in range(size):
            if settled[column]:
                prices[column] += distances[column] - distances[nearest]
        while nearest >= 0:  # each row on the path moves on by one column
            row = reached_from[nearest]
            row_of[nearest] = row
            column_of[row], nearest = nearest, column_of[row]
    total = 0.0
    for row in range(size):
        total += costs[row, column_of[row]]
    return total
