"""Pcons (Wallner and Elofsson): the mean S-score against the models of other servers."""

from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Parameters, SimilarityName, Verdict


class PconsParameters(Parameters):
    similarity: SimilarityName = Field("s-score", description="How pairs of models are compared.")


class Pcons(Consensus):
    name = "pcons"
    description = "Mean S-score against the models of other servers."
    parameters = PconsParameters

    def score(self, evidence: Evidence, parameters: PconsParameters) -> Verdict:
        return Verdict(evidence.agreement(parameters.similarity))


METHODS = [Pcons()]
