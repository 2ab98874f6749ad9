"""Ready-made plugins, which leave an author only the idea to write."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import isfinite, isinf

import numpy as np
from pydantic import ConfigDict

from metaserver.contract.consensus import Consensus, Evidence, Parameters, Reads, Verdict
from metaserver.contract.descriptions import summary
from metaserver.contract.measure import Measure
from metaserver.contract.similarity import PairBatch, Similarity
from metaserver.structures.arrays import Floats
from metaserver.structures.target import Target

FEWEST_SHARED = 3  # residues; fewer have no shape to compare


class PairSimilarity(Similarity):
    """A similarity from a function of two (n, 3) Cα arrays: the residues that both models have.

    The function returns 0 to 1. That is scaled by coverage, so a fragment can't win by being short.
    Models that share fewer than three residues score 0 without a call.
    """

    def __init__(self, name: str, function: Callable[[Floats, Floats], float], version: str = "1") -> None:
        self.name, self.function, self.version = name, function, version
        self.measures = [Measure(name, summary(function))]

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        present = ~np.isnan(batch.ca[:, :, 0])
        values = np.zeros(len(batch.first), np.float32)
        for pair, (first, second) in enumerate(zip(batch.first, batch.second, strict=True)):
            shared = present[first] & present[second]
            if (count := np.count_nonzero(shared)) >= FEWEST_SHARED:
                values[pair] = self.function(batch.ca[first, shared], batch.ca[second, shared]) * count
        return {self.name: (values / batch.normalising_lengths()).astype(np.float32)}


class RankBySimilarity(Consensus):
    """A method of the same name as a similarity: its mean against the models of other sources."""

    def __init__(self, name: str) -> None:
        self.name, self.description = name, f"Mean {name} against the models of other servers."

    def similarities(self, parameters: Parameters, target: Target) -> Sequence[str]:
        return [self.name]

    def score(self, evidence: Evidence, parameters: Parameters) -> Verdict:
        return Verdict(evidence.agreement(self.name))


class _PassedOn(Parameters):
    """Until a method knows its quality score, that score checks the parameters."""

    model_config = ConfigDict(extra="allow")


class RankByQuality(Consensus):
    """Gives a quality score's measure a column of the same name, with that score's parameters.

    A bounded range is laid on 0 to 1, 1 being best. Other values are kept, negated if lower is better.
    """

    parameters: type[Parameters] = _PassedOn
    may_be_blank = True

    def __init__(self, name: str) -> None:
        self.name, self.description = name, f"Each model's own {name}, with no consensus."

    @property
    def shares_parameters(self) -> bool:
        return type(self).parameters is _PassedOn

    def adopt(self, measure: Measure, parameters: type[Parameters]) -> None:
        """The registry calls this once it has found the quality score."""
        if self.shares_parameters:
            self.parameters = parameters
        if isinf(measure.high - measure.low):
            self.unit = "any"

    def similarities(self, parameters: Parameters, target: Target) -> Sequence[str]:
        return []

    def qualities(self, parameters: Parameters, target: Target) -> Reads:
        given = parameters.model_dump(mode="json", exclude_unset=True) if self.shares_parameters else {}
        return {self.name: given}

    def score(self, evidence: Evidence, parameters: Parameters) -> Verdict:
        values, measure = evidence.quality[self.name], evidence.measures[self.name]
        if isfinite(span := measure.high - measure.low):
            return Verdict(
                (values - measure.low if measure.higher_is_better else measure.high - values) / span
            )
        if measure.higher_is_better:
            return Verdict(values)
        return Verdict(0 - values, notes=[f"A lower {self.name} is better, so its values are negated."])
