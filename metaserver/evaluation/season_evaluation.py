"""Evaluates a season's folder from start to end: what notebooks and the `evaluate` command use."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from metaserver.config.root import Config
from metaserver.errors import InputError
from metaserver.evaluation import plans
from metaserver.evaluation.assessment import assess_all
from metaserver.evaluation.cases import Case, open_season
from metaserver.evaluation.model_table import model_rows
from metaserver.evaluation.outcome import USUAL_TRUTH, Outcome, usual_truth_of
from metaserver.evaluation.plans import EvaluationPlan
from metaserver.evaluation.summary import Evaluation, summarise
from metaserver.local_engine import PathLike, Plugins, as_config, engine_for
from metaserver.local_pool import ProgressBar, no_bar
from metaserver.scoring.calibration.track_records import Result, stored_results
from metaserver.scoring.engine import Engine
from metaserver.wording import some_of


class NothingToEvaluate(InputError):
    def __init__(self, season: Path, skipped: Mapping[str, str]) -> None:
        reasons = some_of([f"{target}: {reason}" for target, reason in skipped.items()], 1)
        super().__init__(f"{season}: no target can be evaluated ({reasons})")
        self.skipped = skipped


@dataclass(frozen=True)
class SeasonEvaluation(Evaluation):
    """How well each method ranked the targets."""

    outcomes: Sequence[Outcome] = field(repr=False, compare=False)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each model: its target and the target's group, the truth and every score."""
        return model_rows(self.outcomes, self.truth, list(self.methods))


def evaluate(
    season: PathLike,
    methods: str | Sequence[str] = (),
    *,
    parameters: Mapping[str, Mapping[str, Any]] | None = None,
    truth: str | None = None,
    qa: PathLike | Sequence[PathLike] = (),
    track_records: bool = False,
    jury: bool = False,
    single_model_scores: bool = True,
    threads: int | None = None,
    config: PathLike | Config | None = None,
    plugins: Plugins = None,
    engine: Engine | None = None,
    bar: ProgressBar = no_bar,
) -> SeasonEvaluation:
    """Measure how well methods, by default all, rank models whose truth is known.

    The `truth` is by default GDT_TS, or TM-score if no target holds protein.
    `parameters` are by method, as in `{"refall": {"similarity": "lddt"}}`. `jury` adds the 3D-Jury paper's
    analyses. `single_model_scores=False` saves computing the scores that only `rows` would show.
    """
    config, folder = as_config(config), Path(season)
    qa_paths = [Path(each) for each in _as_list(qa)]
    for path in (folder, *qa_paths):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder")
    with engine_for(config, threads, plugins, engine) as engine:
        registry = engine.registry
        names = list(dict.fromkeys(_as_list(methods))) or plans.all_methods(config, registry)
        plan = plans.make_plan(config, registry, names, [truth or USUAL_TRUTH], jury=jury)
        plan = plans.with_parameters(plan, registry, parameters or {})
        with open_season(folder, engine, config.limits) as cases:
            qa_files, notes = plans.read_qa_files(qa_paths, cases)
            if track_records:
                results = stored_results(config.data).adding(season_results(cases, plan))
                plan = plans.with_track_records(plan, results, truth)
                notes.append("Each target was ranked with track records from other molecules.")
            plan = replace(plan, qa_files=qa_files, single_model_scores=single_model_scores)
            outcomes, skipped = assess_season(folder, cases, plan, bar)
    notes += plans.overlap_notes(config, [each.target for each in outcomes])
    truth = truth or usual_truth_of(outcomes)
    summary = summarise(outcomes, names, truth, config.evaluation.bad_below, skipped, notes)
    return SeasonEvaluation(**vars(summary), outcomes=outcomes)


def assess_season(
    season: Path, cases: Sequence[Case], plan: EvaluationPlan, bar: ProgressBar
) -> tuple[list[Outcome], dict[str, str]]:
    """At least one outcome, and why each other target was skipped."""
    with bar(len(cases)) as progress:
        outcomes, skipped = assess_all(cases, plan, progress)
    if not outcomes:
        raise NothingToEvaluate(season, skipped)
    return outcomes, skipped


def season_results(cases: Sequence[Case], plan: EvaluationPlan) -> dict[str, Result]:
    """A pass over the truth alone, since pools are too large to keep until all of it is known."""
    outcomes, _ = assess_all(cases, replace(plan, methods={}, measures=plan.measures[:1]))
    return {each.target: each.result(plan.measures[0]) for each in outcomes}


def _as_list(one_or_more: Any) -> list[Any]:
    return [one_or_more] if isinstance(one_or_more, str | os.PathLike) else list(one_or_more)
