"""The measures of a ranker, and of how sure one can be of them. None stands for undefined.

scipy.stats is slow to import, so it is imported where it is used.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.evaluation.matching import Values

RESAMPLES = 2000
ROUNDING_ERROR = 1e-12


def pearson(scores: Values, truth: Values) -> float | None:
    """Over the models that have both. Equal scores rank nothing, and count as 0 rather than drop out."""
    scores, truth = _both_known(scores, truth)
    if len(truth) < 2 or np.ptp(truth) == 0:
        return None
    return float(np.corrcoef(scores, truth)[0, 1]) if np.ptp(scores) else 0.0


def spearman(scores: Values, truth: Values) -> float | None:
    from scipy.stats import rankdata

    return pearson(*map(rankdata, _both_known(scores, truth)))


def pick(scores: Values, truth: Values) -> int | None:
    """The row of the top-scored model whose truth is known. A tie goes to the earlier row."""
    known = np.where(np.isnan(truth), np.nan, scores)
    return None if np.isnan(known).all() else int(np.nanargmax(known))


def loss(scores: Values, truth: Values) -> float | None:
    """How far the top-scored model is below the best one."""
    picked = pick(scores, truth)
    return None if picked is None else float(np.nanmax(truth) - truth[picked])


def mean(values: Sequence[float | None] | Values) -> float | None:
    """Of those that are neither None nor NaN."""
    numbers = np.array(values, float)
    known = numbers[~np.isnan(numbers)]
    return float(known.mean()) if len(known) else None


def bootstrap_interval(values: Sequence[float | None]) -> tuple[float, float] | None:
    """The 95% percentile interval of the mean. The seed is fixed, so a report can be reproduced."""
    from scipy.stats import bootstrap

    known = np.array([value for value in values if value is not None])
    if len(known) < 2:
        return None
    resampled = bootstrap((known,), np.mean, n_resamples=RESAMPLES, method="percentile", rng=0)
    low, high = resampled.confidence_interval
    return float(low), float(high)


def paired_t_test(first: Sequence[float | None], second: Sequence[float | None]) -> float | None:
    """The two-sided p-value, over the targets that have both values."""
    from scipy.stats import ttest_rel

    pairs = _both_known(np.array(first, float), np.array(second, float))
    differences = np.subtract(*pairs)
    if len(differences) < 2:
        return None
    if np.ptp(differences) < ROUNDING_ERROR:  # t has no value without a variance
        return 1.0 if abs(differences[0]) < ROUNDING_ERROR else 0.0
    return float(ttest_rel(*pairs).pvalue)


def _both_known(first: Values, second: Values) -> tuple[Values, Values]:
    known = ~(np.isnan(first) | np.isnan(second))
    return first[known], second[known]
