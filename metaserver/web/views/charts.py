"""Line charts as SVG paths in a 100 by 100 box, which the page stretches to fit."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from metaserver.structures.target import Target

TICK_GAP = 8  # the least percent of an axis between two labels

Ticks = Sequence[tuple[float, str]]  # percent along the axis, and label


@dataclass(frozen=True)
class Series:
    label: str
    colour: int
    line: str
    dots: str  # the points that no line reaches


@dataclass(frozen=True)
class Chart:
    series: Sequence[Series]
    x_ticks: Ticks
    y_ticks: Ticks
    boundaries: Sequence[float] = ()


def across(index: float, count: int) -> float:
    """The middle of one of `count` equal slots."""
    return round(100 * (index + 0.5) / count, 2)


def residue_ticks(target: Target) -> Ticks:
    """Round residue numbers, as each chain counts them."""
    longest = max(len(chain.sequence) for chain in target.chains)
    step = max(1, min(round_step(target.length, 9), round_step(longest, 4)))
    ticks: list[tuple[float, str]] = []
    for row, (number, code) in enumerate(target.residue_numbers):
        place = across(row, target.length)
        if not (number % step or code) and (not ticks or place - ticks[-1][0] >= TICK_GAP):
            ticks.append((place, str(number)))
    return ticks


def series(
    label: str, colour: int, values: Sequence[float], low: float, high: float, starts: Container[int] = ()
) -> Series:
    """The line breaks at NaN, and before each of `starts`."""
    known = [False, *(not math.isnan(value) for value in values), False]
    line, dots = [], []
    for index, value in enumerate(values):
        before, here, after = known[index : index + 3]
        before, after = before and index not in starts, after and index + 1 not in starts
        if here:
            point = f"{across(index, len(values)):g} {_height(value, low, high):g}"
            line.append(f"{'L' if before else 'M'}{point}")
            dots += [] if before or after else [f"M{point}h0"]
    return Series(label, colour, "".join(line), "".join(dots))


def round_step(span: float, most_steps: int) -> float:
    """The smallest of 1, 2, 5, 10, 20 ... that crosses the span in so many steps."""
    least = span / most_steps
    power = 10 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def levels_around(values: Iterable[float]) -> list[float]:
    """Round values for the y axis, from below the lowest to above the highest."""
    low, *_, high = sorted([*values] * 2)
    step = round_step(max(high - low, 0.02), 4)
    first = math.floor(low / step)
    return [round(level * step, 6) for level in range(first, max(math.ceil(high / step), first + 1) + 1)]


def y_ticks(levels: Sequence[float]) -> Ticks:
    return [(_height(level, levels[0], levels[-1]), f"{level:g}") for level in levels]


def _height(value: float, low: float, high: float) -> float:
    return round(100 * (high - value) / (high - low), 1)
