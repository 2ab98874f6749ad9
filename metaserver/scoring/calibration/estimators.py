"""The fitted constants behind every estimate, as a profile stores them. docs/methods.md explains them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from metaserver.geometry.arrays import Doubles
from metaserver.scoring.calibration.json_files import JsonFile

METHOD = "weighted"  # whose scores the accuracy curves read
LEVELS = (90, 95, 99)
MARGIN = 0.02  # keeps the log-odds of a score of 0 or 1 finite


def logistic(log_odds: ArrayLike) -> Doubles:
    return np.asarray((1 + np.tanh(np.divide(log_odds, 2))) / 2)


def stretched(scores: ArrayLike) -> Doubles:
    """Scores from 0 to 1 as log-odds. On that scale the step from 0.90 to 0.95 is as large as it matters."""
    inside = MARGIN + (1 - 2 * MARGIN) * np.clip(scores, 0, 1, dtype=float)
    return np.asarray(np.log(inside / (1 - inside)))


def unstretched(log_odds: ArrayLike) -> Doubles:
    return np.asarray(((logistic(log_odds) - MARGIN) / (1 - 2 * MARGIN)).clip(0, 1))


class Curve(JsonFile):
    """A logistic curve from some terms to a probability, or to an expected score from 0 to 1."""

    intercept: float
    slopes: dict[str, float]  # by term

    def log_odds(self, terms: Mapping[str, ArrayLike]) -> Doubles:
        return np.asarray(
            self.intercept + sum(np.multiply(terms[name], slope) for name, slope in self.slopes.items())
        )

    def at(self, terms: Mapping[str, ArrayLike]) -> Doubles:
        return logistic(self.log_odds(terms))


class Spread(JsonFile):
    """How far the truth lies from an estimate, when both are `stretched`."""

    intercept: float
    slope: float  # with the intercept, a line from the estimate to the mean size of its error
    least: float  # below which that line is not followed
    bounds: dict[int, tuple[float, float]]  # by level in percent, as multiples of that size

    def size(self, estimates: ArrayLike) -> Doubles:
        return np.maximum(self.intercept + self.slope * stretched(estimates), self.least)

    def intervals(self, estimates: ArrayLike) -> dict[int, Doubles]:
        """By level, (..., 2) the lower and upper ends."""
        centres, sizes = stretched(estimates)[..., None], self.size(estimates)[..., None]
        return {level: unstretched(centres + sizes * bounds) for level, bounds in self.bounds.items()}


class Accuracy(JsonFile):
    """An expected score, with prediction intervals."""

    curve: Curve
    spread: Spread
    molecules: int  # that it was fitted on


class InterfaceCurves(JsonFile):
    probability: Curve
    dockq: Accuracy


class ResidueVote(JsonFile):
    """How a model's own pLDDT and its lDDT against each reference combine.

    The power is high because a weak model's disagreement says little about a strong one. Agreeing with a
    guess proves little, hence `doubt`, and samples share their mistakes, hence `sibling`.
    """

    power: float  # of a voter's mean pLDDT times its mean agreement, which gives its weight
    own_weight: float  # of the model's own pLDDT, in sources
    doubt: float  # how much of a reference's 1 - pLDDT comes off its vote
    sibling: float  # what comes off the vote of a sample of the same source that has no pLDDT
    lifts: dict[str, float] = Field({})  # by predictor: the share of 1 - pLDDT that is added to its pLDDT
    molecules: int  # that it was fitted on


class Estimators(JsonFile):
    version: str  # the method's
    parameters: dict[str, Any]  # the method's, for which `accuracy` holds
    accuracy: dict[str, Accuracy] = Field({})  # by kind of pool
    own_scores: dict[str, Curve] = Field({})  # from ipTM or ipSAE alone, to the chance of a right interface
    predictor_offsets: dict[str, float] = Field({})  # added to those log-odds
    interfaces: dict[str, InterfaceCurves] = Field({})  # by the terms that are known
    residues: dict[str, ResidueVote] = Field({})  # by kind of chain
