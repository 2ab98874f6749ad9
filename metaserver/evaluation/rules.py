"""Simple rules for choosing a model, which a method has to beat to be worth running."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import Outcome
from metaserver.evaluation.rankers import MethodSummary, TargetMetrics, summarise_method, summarise_target
from metaserver.scoring.calibration.track_records import Results
from metaserver.structures.target import Target

BY_OWN_NUMBER = {
    "plddt": "highest own confidence",
    "interface-plddt": "highest interface pLDDT",
    "iptm": "highest ipTM",
    "ipsae": "highest ipSAE",
}
BEST_SERVER, RANDOM = "always the best server", "a random pick"
ORDER_STEP = 1e-7  # a server's own order breaks the tie among its models


def rule_measures(target: Target) -> list[str]:
    return list(BY_OWN_NUMBER) if target.is_complex else ["plddt"]


def summarise_rules(outcomes: Sequence[Outcome], measure: str, first: str) -> dict[str, MethodSummary]:
    """Each on the targets where it can choose. The best server is that of the season's other molecules."""
    results = Results(targets={each.target: each.result(measure) for each in outcomes})
    targets = []
    for outcome in outcomes:
        scores = {BY_OWN_NUMBER[name]: values for name, values in outcome.own_numbers.items()}
        scores[BEST_SERVER] = _by_server(outcome, results)
        if first in outcome.scores:
            scores[first] = outcome.scores[first]
        target = summarise_target(outcome.model_copy(update={"scores": scores}), measure)
        by_chance = TargetMetrics(None, None, target.best - float(np.nanmean(outcome.truth[measure])), "")
        targets.append(replace(target, methods={**target.methods, RANDOM: by_chance}))
    summaries = {
        name: summarise_method(name, first, targets)
        for name in (*BY_OWN_NUMBER.values(), BEST_SERVER, RANDOM)
    }
    return {name: summary for name, summary in summaries.items() if summary.targets}


def _by_server(outcome: Outcome, results: Results) -> Values:
    records = results.track_records(outcome.molecule)
    gaps = np.array([records.get(server, np.nan) for server in outcome.servers])
    return -gaps - ORDER_STEP * np.nan_to_num(outcome.orders, nan=len(gaps))
