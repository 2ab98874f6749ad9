"""The default method: a consensus of trusted references, blended with each model's own confidence."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Parameters, SimilarityName, Target, Verdict


class WeightedParameters(Parameters):
    similarity: SimilarityName = Field("gdt-ts", description="How pairs of models are compared.")


class Weighted(Consensus):
    name = "weighted"
    description = "Consensus with one vote per server, plus confidence and track records: roughly a GDT_TS."
    parameters = WeightedParameters

    def similarities(self, parameters: WeightedParameters, target: Target) -> Sequence[str]:
        return [parameters.similarity]

    def score(self, evidence: Evidence, parameters: WeightedParameters) -> Verdict:
        similarity, references = evidence.similarity[parameters.similarity], evidence.references
        _, family, sizes = np.unique(evidence.families[references], return_inverse=True, return_counts=True)
        votes = (1 / sizes[family] / len(sizes)).astype(np.float32)
        weights = votes * (similarity @ votes)[references] ** 4
        scores = similarity @ (weights / weights.sum())
        claims = np.nansum(evidence.confidence, axis=1) / (100 * evidence.target.length)
        claimed = claims > 0
        if claimed[references].any():
            claims[~claimed] = scores[~claimed]
            trust = 3 / (3 + len(sizes) ** 2 / 4)
            scores = (1 - trust) * scores + trust * claims
        return Verdict(scores.clip(0, 1), weights / weights.max())


METHODS = [Weighted()]
