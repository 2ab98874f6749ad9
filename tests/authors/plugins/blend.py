"""A method that blends another method with a quality score from another file."""

import numpy as np

from metaserver.hookspecs import Consensus, Verdict, hookimpl


class Blend(Consensus):
    """The mean of `weighted` and sure-pairs, or `weighted` alone for a model without PAE."""

    name = "blend"

    def similarities(self, parameters, target):
        return []

    def qualities(self, parameters, target):
        return ["sure-pairs"]

    def methods(self, parameters, target):
        return ["weighted"]

    def score(self, evidence, parameters):
        weighted = evidence.verdicts["weighted"]
        scores = np.nanmean([weighted.scores, evidence.quality["sure-pairs"]], axis=0)
        return Verdict(scores, weighted.weights)


register_methods = hookimpl(lambda register: register(Blend()))
