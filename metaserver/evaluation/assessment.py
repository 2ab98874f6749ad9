"""Ranks one target by every method, and sets the truth beside the scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from metaserver.contract.consensus import Difficulty, difficulty
from metaserver.errors import InputError, PluginFailed
from metaserver.evaluation.cases import Case
from metaserver.evaluation.matching import Values, values_for
from metaserver.evaluation.observations import estimated, observe
from metaserver.evaluation.outcome import GDT_TS, Outcome
from metaserver.evaluation.plans import EvaluationPlan
from metaserver.evaluation.qa_files import QaFile, read_qa_file
from metaserver.evaluation.residue_checks import residue_errors
from metaserver.evaluation.rules import rule_measures
from metaserver.evaluation.target_truth import TargetTruth
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.estimates.expectations import stored_form
from metaserver.scoring.method_spec import MethodSpec, resolve_quality
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import Ranking, rank_ready
from metaserver.structures.model import Model

QA_PREFIX = "qa:"
TARGETS_AT_ONCE = 2  # one is read while another is scored


def assess_all(
    cases: Sequence[Case], plan: EvaluationPlan, progress: Callable[[int], None] | None = None
) -> tuple[list[Outcome], dict[str, str]]:
    """The outcomes, and why each other target was skipped."""
    outcomes, skipped = [], {}
    executor = ThreadPoolExecutor(TARGETS_AT_ONCE)
    try:
        for case, future in [(case, executor.submit(assess, case, plan)) for case in cases]:
            try:
                outcomes.append(future.result())
            except InputError as error:
                skipped[case.id] = str(error)
            if progress:
                progress(1)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    return outcomes, skipped


def assess(case: Case, plan: EvaluationPlan) -> Outcome:
    """InputError says why the target can't be evaluated."""
    if not (case.native or case.table):
        raise InputError("it has neither a native nor a table of scores")
    return _Assessment(case, plan).outcome()


class _Assessment:
    def __init__(self, case: Case, plan: EvaluationPlan) -> None:
        self.case, self.plan = case, plan
        self.notes: list[str] = []
        self.pool, refused = case.load()
        if refused:
            self.notes.append(
                f"refused {len(refused)} of its files, such as {refused[0].path}: {refused[0].detail}"
            )
        if not self.pool.names:
            raise InputError("; ".join(["it has no usable model", *self.notes]))
        self.context = plan.context(self.pool.target)
        self.rankings: dict[str, Ranking] = {}
        self.truth = TargetTruth(case, self.pool, plan, self.notes)
        self.names, self.models = self.truth.names, self.truth.models
        self.positions = np.array(list(self.names), np.intp)

    def outcome(self) -> Outcome:
        truth = self.truth.by_model()
        scores, specs = self._rank()
        level, mean = self._difficulty() if scores else (None, None)
        default = self.rankings.get(METHOD)
        lddt = self.truth.lddt_by_residue() if default and default.scored and not default.pool.region else {}
        estimates = estimated(default, self.names, truth) if default and is_calibrated(default.spec) else {}
        observations = observe(default, self.names, truth, lddt) if default and self.plan.observes else None
        single_model = self.pool.engine.registry.quality_measures if self.plan.single_model_scores else ()
        return Outcome(
            target=self.case.id,
            sequence=self.pool.target.sequence,
            is_complex=self.pool.target.is_complex,
            kinds=self.pool.target.kinds,
            difficulty=level,
            mean_pair_gdt_ts=mean,
            models=list(self.names.values()),
            servers=[model.prediction.server for model in self.models],
            orders=np.array([model.prediction.order for model in self.models], float),
            own_scores=np.array([_own_score(model) for model in self.models], float),
            truth=truth.values,
            sources=truth.sources,
            scores=scores | self._qa_scores(),
            single_model_scores=self._quality_scores(single_model, specs.values()),
            own_numbers=self._quality_scores(rule_measures(self.pool.target) if scores else (), ()),
            estimates=estimates,
            residues=residue_errors(default, lddt) if default and lddt else {},
            observations=observations,
            parameters={label: stored_form(spec.parameters) for label, spec in specs.items()},
            versions={label: spec.version for label, spec in specs.items()},
            plugin_versions=self.pool.engine.registry.versions(),
            notes=list(dict.fromkeys(self.notes)),
        )

    def _rank(self) -> tuple[dict[str, Values], dict[str, MethodSpec]]:
        resolved = self._resolve_methods()
        for pool, needs in {
            (self.pool, Needs((GDT_TS,))),
            *((pool, spec.needs) for pool, spec in resolved.values()),
        }:
            pool.pending(needs)  # opens every table first, so that one search fills them all
        scores = {}
        for label, (pool, spec) in resolved.items():
            try:
                pool.fill(spec.needs)
                ready = pool.ready(spec.needs)
                ready = ready[np.isin(ready, self.positions)]
                self.rankings[label] = rank_ready(pool, spec, ready, self.names)
            except PluginFailed as failure:
                self.notes.append(str(failure))
            else:
                entries = self.rankings[label].by_position
                found = [entries[each].score if each in entries else None for each in self.names]
                scores[label] = np.array(found, float)
        return scores, {label: spec for label, (_, spec) in resolved.items()}

    def _resolve_methods(self) -> dict[str, tuple[Pool, MethodSpec]]:
        """A plugin that can't say what it needs costs only its own row."""
        resolved = {}
        for label, request in self.plan.methods.items():
            try:
                resolved[label] = request.resolve(self.pool, self.context)
            except (InputError, PluginFailed) as failure:
                self.notes.append(str(failure))
        return resolved

    def _quality_scores(self, measures: Iterable[str], methods: Iterable[MethodSpec]) -> dict[str, Values]:
        """With the parameters that a method used, or else as configured."""
        pool, scores = self.pool, {}
        used = {spec.measure: spec for method in methods for spec in method.needs.qualities}
        for name in measures:
            try:
                spec = used.get(name) or resolve_quality(
                    pool.engine.registry, self.context, name, None, pool.engine.runner
                )
                scores[name] = pool.quality_values(spec, self.positions).per_model.astype(float)
            except (InputError, PluginFailed) as failure:
                self.notes.append(str(failure))
                scores[name] = np.full(len(self.positions), np.nan)
        return scores

    def _difficulty(self) -> tuple[Difficulty | None, float | None]:
        needs = Needs((GDT_TS,))
        self.pool.fill(needs)
        positions = np.intersect1d(self.pool.ready(needs), self.positions)
        if len(positions) < 2 or self.pool.target.is_mostly_nucleic:  # the classes were made for proteins
            return None, None
        return difficulty(self.pool.matrix(GDT_TS, positions), np.arange(len(positions)))

    def _qa_scores(self) -> dict[str, Values]:
        predictions = [model.prediction for model in self.models]
        scores = {}
        for each in sorted(self._qa_files(), key=lambda qa_file: qa_file.stage):
            values = values_for(predictions, each.scores, self.plan.groups)
            if np.isnan(values).all():
                self.notes.append(f"the QA file of {each.group} names none of the models")
            else:
                scores[QA_PREFIX + each.group] = values
        return scores

    def _qa_files(self) -> Iterable[QaFile]:
        yield from (each for each in self.plan.qa_files if each.target.lower() == self.case.id.lower())
        for file in self.case.qa_files:
            try:
                yield read_qa_file(file)
            except InputError as error:
                self.notes.append(str(error))


def _own_score(model: Model) -> float | None:
    if model.prediction.self_score is not None or model.confidence is None:
        return model.prediction.self_score
    return float(np.nanmean(model.confidence))
