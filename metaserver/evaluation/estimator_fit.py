"""Fits the estimators to seasons. A curve with too little data keeps its constants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from metaserver.evaluation.curve_fit import DECIMALS, Sample, fit_accuracy, fit_curve
from metaserver.evaluation.matching import Values
from metaserver.evaluation.observations import InterfacePoints, Observations
from metaserver.evaluation.regression import FEWEST_MOLECULES
from metaserver.evaluation.residue_fit import fit_residue_votes
from metaserver.scoring.calibration.estimators import (
    Accuracy,
    Curve,
    Estimators,
    InterfaceCurves,
    logistic,
    stretched,
)
from metaserver.scoring.calibration.target_groups import group_targets
from metaserver.scoring.estimates.accuracy import SCORE
from metaserver.scoring.estimates.assembly import AGREEMENT, CONFIDENCE, IPSAE, IPTM, TERMS, key_of, own_terms

FULL_SEASON = 10  # targets. Seasons weigh alike, but one with fewer counts for that much less.
FEWEST_FOR_OFFSET = 10  # molecules
MOLECULES_BEFORE = 20  # the constants that were there count for as many
STANDARD_ERRORS = 2
OFFSET_RIDGE = 0.02  # draws a predictor's offset to 0: by about a tenth, if it has one full season

Fit = TypeVar("Fit", Curve, InterfaceCurves)


@dataclass(frozen=True)
class Weighted:
    """One target among all."""

    observed: Observations
    weight: float
    molecule: int

    def sample(self, terms: Mapping[str, Values], truth: Values, share: float = 1) -> Sample:
        weight = share * self.weight / max(int(np.count_nonzero(~np.isnan(truth))), 1)
        return Sample(terms, truth, np.full(len(truth), weight), np.full(len(truth), self.molecule))


def fit_estimators(seasons: Sequence[Sequence[Observations]], before: Estimators) -> Estimators:
    everything = [(each, 1 / max(len(season), FULL_SEASON)) for season in seasons for each in season]
    molecules = group_targets([each.molecule for each, _ in everything])
    targets = [Weighted(*each, molecule) for each, molecule in zip(everything, molecules, strict=True)]
    fitted = _with_interfaces(targets, before)
    accuracy = before.accuracy | dict(_fit_folds(targets))
    votes = fit_residue_votes([(each.observed.residues, each.weight, each.molecule) for each in targets])
    return fitted.model_copy(update={"accuracy": accuracy, "residues": before.residues | votes})


def _fit_folds(targets: Sequence[Weighted]) -> Iterator[tuple[str, Accuracy]]:
    by_kind = defaultdict(list)
    for target in targets:
        kinds = [points.kind for points in target.observed.folds]
        for points in target.observed.folds:
            terms = {SCORE: stretched(points.scores)}
            by_kind[points.kind].append(target.sample(terms, points.truth, 1 / kinds.count(points.kind)))
    for kind, samples in sorted(by_kind.items()):
        if (sample := Sample.joined(samples)).molecule_count >= FEWEST_MOLECULES:
            yield kind, fit_accuracy(sample)


def _with_interfaces(targets: Sequence[Weighted], estimators: Estimators) -> Estimators:
    """In three steps, each of which reads the one before: own scores, predictors' offsets, and all terms."""
    known = [(each, points) for each in targets if (points := each.observed.interfaces)]
    if not known:
        return estimators

    def sample(terms: Callable[[InterfacePoints], Mapping[str, Values]]) -> Sample:
        return Sample.joined([each.sample(terms(points), points.is_right) for each, points in known])

    def with_own_terms(estimators: Estimators) -> Sample:
        return sample(lambda one: own_terms(one.evidence.own_scores, one.evidence.predictors, estimators))

    raw = sample(lambda points: points.evidence.own_scores)
    curves = {
        name: _blended(estimators.own_scores.get(name), fit_curve(own), own.molecule_count)
        for name in (IPTM, IPSAE)
        if _has_enough_of_both(own := raw.on(name))
    }
    estimators = estimators.model_copy(update={"own_scores": estimators.own_scores | curves})

    predictors = np.array([name.lower() for _, points in known for name in points.evidence.predictors])
    unshifted = with_own_terms(estimators.model_copy(update={"predictor_offsets": {}}))
    by_predictor = {
        name: unshifted.where(predictors == name).on(CONFIDENCE) for name in np.unique(predictors).tolist()
    }
    offsets = {
        name: _offset(own)
        for name, own in by_predictor.items()
        if own.molecule_count >= FEWEST_FOR_OFFSET and _has_enough_of_both(own)
    }
    estimators = estimators.model_copy(update={"predictor_offsets": estimators.predictor_offsets | offsets})

    # The curves without agreement come first, since they give the references their weights.
    dockq = np.concatenate([points.dockq for _, points in known])
    estimators = _with_curves(estimators, with_own_terms(estimators), dockq, with_agreement=False)
    terms = sample(lambda points: points.evidence.terms(estimators))
    return _with_curves(estimators, terms, dockq, with_agreement=True)


def _with_curves(estimators: Estimators, sample: Sample, dockq: Values, with_agreement: bool) -> Estimators:
    """Each is fitted on all the models that have its terms, whatever else they have."""
    curves = dict(estimators.interfaces)
    for names in TERMS:
        if (AGREEMENT in names) == with_agreement and _has_enough_of_both(right := sample.on(*names)):
            accuracy = fit_accuracy(replace(sample, truth=dockq).on(*names))
            fit = InterfaceCurves(probability=fit_curve(right), dockq=accuracy)
            curves[key_of(names)] = _blended(curves.get(key_of(names)), fit, right.molecule_count)
    return estimators.model_copy(update={"interfaces": curves})


def _blended(before: Fit | None, fit: Fit, molecules: int) -> Fit:
    """A weighted mean of each constant, since a probability from a handful of molecules is mostly chance."""
    share = molecules / (molecules + MOLECULES_BEFORE)

    def mean(old: Any, new: Any) -> Any:
        if isinstance(new, dict):
            return {key: value if key == "molecules" else mean(old[key], value) for key, value in new.items()}
        if isinstance(new, tuple):
            return tuple(map(mean, old, new))
        return round((1 - share) * old + share * new, DECIMALS)

    return fit.model_validate(mean(before.model_dump(), fit.model_dump())) if before else fit


def _has_enough_of_both(sample: Sample) -> bool:
    """A probability takes enough molecules with a right model, and enough with a wrong one."""
    return min(sample.where(sample.truth == truth).molecule_count for truth in (0, 1)) >= FEWEST_MOLECULES


def _offset(sample: Sample) -> float:
    """0 unless the common scale is off, over its molecules, by more than chance would have it."""
    from scipy.optimize import brentq

    molecules = np.unique(sample.molecules, return_inverse=True)[1]
    misses = np.bincount(molecules, sample.weights * (logistic(sample.terms[CONFIDENCE]) - sample.truth))
    if abs(misses.sum()) < STANDARD_ERRORS * misses.std(ddof=1) * np.sqrt(len(misses)):
        return 0

    def excess(offset: float) -> float:
        errors = logistic(sample.terms[CONFIDENCE] + offset) - sample.truth
        return float(sample.weights @ errors + OFFSET_RIDGE * offset)

    reach = sample.weights.sum() / OFFSET_RIDGE
    return round(brentq(excess, -reach, reach), DECIMALS)
