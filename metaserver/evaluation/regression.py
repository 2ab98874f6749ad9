"""Linear models from score to truth, with prediction intervals that hold on molecules not yet seen.

The textbook interval takes models for independent, but those of one target err together. So the
intervals come from the errors on molecules that were left out of the fit, and are widened until they
cover their share of molecules that were left out of the width too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import CORRECT, Outcome
from metaserver.evaluation.statistics import pearson
from metaserver.scoring.calibration.estimators import LEVELS
from metaserver.scoring.calibration.profile import Coverage, PredictionInterval, Regression, Span
from metaserver.scoring.calibration.target_groups import group_targets

FEWEST_MOLECULES = 4  # to leave one out for the test, and another for the width
LEAST_ERROR = 1e-9  # so that a perfect fit can be divided by
SHARES = np.array(LEVELS) / 100


@dataclass(frozen=True)
class Points:
    """One for each model."""

    scores: Values
    truth: Values
    molecules: NDArray[np.intp]
    scales: Values  # what an error grows with: the target's length for a count of residues, or else 1

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], method: str, measure: str) -> Points:
        usable = [each for each in outcomes if method in each.scores and measure in each.truth]
        sizes = [len(each.models) for each in usable]
        points = cls(
            np.concatenate([[], *(each.scores[method] for each in usable)]),
            np.concatenate([[], *(each.truth[measure] for each in usable)]),
            np.repeat(group_targets([each.molecule for each in usable]), sizes).astype(np.intp),
            np.repeat([len(each.sequence) if measure == CORRECT else 1 for each in usable], sizes),
        )
        return points.where(~np.isnan(points.scores + points.truth))

    def where(self, kept: NDArray[np.bool_]) -> Points:
        return Points(self.scores[kept], self.truth[kept], self.molecules[kept], self.scales[kept])

    def within(self, scores: Span) -> Points:
        return self.where((scores[0] <= self.scores) & (self.scores < (scores[1] or np.inf)))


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
        from scipy.stats import linregress

        scores, truth, count = points.scores, points.truth, len(points.scores)
        if count < 3 or np.ptp(scores) == 0:
            return None
        line, spread = linregress(scores, truth), count * scores.var()
        error = np.sqrt(np.square(truth - line.intercept - line.slope * scores).sum() / (count - 2))
        return cls(line.intercept, line.slope, max(error, LEAST_ERROR), count, scores.mean(), spread)

    def errors(self, points: Points) -> Values:
        return np.abs(points.truth - self.intercept - self.slope * points.scores)


def fit_regression(name: str, points: Points, scores: Span, *, tested: bool) -> Regression | None:
    """A line through the points in a range of scores. If it is to be tested, it needs several molecules."""
    points = points.within(scores)
    fit = _Fit.to(points)
    if fit is None:
        return None
    bands = _tested_intervals(points) if tested else {}
    if tested and not bands:
        return None
    return Regression(
        name=name,
        scores=scores,
        correlation=pearson(points.scores, points.truth) or 0,
        molecules=len(np.unique(points.molecules)),
        bands=bands,
        **vars(fit),
    )


def textbook_half_widths(line: Regression | _Fit, scores: Values) -> Values:
    """(levels, scores) the prediction intervals that the 3D-Jury paper draws."""
    leverage = 1 / line.models + np.square(scores - line.mean_score) / line.score_spread
    return np.outer(_student(line.models - 2), line.residual_error * np.sqrt(1 + leverage))


def _tested_intervals(points: Points) -> dict[int, PredictionInterval]:
    """Empty if there are too few molecules."""
    owns = [points.molecules == molecule for molecule in np.unique(points.molecules)]
    fits = {left: fit for left, own in enumerate(owns) if (fit := _Fit.to(points.where(~own)))}
    if len(fits) < FEWEST_MOLECULES:
        return {}
    moments = np.array([_moments(points.where(own)) for own in owns])
    textbook, strict = [], []  # for each molecule, (levels, models) the errors in half-widths
    for left, fit in fits.items():
        own = points.where(owns[left])
        textbook.append(fit.errors(own) / textbook_half_widths(fit, own.scores))
        strict.append(fit.errors(own) / np.outer(_half_widths(np.delete(moments, left, axis=0)), own.scales))
    widenings = _widenings(strict)
    coverages = zip(_covered(textbook, 1), _covered(strict, 1), _covered(strict, widenings), strict=True)
    return {
        level: PredictionInterval(
            half_width=width, coverage=Coverage(textbook=plain, by_molecule=tested, widened=wide)
        )
        for level, width, (plain, tested, wide) in zip(
            LEVELS, widenings * _half_widths(moments), coverages, strict=True
        )
    }


def _moments(points: Points) -> Values:
    """(2, 3, 3) products of 1, score and truth: summed for fitting a line, and averaged for its error."""
    columns = np.array([np.ones_like(points.scores), points.scores, points.truth])
    scaled = columns / points.scales
    return np.array([columns @ columns.T, scaled @ scaled.T / len(points.scores)])


def _half_widths(moments: Values) -> Values:
    """By level: Student's interval on the molecules, each one observation of the line through the others."""
    sums, means = moments[:, 0], moments[:, 1]
    others = sums.sum(axis=0) - sums
    lines = (np.linalg.pinv(others[:, :2, :2]) @ others[:, :2, 2:])[..., 0]
    residuals = np.column_stack([-lines, np.ones(len(lines))])  # as factors of 1, score and truth
    mean_square = np.einsum("mi,mij,mj->m", residuals, means, residuals).mean()
    return _student(len(moments) - 2) * np.sqrt(max(mean_square, LEAST_ERROR**2))


def _widenings(errors: Sequence[Values]) -> Values:
    """By level, the least factor that covers its share, with every molecule counting alike."""
    weights = np.concatenate([np.full(each.shape[1], 1 / each.shape[1]) for each in errors])
    needed = [
        np.quantile(row, share, weights=weights, method="inverted_cdf")
        for row, share in zip(np.hstack(errors), SHARES, strict=True)
    ]
    return np.maximum(needed, 1)


def _covered(errors: Sequence[Values], widenings: Values | float) -> Values:
    return np.mean([(widenings >= each.T).mean(axis=0) for each in errors], axis=0)


def _student(degrees_of_freedom: int) -> Values:
    from scipy.stats import t

    return t.ppf((1 + SHARES) / 2, degrees_of_freedom)
