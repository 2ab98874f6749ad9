"""The superposition search. Each SIMD lane holds one candidate motion."""

from typing import NamedTuple

import numpy as np

from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.fitting import Matrix, Motion, Point, fit, inner_product
from metaserver.geometry.lanes import *
from metaserver.geometry.superposition.residues import *


class Scratch(NamedTuple):
    residues: Table
    beads: Table
    weights: Table
    seeds: Table
    ratings: Table
    motions: Table
    scores: Table


@inlined
def aligned(rows, columns):
    spare = np.empty(rows * columns + 16, np.float32)
    skip = (-np.intp(spare.ctypes.data) // 4) % 16
    return spare[skip : skip + rows * columns].reshape(rows, columns)


@inlined
def _load_point(t, row, column):
    return Point(load(t, row, column), load(t, row + 1, column), load(t, row + 2, column))


@inlined
def load_motion(t, c):
    return Motion(
        Matrix(_load_point(t, 0, c), _load_point(t, 3, c), _load_point(t, 6, c)), _load_point(t, 9, c)
    )


@inlined
def _store_point(t, row, column, p):
    store(t, row, column, p.x)
    store(t, row + 1, column, p.y)
    store(t, row + 2, column, p.z)


@inlined
def store_motion(t, c, m):
    _store_point(t, 0, c, m.rotation.x)
    _store_point(t, 3, c, m.rotation.y)
    _store_point(t, 6, c, m.rotation.z)
    _store_point(t, 9, c, m.translation)


@inlined
def best_column(t, row):
    best, where = splat(-np.inf), splat(0)
    for column in range(0, t.shape[1], LANES):
        value = load(t, row, column)
        where = if_less(best, value, lane_numbers() + column, where)
        best = maximum(value, best)
    return np.uintp(largest_lane(if_less(best, largest_lane(best), 0, where)))


@inlined
def grow_seeds(beads, windows, radii, scales, s):
    n = len(beads)
    weights = s.weights
    for column in range(0, windows.shape[1], LANES):
        half = maximum(load(windows, 0, column) * n, 1.01) * 0.5
        centre = half + load(windows, 1, column) * (n - 2 * half) - 0.5
        for bead in range(n):
            store(weights, bead, 0, if_less(absolute(centre - bead), half, 1, 0))
        store_motion(s.seeds, column, fit(weighted_moments(beads, weights)))
    for step in range(len(radii)):
        for column in range(0, windows.shape[1], LANES):
            motion = load_motion(s.seeds, column)
            reach = load(radii, step, column)
            for bead in range(n):
                soft = rough_reciprocal(squared_distance(beads, bead, motion) + reach)
                store(weights, bead, 0, soft * soft)
            store_motion(s.seeds, column, fit(weighted_moments(beads, weights)))
    for column in range(0, windows.shape[1], LANES):
        motion = load_motion(s.seeds, column)
        a = b = c = splat(0)
        sa, sb, sc = scales[0], scales[1], scales[2]
        for bead in range(n):
            d = squared_distance(beads, bead, motion)
            a += rough_reciprocal(d + sa)
            b += rough_reciprocal(d + sb)
            c += rough_reciprocal(d + sc)
        store(s.ratings, 0, column, a)
        store(s.ratings, 1, column, b)
        store(s.ratings, 2, column, c)


@inlined
def shortlist(picks, scales, s):
    for lane in range(len(picks)):
        rating = picks[lane]
        seed = best_column(s.ratings, rating)
        for row in range(12):
            s.motions[row, lane] = s.seeds[row, seed]
        t = s.seeds
        chosen = Matrix(
            Point(t[0, seed], t[1, seed], t[2, seed]),
            Point(t[3, seed], t[4, seed], t[5, seed]),
            Point(t[6, seed], t[7, seed], t[8, seed]),
        )
        for column in range(0, t.shape[1], LANES):
            like = inner_product(load_motion(t, column).rotation, chosen)
            r = load(s.ratings, rating, column)
            store(s.ratings, rating, column, if_less(scales[3], like, r * scales[4], r))
        s.ratings[rating, seed] = 0


@inlined
def count_within(c, d):
    return (
        if_less(d, 0.25, c[0] + 1, c[0]),
        if_less(d, 1, c[1] + 1, c[1]),
        if_less(d, 4, c[2] + 1, c[2]),
        if_less(d, 12.25, c[3] + 1, c[3]),
        if_less(d, 16, c[4] + 1, c[4]),
        if_less(d, 64, c[5] + 1, c[5]),
    )


@inlined
def refine(residues, reaches, hard, edges, d02, s):
    width = reaches.shape[1]
    z = splat(0)
    weights = s.weights
    for step in range(len(reaches)):
        for lane in range(0, width, LANES):
            column = step * width + lane
            motion = load_motion(s.motions, column)
            reach = load(reaches, step, lane)
            reach = if_less(reach, 0, -reach * d02, reach)
            slope = load(hard, step, lane) / (reach * reach * reach)
            base = slope * reach * load(edges, step, lane)
            counts = (z, z, z, z, z, z)
            for row in range(len(residues)):
                d = squared_distance(residues, row, motion)
                counts = count_within(counts, d)
                soft = rough_reciprocal(d + reach)
                store(weights, row, 0, soft * soft + if_less(d, reach, d * slope + base, 0))
            for goal in range(6):
                store(s.scores, goal, column, counts[goal])
            for goal in range(6, 9):
                store(s.scores, goal, column, z)
            store_motion(s.motions, column + width, fit(weighted_moments(residues, weights)))
    for lane in range(0, width, LANES):
        column = len(reaches) * width + lane
        motion = load_motion(s.motions, column)
        counts = (z, z, z, z, z, z)
        tm = ms = ss = z
        for row in range(len(residues)):
            d = squared_distance(residues, row, motion)
            counts = count_within(counts, d)
            tm += d02 / (d + d02)
            ms += if_less(d, 12.25, 12.25 / (d + 12.25), 0)
            ss += 5 / (d + 5)
        for goal, value in enumerate(counts + (tm, ms, ss)):
            store(s.scores, goal, column, value)


@njit
def search_pairs(ca, pairs, d0, windows, radii, scales, picks, reaches, hard, edges, sums, motions):
    length = ca.shape[1]
    candidates = (len(reaches) + 1) * reaches.shape[1]
    s = Scratch(
        aligned(length, 16),
        aligned(length, 16),
        aligned(length, LANES),
        aligned(12, windows.shape[1]),
        aligned(3, windows.shape[1]),
        aligned(12, candidates),
        aligned(9, candidates),
    )
    centres = np.zeros((len(ca), 3), np.float32)
    for m in range(len(ca)):
        n = 0
        for i in range(length):
            if not np.isnan(ca[m, i, 0]):
                n += 1
                for k in range(3):
                    centres[m, k] += (ca[m, i, k] - centres[m, k]) / n
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        residues = match_residues(ca[first], ca[second], centres[first], centres[second], s.residues)
        if len(residues) == 0:
            continue
        beads = merge_into_beads(
            residues, int(min(max(len(residues) / scales[5], scales[6]), scales[7])), s.beads
        )
        grow_seeds(beads, windows, radii, scales, s)
        shortlist(picks, scales, s)
        refine(residues, reaches, hard, edges, d0[pair] * d0[pair], s)
        for goal in range(9):
            column = best_column(s.scores, goal)
            sums[pair, goal] = s.scores[goal, column]
            if len(motions):
                for row in range(12):
                    motions[pair, goal, row // 3, row % 3] = s.motions[row, column]
                for k in range(3):
                    motions[pair, goal, 3, k] += centres[second, k]
                    for j in range(3):
                        motions[pair, goal, 3, k] -= motions[pair, goal, k, j] * centres[first, j]
