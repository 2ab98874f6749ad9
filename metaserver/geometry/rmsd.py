"""RMSD over shared residues after the best superposition, by the quaternion polynomial (Theobald 2005).

An RMSD is the small difference of two large sums, and float32 puts one near zero off by 0.02 Å. Pools of
near-copies are common, so every pair is done in float64. The compiler vectorises the sums over residues.
"""

import numpy as np

from metaserver.geometry.arrays import Doubles, Floats, Indexes
from metaserver.geometry.compiling import inlined, njit
from metaserver.geometry.fitting import Matrix, Point, cross, dot, inner_product, minus, scaled

# A model's rows: x, y, z and whether it has the residue. All four are 0 in a gap and in the padding.
_PRESENT = 3
_WHOLE_VECTORS = 8  # rows are padded to a multiple of this, which spares the sums a scalar tail

# Quartics are solved a chunk at a time, always a whole one, so every pair meets the same vector code.
_CHUNK = 32
_COUNT, _SPREAD, _SIZE, _BREADTH, _DETERMINANT, _ROOT = range(6)  # the rows of a chunk's terms
_MAX_STEPS = 60  # a repeated root, as for points on a line, takes about 30; others about 4
_ROUNDING = 1e-14

Sums = tuple[float, float, float, float, float]


def rmsd(ca: Floats, first: Indexes, second: Indexes) -> Floats:
    """(P,) in Å for pairs in an (M, L, 3) stack; NaN where two models share no residue."""
    model_count, length, _ = ca.shape
    values = np.empty(len(first), np.float32)
    _compare(
        np.ascontiguousarray(ca, np.float32),
        np.ascontiguousarray(first, np.intp),
        np.ascontiguousarray(second, np.intp),
        np.zeros((model_count, 4, length + -length % _WHOLE_VECTORS), np.float32),
        np.empty((model_count, 5)),
        np.zeros((6, _CHUNK)),
        values,
    )
    return values


@njit
def _compare(
    ca: Floats, first: Indexes, second: Indexes, models: Floats, own: Doubles, terms: Doubles, values: Floats
) -> None:
    # Against a complete model, a model's sums are its own: those are taken once.
    for model in range(len(ca)):
        _lay_out(ca, model, models)
        for column, value in enumerate(_masked_sums(models, model, model)):
            own[model, column] = value
    for start in range(0, len(first), _CHUNK):
        size = min(_CHUNK, len(first) - start)
        for place in range(size):
            a, b = np.uintp(first[start + place]), np.uintp(second[start + place])
            sums_a = _own_sums(own, a) if own[b, 0] == ca.shape[1] else _masked_sums(models, a, b)
            sums_b = _own_sums(own, b) if own[a, 0] == ca.shape[1] else _masked_sums(models, b, a)
            _set_quartic(terms, place, _products(models, a, b), sums_a, sums_b)
        _solve(terms)
        for place in range(size):
            squares = terms[_SPREAD, place] - 2 * terms[_ROOT, place]
            values[start + place] = np.sqrt(squares / terms[_COUNT, place])


@inlined
def _lay_out(ca: Floats, model: int, models: Floats) -> None:
    for residue in range(ca.shape[1]):
        if not np.isnan(ca[model, residue, 0]):
            models[model, _PRESENT, residue] = 1
            for axis in range(3):
                models[model, axis, residue] = ca[model, residue, axis]


@inlined
def _point(models: Floats, model: int, residue: int) -> Point:
    x, y, z = models[model, 0, residue], models[model, 1, residue], models[model, 2, residue]
    return Point(np.float64(x), np.float64(y), np.float64(z))


@inlined
def _masked_sums(models: Floats, model: int, other: int) -> Sums:
    """Sums of 1, x, y, z and x² + y² + z² over the residues of `model` that `other` has too."""
    count = x = y = z = squares = 0.0
    for residue in range(models.shape[2]):
        weight = np.float64(models[other, _PRESENT, residue])
        point = scaled(_point(models, model, residue), weight)
        count += models[model, _PRESENT, residue] * weight
        x, y, z, squares = x + point.x, y + point.y, z + point.z, squares + dot(point, point)
    return count, x, y, z, squares


@inlined
def _own_sums(own: Doubles, model: int) -> Sums:
    return own[model, 0], own[model, 1], own[model, 2], own[model, 3], own[model, 4]


@inlined
def _products(models: Floats, a: int, b: int) -> Matrix:
    """Sums of each coordinate of `a` times each of `b`. A gap in either adds nothing, being 0."""
    xx = xy = xz = yx = yy = yz = zx = zy = zz = 0.0
    for residue in range(models.shape[2]):
        x, y, z = _point(models, a, residue)
        other = _point(models, b, residue)
        xx, xy, xz = xx + x * other.x, xy + x * other.y, xz + x * other.z
        yx, yy, yz = yx + y * other.x, yy + y * other.y, yz + y * other.z
        zx, zy, zz = zx + z * other.x, zy + z * other.y, zz + z * other.z
    return Matrix(Point(xx, xy, xz), Point(yx, yy, yz), Point(zx, zy, zz))


@inlined
def _set_quartic(terms: Doubles, place: int, products: Matrix, sums_a: Sums, sums_b: Sums) -> None:
    """Note a pair's terms. The spread is both models' summed squares about their centres."""
    count = sums_a[0]
    total_a, total_b = Point(*sums_a[1:4]), Point(*sums_b[1:4])
    centre_a, centre_b = scaled(total_a, 1 / count), scaled(total_b, 1 / count)
    x = minus(products.x, scaled(total_b, centre_a.x))
    y = minus(products.y, scaled(total_b, centre_a.y))
    z = minus(products.z, scaled(total_b, centre_a.z))
    covariance, cofactors = Matrix(x, y, z), Matrix(cross(y, z), cross(z, x), cross(x, y))
    terms[_COUNT, place] = count
    terms[_SPREAD, place] = sums_a[4] + sums_b[4] - dot(centre_a, total_a) - dot(centre_b, total_b)
    terms[_SIZE, place] = inner_product(covariance, covariance)
    terms[_BREADTH, place] = inner_product(cofactors, cofactors)
    terms[_DETERMINANT, place] = dot(x, cofactors.x)


@inlined
def _solve(terms: Doubles) -> None:
    """Find each largest root of (r² - size)² = 4 breadth + 8 r determinant.

    It is the greatest sum of `b . (rotation @ a)`, so at most half the spread. Unlike the search's fit,
    which takes a few steps in float32, Newton's method here descends until only rounding is left.
    """
    for place in range(_CHUNK):
        bound = np.sqrt(terms[_SIZE, place] + 2 * np.sqrt(3 * terms[_BREADTH, place]))
        terms[_ROOT, place] = min(bound, terms[_SPREAD, place] / 2)
    for _ in range(_MAX_STEPS):
        moved = 0
        for place in range(_CHUNK):
            root, size, determinant = terms[_ROOT, place], terms[_SIZE, place], terms[_DETERMINANT, place]
            excess = root * root - size
            value = excess * excess - 4 * terms[_BREADTH, place] - 8 * determinant * root
            slope = 4 * root * excess - 8 * determinant
            moves = (value > _ROUNDING * size * size) & (slope > 0)
            terms[_ROOT, place] = root - value / slope if moves else root
            moved += moves
        if not moved:
            break
