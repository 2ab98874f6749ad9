"""Ranks one target by every method, and sets the truth beside the scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from metaserver.contract.consensus import Difficulty, difficulty
from metaserver.errors import InputError, PluginFailed
from metaserver.evaluation.cases import Case
from metaserver.evaluation.matching import Values, values_for
from metaserver.evaluation.observations import estimated, estimated_measures, observe
from metaserver.evaluation.outcome import GDT_TS, USUAL_TRUTH, Outcome, usual_truth
from metaserver.evaluation.plausibility import contradiction
from metaserver.evaluation.qa_files import QaFile, read_qa_file
from metaserver.evaluation.residue_checks import residue_errors
from metaserver.evaluation.rules import rule_measures
from metaserver.evaluation.tables import read_results
from metaserver.evaluation.truth import Truth, from_native, from_table, parts_taken, rows_of
from metaserver.registry import BUILT_IN
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.context import RankingContext
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.estimates.expectations import stored_form
from metaserver.scoring.method_spec import MethodSpec, resolve_quality
from metaserver.scoring.natives import NativeFit, fit_native, positions_of_native
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import Ranking, rank_ready
from metaserver.scoring.request import RankRequest
from metaserver.structures.arrays import Floats
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import Native
from metaserver.structures.model import Model
from metaserver.structures.target import Target

QA_PREFIX = "qa:"
TARGETS_AT_ONCE = 2  # one is read while another is scored


@dataclass(frozen=True)
class EvaluationPlan:
    """What to find out about each target."""

    methods: Mapping[str, RankRequest]  # by the name to report
    measures: Sequence[str]  # of the truth; a target without the first is skipped
    context: Callable[[Target], RankingContext]
    groups: Mapping[str, str] = field(default_factory=dict)  # CASP group number -> server
    qa_files: Sequence[QaFile] = ()  # beyond those that lie with their targets
    checks_tables: bool = True  # whether to note a table that contradicts its target
    takes_any_truth: bool = False  # whether any of the measures will do, such as a table's DockQ alone
    single_model_scores: bool = False  # whether to compute them all, beside those that the methods read
    observes: bool = False  # whether to keep what fitting the estimators takes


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
        self.measures = _measures(plan, self.pool.target)
        self.rankings: dict[str, Ranking] = {}
        self.native = self._read_native()
        self.fit: NativeFit | None = None
        self.names = self._names_without_native()
        if not self.names:
            raise InputError("its only model is the native")
        self.positions = np.array(list(self.names), np.intp)
        self.models = [self.pool.models[position] for position in self.names]

    def outcome(self) -> Outcome:
        truth = self._truth()
        scores, specs = self._rank()
        level, mean = self._difficulty() if scores else (None, None)
        default = self.rankings.get(METHOD)
        lddt = self._true_lddt() if default and default.scored and not default.pool.region else {}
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
            single_model_scores=self._quality_scores(
                self.pool.engine.registry.quality_measures, specs.values()
            )
            if self.plan.single_model_scores
            else {},
            own_numbers=self._quality_scores(rule_measures(self.pool.target) if scores else (), ()),
            estimates=estimated(default, self.names, truth)
            if default and is_calibrated(default.spec)
            else {},
            residues=residue_errors(default, lddt) if default and lddt else {},
            observations=observe(default, self.names, truth, lddt)
            if default and self.plan.observes
            else None,
            parameters={label: stored_form(spec.parameters) for label, spec in specs.items()},
            versions={label: spec.version for label, spec in specs.items()},
            plugin_versions=self.pool.engine.registry.versions(),
            notes=list(dict.fromkeys(self.notes)),
        )

    def _read_native(self) -> Native | None:
        if not self.case.native:
            return None
        try:
            native = Native(self.case.native)
            native.assemblies(self.pool.target)
        except InputError as error:
            if not self.case.table:
                raise
            self.notes.append(f"the native is not used: {error}")
            return None
        return native

    def _names_without_native(self) -> dict[int, str]:
        names = dict(self.pool.names)
        for position in positions_of_native(self.pool, self.native) if self.native else ():
            self.notes.append(f"{names.pop(position)} is the native itself, and is left out")
        return names

    def _truth(self) -> Truth:
        truth, measures, rows = Truth(), self.measures, []
        if self.case.table:
            if reason := self._contradiction(self.case.table):
                self.notes.append(f"{reason}: check that it is this target's table")
            rows = rows_of(self.case.id, self.names.values(), read_results(self.case.table))
            columns = from_table(rows, self.models, measures, self.plan.groups)
            truth.add("table", columns)
            if columns and not truth.values:
                self._without_table(f"{self.case.table.path} names none of the models, but {rows[0].model}")
        if self.native and (missing := [name for name in measures if name not in truth.values]):
            truth.add("native", self._from_native(self.native, missing))
        first = next(iter(truth.values), measures[0]) if self.plan.takes_any_truth else measures[0]
        if first not in truth.values:
            listed = ", ".join(sorted({name for row in rows for name in row.scores}))
            raise InputError(f"its true {first} is not known" + (listed and f"; the table has {listed}"))
        if unknown := np.isnan(truth.values[first]).sum():
            self.notes.append(f"{unknown} of {len(self.models)} models have no true score; they only vote")
        return truth

    def _from_native(self, native: Native, measures: Sequence[str]) -> dict[str, Values]:
        """An added similarity that fails costs only its own measures."""
        providers = self.pool.engine.registry.measures.providers
        groups: dict[str, list[str]] = {}
        for name in measures:
            is_added = providers.get(name, BUILT_IN) != BUILT_IN
            groups.setdefault(self.pool.engine.registry.source_of(name).name if is_added else "", []).append(
                name
            )
        fit = self._fit(native)
        columns: dict[str, Values] = {}
        for plugin, names in groups.items():
            try:
                columns |= from_native(fit, names)
            except PluginFailed as failure:
                if not plugin or self.measures[0] in names:
                    raise
                self.notes.append(str(failure))
        return columns

    def _fit(self, native: Native) -> NativeFit:
        if self.fit is None:
            self.fit = fit_native(self.pool.engine, native, self.pool.target, self.models)
            self.notes += parts_taken(self.fit)
        return self.fit

    def _true_lddt(self) -> dict[int, Floats]:
        """Of each residue, by position."""
        if not self.native:
            return {}
        return dict(zip(self.names, self._fit(self.native).by_residue("lddt"), strict=True))

    def _contradiction(self, table: RawFile) -> str | None:
        if not self.plan.checks_tables:
            return None
        native = self.case.native if self.native else None
        return contradiction(table, native, self.pool, (), self.plan.groups)

    def _without_table(self, reason: str) -> None:
        if not self.native:
            raise InputError(reason)
        self.notes.append(f"{reason}, so the native is the truth")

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
        context, resolved = self.plan.context(self.pool.target), {}
        for label, request in self.plan.methods.items():
            try:
                resolved[label] = request.resolve(self.pool, context)
            except (InputError, PluginFailed) as failure:
                self.notes.append(str(failure))
        return resolved

    def _quality_scores(self, measures: Iterable[str], methods: Iterable[MethodSpec]) -> dict[str, Values]:
        """With the parameters that a method used, or else as configured."""
        pool, context, scores = self.pool, self.plan.context(self.pool.target), {}
        used = {spec.measure: spec for method in methods for spec in method.needs.qualities}
        for name in measures:
            try:
                spec = used.get(name) or resolve_quality(
                    pool.engine.registry, context, name, None, pool.engine.runner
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


def _measures(plan: EvaluationPlan, target: Target) -> list[str]:
    """A season that also has proteins is judged by GDT_TS throughout, so an RNA needs that too."""
    first, *others = plan.measures
    firsts = [usual_truth(target.kinds), GDT_TS] if first == USUAL_TRUTH else [first]
    return list(
        dict.fromkeys([*firsts, *others, *(estimated_measures(target) if METHOD in plan.methods else ())])
    )


def _own_score(model: Model) -> float | None:
    if model.prediction.self_score is not None or model.confidence is None:
        return model.prediction.self_score
    return float(np.nanmean(model.confidence))
