"""How true the expected lDDT of residues was, beside the model's own pLDDT and plain lDDT consensus."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.evaluation.outcome import Outcome, ResidueErrors
from metaserver.evaluation.residue_fit import spread
from metaserver.evaluation.statistics import mean
from metaserver.scoring.estimates.residue_votes import Votes
from metaserver.scoring.estimates.residues import expected_from, votes_on
from metaserver.scoring.ranking import Ranking
from metaserver.structures.arrays import Floats

EXPECTED, PLDDT = "expected lDDT", "pLDDT"
BASELINES = PLDDT, "lDDT consensus"
RULES = EXPECTED, *BASELINES
MOST_MODELS = 50  # of each pool, evenly down its ranking


@dataclass(frozen=True)
class RuleCheck:
    pearson: float | None  # with the true Cα lDDT, along each model
    error: float  # the mean distance from it


@dataclass(frozen=True)
class ResidueCheck:
    models: str  # which of each target's
    targets: int
    rules: Mapping[str, RuleCheck]  # those that have values for the same models


def residue_errors(ranking: Ranking, truth: Mapping[int, Floats]) -> dict[str, ResidueErrors]:
    """By rule, for some models, best first. The truth is by position."""
    with_plddt = [entry for entry in ranking.scored if entry.model.confidence is not None]
    chosen = {entry.position for entry in [*spread(ranking.scored, MOST_MODELS), *with_plddt[:1]]}
    entries = [entry for entry in ranking.scored if entry.position in chosen]
    found = np.empty((len(RULES), 2, len(entries)))
    for column, (entry, votes) in enumerate(zip(entries, votes_on(ranking, entries), strict=True)):
        for row, values in enumerate((expected_from(votes, ranking), votes.plddt[-1], _consensus(votes))):
            found[row, :, column] = _against(values, truth[entry.position])
    return {
        rule: ResidueErrors(pearson=one, error=other) for rule, (one, other) in zip(RULES, found, strict=True)
    }


def _consensus(votes: Votes) -> Floats:
    """The plain mean over other sources' models or, if there are none, over the model's own source's."""
    is_sibling = votes.is_sibling[:-1]
    lddt = votes.lddt.mean(axis=0)[~is_sibling | is_sibling.all()]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(lddt, axis=0) / (~np.isnan(lddt)).sum(axis=0))


def _against(values: np.ndarray, truth: Floats) -> tuple[float, float]:
    is_known = ~np.isnan(values + truth)
    if not is_known.any():
        return np.nan, np.nan
    values, truth = values[is_known], truth[is_known]
    varies = np.ptp(values) > 0 and np.ptp(truth) > 0
    return np.corrcoef(values, truth)[0, 1] if varies else np.nan, float(np.abs(values - truth).mean())


def check_residues(outcomes: Sequence[Outcome]) -> list[ResidueCheck]:
    """Each target counts alike. Where only some models have a pLDDT, those get rows of their own."""
    targets = [each.residues for each in outcomes if each.residues]
    estimated = [_rows_with(each, EXPECTED) for each in targets]
    with_plddt = [_rows_with(each, EXPECTED, PLDDT) for each in targets]
    checks = [
        _check("the leader", targets, [rows[:1] for rows in estimated]),
        _check("all", targets, estimated),
    ]
    if sum(map(len, with_plddt)) < sum(map(len, estimated)):
        checks += [
            _check("the best with pLDDT", targets, [rows[:1] for rows in with_plddt]),
            _check("all with pLDDT", targets, with_plddt),
        ]
    return [check for check in checks if check.targets]


def _rows_with(target: Mapping[str, ResidueErrors], *rules: str) -> np.ndarray:
    return np.flatnonzero(~np.isnan([target[rule].error for rule in rules]).any(axis=0))


def _check(
    models: str, targets: Sequence[Mapping[str, ResidueErrors]], rows: Sequence[np.ndarray]
) -> ResidueCheck:
    chosen = [(target, some) for target, some in zip(targets, rows, strict=True) if len(some)]
    rules = {}
    for rule in RULES:
        errors = [target[rule].error[some].mean() for target, some in chosen]
        if errors and not np.isnan(errors).any():
            pearson = mean([mean(target[rule].pearson[some]) for target, some in chosen])
            rules[rule] = RuleCheck(pearson, float(np.mean(errors)))
    return ResidueCheck(models, len(chosen), rules)
