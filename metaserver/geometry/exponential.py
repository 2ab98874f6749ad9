"""A vector exponential, for weights that fall off with distance."""

from metaserver.geometry.compiling import inlined
from metaserver.geometry.simd import Vector


@inlined
def exp_minus(x: Vector) -> Vector:
    """exp(-x) within 4e-6 for x from 0 to 16: the Taylor series of exp(-x / 16), squared four times."""
    value = 1 + x * (-1 / 16 + x * (1 / (2 * 16**2) + x * (-1 / (6 * 16**3) + x * (1 / (24 * 16**4)))))
    for _ in range(4):
        value *= value
    return value
