"""SelCon, the selective consensus: Algorithm 2 of the MUFOLD-WQA paper (Wang et al., Proteins 2011).

A model's score is the mean of its similarities, each weighted by a function of itself. The function's
parameters depend on how hard the target is. The paper doesn't give its values. These are mild on purpose:
on an easy target the good models are all alike, so discounting any but copies ruins the ranking.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Floats, Target, Verdict, difficulty

from .refall import RefAllParameters

ROWS_AT_ONCE = 512  # keeps the weights of a large pool small
Steepness = Annotated[float, Field(ge=0, le=100, description="How sharply similar models are discounted.")]
Lower = Annotated[float, Field(ge=0, le=1, description="References this similar or less are ignored.")]
Upper = Annotated[float, Field(ge=0, le=1, description="References this similar or more are ignored.")]


class SigmoidParameters(RefAllParameters):
    hard_c: Steepness = 2
    medium_c: Steepness = 2
    easy_c: Steepness = 1


class StepParameters(RefAllParameters):
    hard_threshold: Upper = 0.8
    medium_threshold: Upper = 0.9
    easy_threshold: Upper = 1.0


class BandParameters(RefAllParameters):
    hard_low: Lower = 0.0
    hard_high: Upper = 0.8
    medium_low: Lower = 0.2
    medium_high: Upper = 0.9
    easy_low: Lower = 0.1
    easy_high: Upper = 1.0


class SelCon(Consensus):
    @abstractmethod
    def weigh(self, similarity: Floats, **settings: float) -> np.ndarray:
        """The paper's W. `settings` are the parameters of the target's class, without their prefix."""

    def similarities(self, parameters: RefAllParameters, target: Target) -> Sequence[str]:
        return [parameters.similarity, "gdt-ts"]

    def score(self, evidence: Evidence, parameters: Any) -> Verdict:
        similarity = evidence.similarity[parameters.similarity]
        scores = similarity.mean(axis=1, dtype=float)
        if len(evidence.references) < 2:
            return Verdict(scores, notes=["One model has no difficulty class; this is its RefAll score."])

        level, mean = difficulty(evidence.similarity["gdt-ts"], evidence.references)
        reason = f"The target is {level} (mean pair GDT_TS {mean:.2f})"
        if evidence.target.is_mostly_nucleic:
            level, reason = (
                "hard",
                "The difficulty classes don't apply to nucleic acids, which all count as hard",
            )
        settings = {
            key.removeprefix(f"{level}_"): value for key, value in parameters if key.startswith(f"{level}_")
        }
        unweighted = 0
        for start in range(0, len(similarity), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            weights = self.weigh(similarity[rows], **settings)
            total = weights.sum(axis=1, dtype=float)
            np.divide(
                (weights * similarity[rows]).sum(axis=1, dtype=float),
                total,
                out=scores[rows],
                where=total > 0,
            )
            unweighted += int(np.count_nonzero(total == 0))

        shown = ", ".join(f"{key} = {value:g}" for key, value in settings.items())
        notes = [f"{reason}, so {shown}."]
        if unweighted:
            notes.append(
                f"Every weight is zero for {unweighted} of the models, which get their RefAll score."
            )
        return Verdict(scores, notes=notes)


class Sigmoid(SelCon):
    name = "selcon-sigmoid"
    description = "SelCon: mean similarity, with similar models discounted smoothly."
    parameters = SigmoidParameters

    def weigh(self, similarity: Floats, **settings: float) -> np.ndarray:
        return 1 / (1 + np.exp(settings["c"] * (similarity - 0.5)))


class Step(SelCon):
    name = "selcon-step"
    description = "SelCon: mean similarity, leaving out near-copies."
    parameters = StepParameters

    def weigh(self, similarity: Floats, **settings: float) -> np.ndarray:
        return similarity < settings["threshold"]


class Band(SelCon):
    name = "selcon-band"
    description = "SelCon: mean similarity, leaving out near-copies and outliers."
    parameters = BandParameters

    def weigh(self, similarity: Floats, **settings: float) -> np.ndarray:
        return (settings["low"] < similarity) & (similarity < settings["high"])


METHODS = [Sigmoid(), Step(), Band()]
