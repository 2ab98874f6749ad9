"""The evaluation's scatter plots, as SVG paths for the templates to draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from metaserver.evaluation.estimate_checks import ProbabilityCheck
from metaserver.evaluation.rankers import TargetSummary
from metaserver.evaluation.regression import Points, textbook_half_widths
from metaserver.scoring.calibration.profile import Regression
from metaserver.web.views.charts import levels_around

WIDTH, HEIGHT = 480, 270  # of the area between the axes
CURVE_POINTS = 12
FEW_DOTS = 100  # are drawn larger


@dataclass(frozen=True)
class Axis:
    label: str
    levels: Sequence[float]

    @classmethod
    def around(cls, label: str, values: ArrayLike) -> Axis:
        return cls(label, levels_around([np.min(values), np.max(values)]))

    def share(self, values: ArrayLike) -> np.ndarray:
        return (np.asarray(values) - self.levels[0]) / (self.levels[-1] - self.levels[0])


@dataclass
class Plot:
    x: Axis
    y: Axis
    paths: list[tuple[str, str]] = field(default_factory=list)  # CSS classes and outline, back to front
    legend: list[tuple[str, str]] = field(default_factory=list)  # CSS classes and label
    width: int = WIDTH
    height: int = HEIGHT

    def add_dots(self, classes: str, xs: ArrayLike, ys: ArrayLike) -> None:
        """Dots on one spot are drawn once, which bounds the size of the page."""
        spots = sorted(set(self._spots(xs, ys)))
        size = "large" if len(spots) <= FEW_DOTS else ""
        self.paths.append((f"dots {classes} {size}", "".join(f"M{spot}h0" for spot in spots)))

    def add_curve(self, classes: str, xs: ArrayLike, ys: ArrayLike) -> None:
        self.paths.append((classes, "M" + "L".join(self._spots(xs, ys))))

    def _spots(self, xs: ArrayLike, ys: ArrayLike) -> list[str]:
        across, down = self.x.share(xs) * self.width, (1 - self.y.share(ys)) * self.height
        return [f"{x:.0f} {y:.0f}" for x, y in zip(across, down, strict=True)]


def score_plot(points: Points, method: str, truth: str) -> Plot | None:
    if not len(points.scores):
        return None
    plot = Plot(Axis.around(f"{method} score", points.scores), Axis.around(f"true {truth}", points.truth))
    plot.add_dots("series-1", points.scores, points.truth)
    return plot


def difficulty_plot(targets: Sequence[TargetSummary], methods: Sequence[str]) -> Plot | None:
    """Each target's Pearson by its mean pair GDT_TS, with the first method in front."""
    spots = {
        method: [
            (each.mean_pair_gdt_ts, marks.pearson)
            for each in targets
            if each.mean_pair_gdt_ts is not None
            and (marks := each.methods.get(method))
            and marks.pearson is not None
        ]
        for method in methods
    }
    heights = [height for some in spots.values() for _, height in some]
    if not heights:
        return None
    plot = Plot(
        Axis.around("mean pair GDT_TS, from hard to easy", [0, 1]), Axis.around("Pearson", [1, *heights])
    )
    plot.legend = [(f"series-{number}", method) for number, method in enumerate(methods, 1)]
    for classes, method in reversed(plot.legend):
        plot.add_dots(classes, *np.reshape(np.array(spots[method], float), (-1, 2)).T)
    return plot


def reliability_plot(check: ProbabilityCheck) -> Plot:
    plot = Plot(Axis.around("probability given", [0, 1]), Axis.around("share that are right", [0, 1]))
    spots = np.array([(each.probability, each.right) for each in check.reliability]).T
    plot.add_curve("curve series-6", [0, 1], [0, 1])
    plot.add_curve("curve series-1", *spots)
    plot.add_dots("series-1", *spots)
    return plot


def line_plot(points: Points, line: Regression) -> Plot:
    """The 3D-Jury paper's figures: the models in a line's range, and its prediction intervals."""
    points = points.within(line.scores)
    xs = np.linspace(points.scores.min(), points.scores.max(), CURVE_POINTS)
    centre = np.array([line.at(x) for x in xs])
    plot = Plot(Axis.around("Jscore", xs), Axis.around("correct residues", [0, points.truth.max()]))
    for reach in textbook_half_widths(line, xs):
        plot.add_curve("band series-2", [*xs, *xs[::-1]], [*(centre + reach), *(centre - reach)[::-1]])
    plot.add_dots("series-1", points.scores, points.truth)
    plot.add_curve("curve series-2", xs, centre)
    plot.legend = [
        ("series-1", "models"),
        ("series-2", f"{line.name}, with 90, 95 and 99% prediction intervals"),
    ]
    return plot
