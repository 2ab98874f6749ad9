"""The leaders as models arrived."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from metaserver.store.target_file import HistoryRow
from metaserver.web.views.charts import Chart, across, levels_around, series, y_ticks

MOST_LINES = 6
MOST_POINTS = 120
X_LABELS = 5


@dataclass(frozen=True)
class Leader:
    number: int
    model: str
    score: float


@dataclass(frozen=True)
class HistoryPoint:
    time: datetime
    method: str
    models: int
    leaders: list[Leader]


@dataclass(frozen=True)
class History:
    chart: Chart
    latest: HistoryPoint
    since: HistoryPoint  # when the present leader took over
    changes: int


def history_points(history: Sequence[HistoryRow], names: Mapping[int, str]) -> list[HistoryPoint]:
    """`names` is by model number."""
    return [
        HistoryPoint(
            row.time,
            row.method,
            row.models,
            [Leader(number, names.get(number, f"model {number}"), score) for number, score in row.leaders],
        )
        for row in history
    ]


def history_of(points: Sequence[HistoryPoint]) -> History | None:
    """Scores of different methods don't share an axis, so only the latest method's are drawn.

    None if all models came at once.
    """
    points = [point for point in points if point.method == points[-1].method]
    if len(points) < 2:
        return None
    takeovers = [
        point
        for index, point in enumerate(points)
        if index == 0 or point.leaders[0].number != points[index - 1].leaders[0].number
    ]
    notable = [*points[-1].leaders[:3], *(point.leaders[0] for point in reversed(takeovers))]
    names = dict(list({leader.number: leader.model for leader in notable}.items())[:MOST_LINES])
    chart = _chart([points[index] for index in _spread(len(points), MOST_POINTS)], names)
    return History(chart, points[-1], takeovers[-1], len(takeovers) - 1)


def _chart(points: Sequence[HistoryPoint], names: Mapping[int, str]) -> Chart:
    scores = [{leader.number: leader.score for leader in point.leaders} for point in points]
    levels = levels_around(score for each in scores for number, score in each.items() if number in names)
    lines = [
        series(name, colour, [each.get(number, math.nan) for each in scores], levels[0], levels[-1])
        for colour, (number, name) in enumerate(names.items(), 1)
    ]
    labels = [
        (across(index, len(points)), f"{points[index].models:,}") for index in _spread(len(points), X_LABELS)
    ]
    return Chart(lines, labels, y_ticks(levels))


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()
