"""Linear models from score to truth, with prediction intervals that hold on molecules not yet seen.

The textbook interval takes models for independent, but those of one target err together. So each
interval is widened until it covers its share of molecules that were left out of the fit.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import Outcome
from metaserver.evaluation.statistics import pearson
from metaserver.scoring.molecules import group_molecules
from metaserver.scoring.profile import LEVELS, Band, Coverage, Line

FEWEST_MOLECULES = 4  # to leave one out for the test, and another for the widening
SHARES = np.array(LEVELS) / 100


@dataclass(frozen=True)
class Points:
    """One for each model."""

    scores: Values
    truth: Values
    molecules: NDArray[np.intp]

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], method: str, measure: str) -> Points:
        usable = [each for each in outcomes if method in each.scores and measure in each.truth]
        sizes = [len(each.models) for each in usable]
        points = cls(
            np.concatenate([[], *(each.scores[method] for each in usable)]),
            np.concatenate([[], *(each.truth[measure] for each in usable)]),
            np.repeat(group_molecules([each.molecule for each in usable]), sizes).astype(np.intp),
        )
        return points.where(~np.isnan(points.scores + points.truth))

    def where(self, kept: NDArray[np.bool_]) -> Points:
        return Points(self.scores[kept], self.truth[kept], self.molecules[kept])

    def within(self, scores: tuple[float, float]) -> Points:
        return self.where((scores[0] <= self.scores) & (self.scores < scores[1]))

    def held_out(self) -> Iterator[tuple[Points, _Fit, Points]]:
        """For each molecule: the others' points, the line through them, and its own points."""
        owns = (self.molecules == molecule for molecule in np.unique(self.molecules))
        splits = ((self.where(~own), self.where(own)) for own in owns)
        return ((others, fit, own) for others, own in splits if (fit := _Fit.to(others)))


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

    def errors(self, points: Points) -> Values:
        return np.abs(points.truth - self.intercept - self.slope * points.scores)

    def textbook_covers(self, points: Points) -> Values:
        """For each level, the share of the points inside the interval."""
        leverage = 1 / self.models + np.square(points.scores - self.mean_score) / self.score_spread
        standardised = self.errors(points) / (self.residual_error * np.sqrt(1 + leverage))
        return _covered(standardised, _student(self.models - 2))


def fit_line(name: str, points: Points, scores: tuple[float, float], *, tested: bool) -> Line | None:
    """A line through the points in a range of scores. If it is to be tested, it needs several molecules."""
    points = points.within(scores)
    fit = _Fit.to(points)
    if fit is None or (tested and sum(1 for _ in points.held_out()) < FEWEST_MOLECULES):
        return None
    bands = _tested_bands(fit, points) if tested else [Band(quantile=t) for t in _student(fit.models - 2)]
    return Line(
        name=name,
        scores=scores,
        correlation=pearson(points.scores, points.truth) or 0,
        molecules=len(np.unique(points.molecules)),
        bands=dict(zip(LEVELS, bands, strict=True)),
        **vars(fit),
    )


def _tested_bands(fit: _Fit, points: Points) -> list[Band]:
    quantiles, reaches = _student(fit.models - 2), _reaches(fit, points)
    coverages = [
        (
            others_fit.textbook_covers(own),
            _covered(others_fit.errors(own), reaches),
            _covered(others_fit.errors(own), _reaches(others_fit, others)),
        )
        for others, others_fit, own in points.held_out()
    ]
    widenings = reaches / (quantiles * fit.residual_error)
    return [
        Band(
            quantile=quantile,
            widening=widening,
            coverage=Coverage(textbook=plain, widened=wide, strict=strict),
        )
        for quantile, widening, plain, wide, strict in zip(
            quantiles, widenings, *np.mean(coverages, axis=0), strict=True
        )
    ]


def _reaches(fit: _Fit, points: Points) -> Values:
    """For each level, the widest of three half-widths.

    They are the textbook's; Student's on the held-out errors, with each molecule as one observation; and
    the one that covers the level's share of those errors, for when their tails are heavy.
    """
    textbook = _student(fit.models - 2) * fit.residual_error
    errors = [others_fit.errors(own) for _, others_fit, own in points.held_out()]
    if len(errors) < 3:
        return textbook
    pooled = np.concatenate(errors)
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in errors])
    by_molecule = _student(len(errors) - 2) * np.sqrt(np.average(np.square(pooled), weights=weights))
    observed = np.quantile(pooled, SHARES, weights=weights, method="inverted_cdf")
    return np.max([textbook, by_molecule, observed], axis=0)


def _student(degrees_of_freedom: int) -> Values:
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, (1 + SHARES) / 2)


def _covered(errors: Values, reaches: Values) -> Values:
    return (errors <= reaches[:, None]).mean(axis=1)
