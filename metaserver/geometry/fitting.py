"""Least-squares superposition of LANES point sets at once, without a branch.

The best rotation is the top eigenvector of a symmetric 4 x 4 matrix, read as a quaternion (Horn 1987).
Its eigenvalue is the largest root of a quartic, which Newton's method finds (Theobald 2005).
"""

from typing import NamedTuple

from metaserver.geometry.arrays import Doubles, Floats
from metaserver.geometry.compiling import inlined
from metaserver.geometry.simd import Vector, absolute, if_less, lane_sums, lane_value, load, maximum, sqrt

_TINY = 1e-30  # keeps 0 / 0 away when there is nothing to fit
_ROOT_OF_3 = 3**0.5
_FEW_STEPS, _MANY_STEPS = 2, 12  # of Newton's method


class Point(NamedTuple):
    x: Vector
    y: Vector
    z: Vector


class Matrix(NamedTuple):
    """Three rows."""

    x: Point
    y: Point
    z: Point


class Quaternion(NamedTuple):
    w: Vector
    x: Vector
    y: Vector
    z: Vector


class Transform(NamedTuple):
    """Moves a point to `rotation @ point + translation`."""

    rotation: Matrix
    translation: Point


class Moments(NamedTuple):
    """Weighted sums over matched points: all that a fit needs to know of them."""

    weight: Vector
    mobile: Point
    fixed: Point
    products: Matrix  # `products.x.y` sums mobile.x * fixed.y


@inlined
def dot(a: Point, b: Point) -> Vector:
    return a.x * b.x + a.y * b.y + a.z * b.z


@inlined
def cross(a: Point, b: Point) -> Point:
    return Point(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@inlined
def plus(a: Point, b: Point) -> Point:
    return Point(a.x + b.x, a.y + b.y, a.z + b.z)


@inlined
def minus(a: Point, b: Point) -> Point:
    return Point(a.x - b.x, a.y - b.y, a.z - b.z)


@inlined
def scaled(point: Point, factor: Vector) -> Point:
    return Point(point.x * factor, point.y * factor, point.z * factor)


@inlined
def rotated(point: Point, rotation: Matrix) -> Point:
    return Point(dot(rotation.x, point), dot(rotation.y, point), dot(rotation.z, point))


@inlined
def transposed(matrix: Matrix) -> Matrix:
    x, y, z = matrix
    return Matrix(Point(x.x, y.x, z.x), Point(x.y, y.y, z.y), Point(x.z, y.z, z.z))


@inlined
def inner_product(a: Matrix, b: Matrix) -> Vector:
    return dot(a.x, b.x) + dot(a.y, b.y) + dot(a.z, b.z)


@inlined
def position(points: Floats | Doubles, row: int) -> Point:
    """One of (N, 3)."""
    return Point(points[row, 0], points[row, 1], points[row, 2])


@inlined
def load_points(table: Floats | Doubles, row: int, column: int) -> Point:
    """A vector of them, from three rows."""
    return Point(load(table, row, column), load(table, row + 1, column), load(table, row + 2, column))


@inlined
def load_matrices(table: Floats | Doubles, row: int, column: int) -> Matrix:
    x, y = load_points(table, row, column), load_points(table, row + 3, column)
    return Matrix(x, y, load_points(table, row + 6, column))


@inlined
def no_moments(zero: Vector) -> Moments:
    origin = Point(zero, zero, zero)
    return Moments(zero, origin, origin, Matrix(origin, origin, origin))


@inlined
def add_points(moments: Moments, weight: Vector, mobile: Point, fixed: Point) -> Moments:
    """Their weight is 1, or else it is 0 and so are they."""
    x, y, z = moments.products
    products = Matrix(
        plus(x, scaled(fixed, mobile.x)), plus(y, scaled(fixed, mobile.y)), plus(z, scaled(fixed, mobile.z))
    )
    return Moments(
        moments.weight + weight, plus(moments.mobile, mobile), plus(moments.fixed, fixed), products
    )


@inlined
def store_totals(moments: Moments, totals: Floats | Doubles) -> None:
    """Add up the lanes into 16 numbers: the weight, the mobile and the fixed points, and the products."""
    weight, mobile, fixed, (x, y, z) = moments
    fours = (
        lane_sums((weight, mobile.x, mobile.y, mobile.z)),
        lane_sums((fixed.x, fixed.y, fixed.z, x.x)),
        lane_sums((x.y, x.z, y.x, y.y)),
        lane_sums((y.z, z.x, z.y, z.z)),
    )
    for index in range(16):
        totals[index] = lane_value(fours[index // 4], index % 4)


@inlined
def fit(moments: Moments) -> Transform:
    """The transform that brings the mobile points closest to the fixed ones. It never mirrors.

    For sets that are alike it is exact to float32. For unlike ones it is a true transform but a rougher fit,
    so it serves a search, not an RMSD.
    """
    return _fit(moments, _FEW_STEPS)


@inlined
def fit_exactly(moments: Moments) -> Transform:
    """The same from float64 moments, and good enough for an RMSD."""
    return _fit(moments, _MANY_STEPS)


@inlined
def _fit(moments: Moments, steps: int) -> Transform:
    share = 1 / (moments.weight + _TINY)
    mobile_centre, fixed_centre = scaled(moments.mobile, share), scaled(moments.fixed, share)
    covariance = Matrix(
        minus(scaled(moments.products.x, share), scaled(fixed_centre, mobile_centre.x)),
        minus(scaled(moments.products.y, share), scaled(fixed_centre, mobile_centre.y)),
        minus(scaled(moments.products.z, share), scaled(fixed_centre, mobile_centre.z)),
    )
    rotation = _rotation_matrix(_best_quaternion(_normalised(covariance), steps))
    return Transform(rotation, minus(fixed_centre, rotated(mobile_centre, rotation)))


@inlined
def _normalised(matrix: Matrix) -> Matrix:
    """The matrix at norm 1, where float32 neither overflows nor vanishes."""
    factor = 1 / sqrt(inner_product(matrix, matrix) + _TINY)
    return Matrix(scaled(matrix.x, factor), scaled(matrix.y, factor), scaled(matrix.z, factor))


@inlined
def _largest_root(covariance: Matrix, steps: int) -> Vector:
    """Of (r² - 1)² = 4 |cofactors|² + 8 r determinant, the quartic of a covariance of norm 1."""
    cofactors = _cofactors(covariance)
    breadth = inner_product(cofactors, cofactors)  # 0 for points on a line
    # The usual triple product is mostly rounding error for points near a line. This form is not.
    determinant = inner_product(_cofactors(cofactors), covariance)
    # No root exceeds √3. Putting that on the right gives a start just above the largest.
    root = sqrt(1 + 2 * sqrt(breadth + 2 * _ROOT_OF_3 * maximum(determinant, 0)))
    for _ in range(steps):
        excess = root * root - 1
        value = excess * excess - 4 * breadth - 8 * determinant * root
        slope = 4 * root * excess - 8 * determinant
        root -= if_less(1e-4, slope, value / slope, 0)  # flat means at a double root already
    return root


@inlined
def _cofactors(matrix: Matrix) -> Matrix:
    x, y, z = matrix
    return Matrix(cross(y, z), cross(z, x), cross(x, y))


@inlined
def _best_quaternion(covariance: Matrix, steps: int) -> Quaternion:
    """Not of unit length."""
    # Points on a line make the root double and the adjugate zero: stay a hair above.
    root = _largest_root(covariance, steps) + 1e-6
    estimate = _longest_column(_adjugate(_horn_matrix(covariance, -root)))
    # One step of power iteration. On a line, it removes all that rounding has added.
    w, x, y, z = _horn_matrix(covariance, root)
    return Quaternion(_dot4(w, estimate), _dot4(x, estimate), _dot4(y, estimate), _dot4(z, estimate))


Symmetric4 = tuple[Quaternion, Quaternion, Quaternion, Quaternion]


@inlined
def _horn_matrix(covariance: Matrix, diagonal_shift: Vector) -> Symmetric4:
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = covariance
    return (
        Quaternion(xx + yy + zz + diagonal_shift, yz - zy, zx - xz, xy - yx),
        Quaternion(yz - zy, xx - yy - zz + diagonal_shift, xy + yx, zx + xz),
        Quaternion(zx - xz, xy + yx, yy - xx - zz + diagonal_shift, yz + zy),
        Quaternion(xy - yx, zx + xz, yz + zy, zz - xx - yy + diagonal_shift),
    )


@inlined
def _adjugate(matrix: Symmetric4) -> Symmetric4:
    """Where the matrix is singular, each column of this is a multiple of the vector that it sends to 0."""
    w, x, y, z = matrix
    return _cross4(x, y, z), _cross4(w, z, y), _cross4(z, w, x), _cross4(y, x, w)


@inlined
def _cross4(a: Quaternion, b: Quaternion, c: Quaternion) -> Quaternion:
    """The cross product in four dimensions: perpendicular to all three."""
    wx, wy, wz = b.w * c.x - b.x * c.w, b.w * c.y - b.y * c.w, b.w * c.z - b.z * c.w
    xy, xz, yz = b.x * c.y - b.y * c.x, b.x * c.z - b.z * c.x, b.y * c.z - b.z * c.y
    return Quaternion(
        a.x * yz - a.y * xz + a.z * xy,
        a.y * wz - a.w * yz - a.z * wy,
        a.w * xz - a.x * wz + a.z * wx,
        a.x * wy - a.w * xy - a.y * wx,
    )


@inlined
def _longest_column(adjugate: Symmetric4) -> Quaternion:
    """The column least spoilt by rounding. It is the one with the largest diagonal element."""
    w, x, y, z = adjugate
    first, first_size = _larger(w, absolute(w.w), x, absolute(x.x))
    second, second_size = _larger(y, absolute(y.y), z, absolute(z.z))
    return _larger(first, first_size, second, second_size)[0]


@inlined
def _larger(a: Quaternion, a_size: Vector, b: Quaternion, b_size: Vector) -> tuple[Quaternion, Vector]:
    chosen = Quaternion(
        if_less(a_size, b_size, b.w, a.w),
        if_less(a_size, b_size, b.x, a.x),
        if_less(a_size, b_size, b.y, a.y),
        if_less(a_size, b_size, b.z, a.z),
    )
    return chosen, maximum(a_size, b_size)


@inlined
def _dot4(a: Quaternion, b: Quaternion) -> Vector:
    return a.w * b.w + a.x * b.x + a.y * b.y + a.z * b.z


@inlined
def _rotation_matrix(quaternion: Quaternion) -> Matrix:
    """A proper rotation whatever the quaternion's length. Zero gives the identity."""
    w, x, y, z = quaternion
    scale = 2 / (_dot4(quaternion, quaternion) + _TINY)
    return Matrix(
        Point(1 - scale * (y * y + z * z), scale * (x * y - w * z), scale * (x * z + w * y)),
        Point(scale * (x * y + w * z), 1 - scale * (x * x + z * z), scale * (y * z - w * x)),
        Point(scale * (x * z - w * y), scale * (y * z + w * x), 1 - scale * (x * x + y * y)),
    )
