"""The plan for assessing targets, made from the settings and a command's options."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metaserver.config.root import Config
from metaserver.errors import InputError
from metaserver.evaluation.cases import Case, files_in, raw_file
from metaserver.evaluation.jury import MODES
from metaserver.evaluation.outcome import CORRECT, MAXSUB, USUAL_TRUTH
from metaserver.evaluation.qa_files import QaFile, read_qa_file
from metaserver.evaluation.tables import read_groups
from metaserver.registry import Registry
from metaserver.scoring.calibration.profile import stored_profile
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.calibration.track_records import Results, record_measure
from metaserver.scoring.context import RankingContext, load_context
from metaserver.scoring.method_spec import check_method
from metaserver.scoring.request import RankRequest
from metaserver.structures.target import Target


@dataclass(frozen=True)
class EvaluationPlan:
    """What to find out about each target."""

    methods: Mapping[str, RankRequest]  # by the name to report
    measures: Sequence[str]  # of the truth; a target without the first is skipped
    context: Callable[[Target], RankingContext]
    groups: Mapping[str, str] = field(default_factory=dict)  # CASP group number -> server
    qa_files: Sequence[QaFile] = ()  # beyond those that lie with their targets
    checks_tables: bool = True  # whether to check that a table is its target's
    takes_any_truth: bool = False  # whether any of the measures will do, such as a table's DockQ alone
    single_model_scores: bool = False  # whether to compute them all, beside those that the methods read
    observes: bool = False  # whether to keep what fitting the estimators takes


def all_methods(config: Config, registry: Registry) -> list[str]:
    """The default first."""
    return list(dict.fromkeys([config.scoring.method, *sorted(registry.methods)]))


def group_names(config: Config) -> dict[str, str]:
    return read_groups(raw_file(config.evaluation.groups)) if config.evaluation.groups else {}


def make_plan(
    config: Config, registry: Registry, methods: Sequence[str], measures: Sequence[str], *, jury: bool = False
) -> EvaluationPlan:
    """It ranks without track records. `jury` adds what the 3D-Jury paper's analyses need."""
    methods = [*methods, *(MODES if jury else ())]
    for name in methods:
        registry.methods.named(name)
    for name in set(measures) - {USUAL_TRUTH}:
        registry.measures.named(name)
    context = replace(load_context(config, ""), track_records={})
    return EvaluationPlan(
        {name: RankRequest(name) for name in methods},
        list(dict.fromkeys([*measures, *((MAXSUB, CORRECT) if jury else ())])),
        lambda _: context,
        group_names(config),
    )


def with_parameters(
    plan: EvaluationPlan, registry: Registry, parameters: Mapping[str, Mapping[str, Any]]
) -> EvaluationPlan:
    """`parameters` are by method. A mistake in them is raised here, before any target is read."""
    methods = dict(plan.methods)
    for name, overrides in parameters.items():
        if name not in methods:
            raise InputError(f"parameters: {name} is not among the methods that are evaluated")
        if overrides:
            check_method(registry, plan.context(Target("any")), name, overrides)
            methods[name] = replace(methods[name], parameters=overrides)
    return replace(plan, methods=methods)


def with_track_records(plan: EvaluationPlan, results: Results, measure: str | None = None) -> EvaluationPlan:
    """Each target is ranked with the records from other molecules, in this measure or one that suits it."""

    def context(target: Target) -> RankingContext:
        preferred = measure or record_measure(target.is_complex, "protein" in target.kinds)
        records = results.track_records(TargetGroup(target.id, target.sequence), preferred)
        return replace(plan.context(target), track_records=records)

    return replace(plan, context=context)


def read_qa_files(paths: Iterable[Path], cases: Sequence[Case]) -> tuple[list[QaFile], list[str]]:
    """The season's QA files among some files and folders, and a note on each other file."""
    qa_files, notes = [], []
    targets = {case.id.lower() for case in cases}
    for file in (file for path in paths for file in files_in(path)):
        try:
            qa_files.append(qa_file := read_qa_file(raw_file(file)))
        except InputError as error:
            notes.append(str(error))
        else:
            if qa_file.target.lower() not in targets:
                notes.append(f"{file}: its TARGET, {qa_file.target!r}, is not in the season")
    return qa_files, notes


def overlap_notes(config: Config, targets: Iterable[str]) -> list[str]:
    """A note if the stored profile was fitted on the targets that it is now tested on."""
    profile = stored_profile(config.data)
    if not profile or set(profile.targets).isdisjoint(targets):
        return []
    fitted = ", ".join([*profile.parameters, *(["the estimates"] if profile.estimators else [])])
    return (
        [f"The stored profile fitted {fitted} on some of these targets, which flatters them."]
        if fitted
        else []
    )
