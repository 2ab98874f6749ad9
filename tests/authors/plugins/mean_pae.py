"""A PAE score with two measures, blank for a model that came without PAE."""

import numpy as np

from metaserver.hookspecs import Measure, Measurement, Quality, RankByQuality, hookimpl


class MeanPae(Quality):
    """The mean predicted aligned error."""

    name, needs = "mean-pae", {"pae"}
    measures = (
        Measure("mean-pae", "In Å", high=32, higher_is_better=False, per_chain_pair=True),
        Measure("sure-pairs", "The share of residue pairs with an error under 5 Å"),
    )

    def judge(self, model, target):
        if (pae := model.pae) is None:
            return None
        by_chains = [[pae[one.span, other.span].mean() for other in target.chains] for one in target.chains]
        mean = Measurement(np.nanmean(pae), per_chain_pair=by_chains)
        return {"mean-pae": mean, "sure-pairs": np.mean(pae < 5)}


register_qualities = hookimpl(lambda register: register(MeanPae()))
register_methods = hookimpl(lambda register: register(RankByQuality("mean-pae")))
