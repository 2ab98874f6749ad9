"""The tables that the `evaluate` command prints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from itertools import starmap
from typing import TYPE_CHECKING, Any

import click

from metaserver.cli.output import note, print_table
from metaserver.wording import count

if TYPE_CHECKING:
    from metaserver.evaluation.estimate_checks import EstimateChecks
    from metaserver.evaluation.jury import JuryAnalysis
    from metaserver.evaluation.rankers import MethodSummary
    from metaserver.evaluation.summary import Evaluation

LEADING_SERVERS = 10
Row = dict[str, Any]
Table = tuple[str, list[Row], int]  # its caption, rows and decimals


def print_evaluation(evaluation: Evaluation, *, in_full: bool) -> None:
    tables = list(_ranker_tables(evaluation, None if in_full else LEADING_SERVERS))
    tables += _estimate_tables(evaluation.estimates)
    if in_full and evaluation.jury:
        tables += _jury_tables(evaluation.jury)
    for caption, rows, decimals in tables:
        if rows:
            click.echo(caption)
            print_table(rows, decimals)
            click.echo()
    if in_full and not evaluation.jury:
        note("The 3D-Jury analyses need natives.")


def _ranker_tables(evaluation: Evaluation, servers: int | None) -> Iterator[Table]:
    methods, league = evaluation.methods, evaluation.league[:servers]
    first = next(iter(methods))
    yield (
        f"Means over targets, against {evaluation.truth}; p is the paired t-test with {first}:",
        [_method_row(name, summary) for name, summary in methods.items()],
        3,
    )
    rules = [{"rule": row.pop("method"), **row} for row in starmap(_method_row, evaluation.rules.items())]
    yield "Simple rules, each on the targets where it can choose:", rules, 3
    classes = ", ".join(f"{means.targets} {level}" for level, means in methods[first].by_difficulty.items())
    rows = [_difficulty_row(name, summary) for name, summary in methods.items() if summary.by_difficulty]
    yield f"By difficulty ({classes}):", rows, 3
    yield (
        f"League table ({len(league)} of {len(evaluation.league)} servers), beside the pick of {first}:",
        [asdict(row) for row in league],
        3,
    )


def _estimate_tables(estimates: EstimateChecks) -> Iterator[Table]:
    rows = [
        {"measure": measure, "targets": check.targets, "mean error": check.error, "bias": check.bias}
        | {f"inside {level}%": share for level, share in check.coverage.items()}
        | {"width of 90%": check.width[90]}
        for measure, check in estimates.intervals.items()
    ]
    yield "Expected accuracy against the truth, and the share of models inside their intervals:", rows, 3
    rows = [
        {"models": check.models, "targets": check.targets, "values": rule, **asdict(found)}
        for check in estimates.residues
        for rule, found in check.rules.items()
    ]
    yield "Each residue's values against its true Cα lDDT:", rows, 3
    if estimates.probability:
        brier = estimates.probability
        yield (
            f"Probability of a right assembly: Brier score {brier.brier:.3f} on "
            f"{count(brier.targets, 'target')}; "
            f"the season's share of right models scores {brier.brier_of_share:.3f}:",
            [asdict(each) for each in brier.reliability],
            2,
        )


def _method_row(name: str, summary: MethodSummary) -> Row:
    def interval(statistic: str) -> str | None:
        ends = summary.intervals[statistic]
        return "{:.3f} to {:.3f}".format(*ends) if ends else None

    return {
        "method": name,
        "targets": summary.targets,
        "pearson": summary.pearson,
        "pearson 95%": interval("pearson"),
        "pearson p": summary.p_values["pearson"],
        "spearman": summary.spearman,
        "loss": summary.loss,
        "loss 95%": interval("loss"),
        "loss p": summary.p_values["loss"],
    }


def _difficulty_row(name: str, summary: MethodSummary) -> Row:
    return {"method": name} | {
        f"{level} {statistic}": getattr(means, statistic)
        for level, means in summary.by_difficulty.items()
        for statistic in ("pearson", "loss")
    }


def _jury_tables(jury: JuryAnalysis) -> Iterator[Table]:
    shown = {"name", "models", "correlation", "intercept", "slope", "residual_error"}
    yield "Correct residues by Jscore:", [line.model_dump(include=shown) for line in jury.lines], 2
    sums = [{"choice": choice, "maxsub": total} for choice, total in jury.summed_maxsub.items()]
    yield "Summed MaxSub of one model from each server and target, on 0-10:", sums, 1
    yield "Choosing among a server's models:", [asdict(each) for each in jury.selections], 1
    yield (
        f"Telling good models from those with under {jury.bad_below} correct residues:",
        [
            {key: value for key, value in asdict(each).items() if not key.startswith("curve")}
            for each in jury.reliabilities
        ],
        1,
    )
