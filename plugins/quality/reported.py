"""What a predictor says of its own model."""

import numpy as np

from metaserver.hookspecs import Floats, Measure, Measurement, Model, Quality, Target


class Reported(Quality):
    """The predictor's own pLDDT, pTM and ipTM."""

    name = "reported"
    measures = (
        Measure("plddt", "Mean pLDDT of the residues", high=100, may_be_blank=True, per_residue=True),
        Measure("ptm", "The predictor's estimate of the TM-score", may_be_blank=True),
        Measure(
            "iptm",
            "The predictor's estimate of the TM-score between chains",
            may_be_blank=True,
            per_chain_pair=True,
        ),
    )

    def judge(self, model: Model, target: Target) -> dict[str, Measurement | None]:
        plddt, reported = model.confidence, model.reported
        return {
            "plddt": None if plddt is None else Measurement(float(np.nanmean(plddt)), plddt),
            "ptm": Measurement(_fraction(reported.ptm)),
            "iptm": Measurement(_fraction(reported.iptm), per_chain_pair=_chain_pair_iptm(model)),
        }


def _fraction(value: float | None) -> float | None:
    return value if value is not None and 0 <= value <= 1 else None


def _chain_pair_iptm(model: Model) -> Floats:
    """The higher of the two directions. Where a dimer has only one ipTM, that is its pair's."""
    count, pairs = len(model.chain_ids), model.reported.chain_pair_iptm
    if pairs is None:
        is_dimer = count == len(model.file_chain_ids) == 2 and None not in model.chain_ids
        pairs = np.full((count, count), model.prediction.interface_score if is_dimer else None, np.float32)
    pairs = np.fmax(pairs, pairs.T)
    pairs[np.eye(count, dtype=bool) | (pairs < 0) | (pairs > 1)] = np.nan
    return pairs
