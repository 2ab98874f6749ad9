"""Linear models from score to truth, with prediction intervals that hold on molecules not yet seen.

The textbook interval takes models for independent, but those of one target err together. So each
interval is widened until it covers its share of molecules that were left out of the fit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import Outcome
from metaserver.evaluation.statistics import pearson
from metaserver.scoring.molecules import group_molecules
from metaserver.scoring.profile import LEVELS, Band, Line

FEWEST_MOLECULES = 4  # to leave one out for the test, and another for the widening


@dataclass(frozen=True)
class Points:
    """One for each model."""

    scores: Values
    truth: Values
    molecules: NDArray[np.intp]
    servers: NDArray[np.intp]  # in its pool

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], method: str, measure: str) -> Points:
        usable = [each for each in outcomes if method in each.scores and measure in each.truth]
        sizes = [len(each.models) for each in usable]
        points = cls(
            np.concatenate([[], *(each.scores[method] for each in usable)]),
            np.concatenate([[], *(each.truth[measure] for each in usable)]),
            np.repeat(group_molecules([each.molecule for each in usable]), sizes).astype(np.intp),
            np.repeat([len(set(each.servers)) for each in usable], sizes).astype(np.intp),
        )
        return points.where(~np.isnan(points.scores + points.truth))

    def where(self, kept: NDArray[np.bool_]) -> Points:
        return Points(self.scores[kept], self.truth[kept], self.molecules[kept], self.servers[kept])

    def leaving_each_out(self) -> list[tuple[Points, Points]]:
        """For each molecule, the others' points and its own."""
        owns = (self.molecules == molecule for molecule in np.unique(self.molecules))
        return [(self.where(~own), self.where(own)) for own in owns]


@dataclass(frozen=True)
class _Fit:
    intercept: float
    slope: float
    residual_error: float
    models: int
    mean_score: float
    score_spread: float

    @classmethod
    def to(cls, points: Points) -> _Fit | None:
        scores, truth, count = points.scores, points.truth, len(points.scores)
        if count < 3 or np.ptp(scores) == 0:
            return None
        deviations = scores - scores.mean()
        spread = np.square(deviations).sum()
        slope = (deviations * truth).sum() / spread
        intercept = truth.mean() - slope * scores.mean()
        error = np.sqrt(np.square(truth - intercept - slope * scores).sum() / (count - 2))
        return cls(intercept, slope, max(error, 1e-9), count, scores.mean(), spread)

    def quantile(self, level: int) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.models - 2, (100 + level) / 200))

    def misses(self, points: Points) -> Values:
        """(levels, points) each point's distance from the line, in textbook half-widths."""
        leverage = 1 / self.models + np.square(points.scores - self.mean_score) / self.score_spread
        errors = np.abs(points.truth - self.intercept - self.slope * points.scores)
        quantiles = np.array([[self.quantile(level)] for level in LEVELS])
        return errors / (quantiles * self.residual_error * np.sqrt(1 + leverage))


def fit_line(name: str, points: Points, scores: tuple[float, float], *, tested: bool = True) -> Line | None:
    """A line through the points in a range of scores. Untested, or with few molecules, it is not widened."""
    points = points.where((scores[0] <= points.scores) & (points.scores < scores[1]))
    if (fit := _Fit.to(points)) is None:
        return None
    bands = {level: Band(quantile=fit.quantile(level)) for level in LEVELS}
    molecules = len(np.unique(points.molecules))
    if tested and molecules >= FEWEST_MOLECULES and (coverages := _coverages(points)) is not None:
        bands = {
            level: Band(
                quantile=fit.quantile(level), widening=widening, textbook_coverage=plain, coverage=wide
            )
            for level, widening, plain, wide in zip(LEVELS, _widenings(points), *coverages, strict=True)
        }
    correlation = pearson(points.scores, points.truth) or 0
    return Line(
        name=name, scores=scores, correlation=correlation, molecules=molecules, bands=bands, **vars(fit)
    )


def _widenings(points: Points) -> Values:
    """For each level. Molecules weigh alike, and one more is allowed for, as in conformal prediction."""
    misses = [fit.misses(own) for others, own in points.leaving_each_out() if (fit := _Fit.to(others))]
    if not misses:
        return np.ones(len(LEVELS))
    weights = np.concatenate([np.full(each.shape[1], 1 / each.shape[1]) for each in misses])
    shares = np.minimum(np.array(LEVELS) / 100 * (len(misses) + 1) / len(misses), 1)
    needed = [
        np.quantile(row, share, weights=weights, method="inverted_cdf")
        for row, share in zip(np.hstack(misses), shares, strict=True)
    ]
    return np.maximum(needed, 1)


def _coverages(points: Points) -> Values | None:
    """(2, levels) before and after widening. The molecule tested has no part in its line or its widening."""
    covered = []
    for others, own in points.leaving_each_out():
        if fit := _Fit.to(others):
            misses = fit.misses(own)
            covered.append([(misses <= 1).mean(axis=1), (misses <= _widenings(others)[:, None]).mean(axis=1)])
    return np.mean(covered, axis=0) if covered else None
