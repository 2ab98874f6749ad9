"""RefAll, the total consensus: Algorithm 1 of the MUFOLD-WQA paper (Wang et al., Proteins 2011)."""

from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Parameters, SimilarityName, Verdict


class RefAllParameters(Parameters):
    similarity: SimilarityName = Field("gdt-ts", description="How pairs of models are compared.")


class RefAll(Consensus):
    name = "refall"
    description = "Mean similarity to every model of the pool, itself included."
    parameters = RefAllParameters

    def score(self, evidence: Evidence, parameters: RefAllParameters) -> Verdict:
        return Verdict(evidence.similarity[parameters.similarity].mean(axis=1, dtype=float))


METHODS = [RefAll()]
