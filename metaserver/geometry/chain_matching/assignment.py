"""The linear assignment problem. SciPy solves it too, but cannot be called from a kernel."""

import numpy as np

from metaserver.geometry.arrays import Doubles, Indexes
from metaserver.geometry.compiling import njit


@njit
def cheapest_assignment(costs: Doubles) -> Indexes:
    """Each row's column in a square matrix of finite costs, by shortest augmenting paths: O(n³) at worst."""
    size = len(costs)
    column_of, row_of = np.full(size, -1), np.full(size, -1)
    prices, distances = np.zeros(size), np.empty(size)
    reached_from, settled = np.empty(size, np.intp), np.empty(size, np.bool_)
    for new_row in range(size):
        distances[:], settled[:] = np.inf, False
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
    return column_of
