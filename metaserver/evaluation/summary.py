"""A season's evaluation as a whole: what the JSON, the table, the report and the page all show."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from metaserver.evaluation.estimate_checks import EstimateChecks, check_estimates
from metaserver.evaluation.jury import JuryAnalysis, analyse_jury
from metaserver.evaluation.outcome import Outcome
from metaserver.evaluation.rankers import (
    LeagueRow,
    MethodSummary,
    TargetSummary,
    league,
    summarise_method,
    summarise_target,
)
from metaserver.evaluation.rules import summarise_rules


@dataclass(frozen=True)
class Evaluation:
    truth: str  # the measure that served as the truth
    # By name: the mean `pearson`, `spearman` and `loss`, with their `intervals`, and `p_values` against the
    # first method.
    methods: Mapping[str, MethodSummary]
    # By id: its `best` true score, and in `methods` each method's figures and `pick`.
    targets: Mapping[str, TargetSummary]
    league: list[LeagueRow]  # the servers' league table
    jury: JuryAnalysis | None  # the 3D-Jury paper's analyses, if they were asked for
    skipped: Mapping[str, str]  # why each target was left out
    notes: list[str]  # what was odd about the others
    rules: Mapping[str, MethodSummary]  # simple rules, tested against the first method
    estimates: EstimateChecks  # how true the estimates were


def summarise(
    outcomes: Sequence[Outcome],
    methods: Sequence[str],
    truth: str,
    bad_below: int,
    skipped: Mapping[str, str],
    notes: Sequence[str] = (),
) -> Evaluation:
    """QA groups follow the methods. 3D-Jury's analyses are made if the outcomes hold what they need."""
    known = [each for each in outcomes if truth in each.truth]
    unknown = {each.target: f"its true {truth} is not known" for each in outcomes if truth not in each.truth}
    qa_groups = sorted({name for each in known for name in each.scores if name not in each.parameters})
    targets = {each.target: summarise_target(each, truth) for each in known}
    return Evaluation(
        truth,
        {name: summarise_method(name, methods[0], list(targets.values())) for name in (*methods, *qa_groups)},
        targets,
        league(known, truth, methods[0]),
        analyse_jury(outcomes, bad_below),
        {**skipped, **unknown},
        [*notes, *(f"{each.target}: {note}" for each in known for note in each.notes)],
        summarise_rules(known, truth, methods[0]),
        check_estimates(outcomes),
    )
