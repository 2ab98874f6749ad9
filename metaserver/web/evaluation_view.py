"""What the evaluation's page and its self-contained report both show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from metaserver.evaluation.jury import ONLINE_MODE
from metaserver.evaluation.outcome import CORRECT, Outcome
from metaserver.evaluation.rankers import STATISTICS
from metaserver.evaluation.regression import Points
from metaserver.evaluation.summary import Evaluation
from metaserver.web.evaluation_plots import Axis, difficulty_plot, line_plot, reliability_plot, score_plot
from metaserver.web.templating import standalone

BASELINE = "refall"  # what the MUFOLD-WQA paper measures against


def analyses(evaluation: Evaluation, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """The context of evaluation/analyses.html."""
    first, *others = evaluation.methods
    compared = [first, *([BASELINE] if BASELINE in others else others[:1])]
    jscores = Points.of(outcomes, ONLINE_MODE, CORRECT)
    lines = evaluation.jury.lines if evaluation.jury else []
    return {
        "evaluation": evaluation,
        "first": first,
        "axes": {statistic: _axis(evaluation, statistic) for statistic in STATISTICS},
        "score_plot": score_plot(Points.of(outcomes, first, evaluation.truth), first, evaluation.truth),
        "difficulty_plot": difficulty_plot(list(evaluation.targets.values()), compared),
        "reliability_plot": (check := evaluation.estimates.probability) and reliability_plot(check),
        "line_plots": [(line, line_plot(jscores, line)) for line in lines],
    }


def report_html(evaluation: Evaluation, outcomes: Sequence[Outcome], season: str) -> str:
    return standalone("evaluation/report.html", season=season, **analyses(evaluation, outcomes))


def _axis(evaluation: Evaluation, statistic: str) -> Axis:
    """One scale for all methods' intervals."""
    ends = [end for method in evaluation.methods.values() for end in method.intervals[statistic] or ()]
    return Axis.around(statistic, ends or [0, 1])
