"""Logistic curves, and prediction intervals around them that hold on molecules not yet seen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.evaluation.matching import Values
from metaserver.scoring.calibration.estimators import LEVELS, Accuracy, Curve, Spread, logistic, stretched

RIDGE = 0.001  # on standardised slopes. It keeps them finite where right and wrong don't overlap.
FOLDS = 10
LEAST_SIZE = 0.3  # of the mean error: the line through errors' sizes is not followed below this
DECIMALS = 4


@dataclass(frozen=True)
class Sample:
    """Weighted observations. A term or a truth that is not known is NaN."""

    terms: Mapping[str, Values]
    truth: Values
    weights: Values
    molecules: NDArray[np.intp]

    @classmethod
    def joined(cls, samples: Sequence[Sample]) -> Sample:
        terms = {name: np.concatenate([each.terms[name] for each in samples]) for name in samples[0].terms}
        others = zip(*((each.truth, each.weights, each.molecules) for each in samples), strict=True)
        return cls(terms, *map(np.concatenate, others))

    @property
    def molecule_count(self) -> int:
        return len(np.unique(self.molecules))

    def where(self, kept: NDArray[np.bool_]) -> Sample:
        terms = {name: values[kept] for name, values in self.terms.items()}
        return Sample(terms, self.truth[kept], self.weights[kept], self.molecules[kept])

    def on(self, *names: str) -> Sample:
        """With only these terms, and only the observations that have them all and a truth."""
        narrow = Sample({name: self.terms[name] for name in names}, self.truth, self.weights, self.molecules)
        return narrow.where(~np.isnan(sum(narrow.terms.values(), self.truth)))


def fit_curve(sample: Sample) -> Curve:
    """By the likelihood of truths from 0 to 1. No slope is negative: more of a term is never worse."""
    from scipy.optimize import minimize

    weights, terms = sample.weights / sample.weights.sum(), np.array(list(sample.terms.values()))
    terms = terms.reshape(-1, len(weights))
    means = terms @ weights
    scales = np.sqrt(np.square(terms.T - means).T @ weights).clip(1e-6)
    design = np.column_stack([np.ones(len(weights)), (terms.T - means) / scales])
    ridge = RIDGE * (np.arange(design.shape[1]) > 0)

    def cost(constants: Values) -> tuple[float, Values]:
        odds = design @ constants
        total = weights @ (np.logaddexp(0, odds) - sample.truth * odds) + ridge @ constants**2 / 2
        return total, (weights * (logistic(odds) - sample.truth)) @ design + ridge * constants

    bounds = [(-20, 20), *[(0, np.inf)] * len(terms)]
    found = minimize(cost, np.zeros(design.shape[1]), jac=True, bounds=bounds, tol=1e-12).x
    slopes = found[1:] / scales
    return Curve(
        intercept=round(found[0] - slopes @ means, DECIMALS),
        slopes=dict(zip(sample.terms, slopes.round(DECIMALS).tolist(), strict=True)),
    )


def fit_accuracy(sample: Sample) -> Accuracy:
    """The intervals come from the errors on molecules left out, since a target's models err alike."""
    from scipy.stats import norm, t

    folds = np.unique(sample.molecules, return_inverse=True)[1] % FOLDS
    estimates = np.empty(len(sample.truth))
    for fold in np.unique(folds):
        is_left_out = folds == fold
        estimates[is_left_out] = fit_curve(sample.where(~is_left_out)).at(sample.where(is_left_out).terms)
    errors, roots = stretched(sample.truth) - stretched(estimates), np.sqrt(sample.weights)
    design = np.column_stack([roots, roots * stretched(estimates)])
    intercept, slope = np.linalg.lstsq(design, roots * np.abs(errors))[0].round(DECIMALS)
    least = round(max(LEAST_SIZE * np.average(np.abs(errors), weights=sample.weights), 0.001), DECIMALS)
    spread = Spread(intercept=intercept, slope=slope, least=least, bounds={})

    def bounds(level: int) -> tuple[float, float]:
        """Few molecules tell little of the next, so they are widened as Student's interval is."""
        tail = (1 - level / 100) / 2
        scaled = errors / spread.size(estimates)
        ends = np.quantile(scaled, [tail, 1 - tail], weights=sample.weights, method="inverted_cdf")
        low, high = (ends * t.ppf(tail, sample.molecule_count - 1) / norm.ppf(tail)).round(DECIMALS)
        return min(low, 0), max(high, 0)

    with_bounds = spread.model_copy(
        update={"bounds": {level: tuple(map(float, bounds(level))) for level in LEVELS}}
    )
    return Accuracy(curve=fit_curve(sample), spread=with_bounds, molecules=sample.molecule_count)
