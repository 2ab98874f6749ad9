"""Decides between a target's table and its native, and which of its models count."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from metaserver.errors import InputError, PluginFailed
from metaserver.evaluation.cases import Case
from metaserver.evaluation.matching import Values
from metaserver.evaluation.observations import estimated_measures
from metaserver.evaluation.outcome import GDT_TS, USUAL_TRUTH, usual_truth
from metaserver.evaluation.plans import EvaluationPlan
from metaserver.evaluation.plausibility import contradiction
from metaserver.evaluation.tables import Row, read_results
from metaserver.evaluation.truth import Truth, from_native, from_table, parts_taken, rows_of
from metaserver.registry import BUILT_IN
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.natives import NativeFit, fit_native, positions_of_native
from metaserver.scoring.pool import Pool
from metaserver.structures.arrays import Floats
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import Native
from metaserver.structures.target import Target


class TargetTruth:
    """It adds what was odd to `notes`, and raises InputError if there is no truth to be had."""

    def __init__(self, case: Case, pool: Pool, plan: EvaluationPlan, notes: list[str]) -> None:
        self.case, self.pool, self.plan, self.notes = case, pool, plan, notes
        self.measures = _measures(plan, pool.target)
        self.native = self._read_native()
        self._fitted: NativeFit | None = None
        self.names = dict(pool.names)  # by position, without copies of the native
        for position in positions_of_native(pool, self.native) if self.native else ():
            notes.append(f"{self.names.pop(position)} is the native itself, and is left out")
        if not self.names:
            raise InputError("its only model is the native")
        self.models = [pool.models[position] for position in self.names]

    def by_model(self) -> Truth:
        truth, measures = Truth(), self.measures
        rows = self._add_table(truth, self.case.table) if self.case.table else []
        if self.native and (missing := [name for name in measures if name not in truth.values]):
            truth.add("native", self._from_native(missing))
        first = next(iter(truth.values), measures[0]) if self.plan.takes_any_truth else measures[0]
        if first not in truth.values:
            listed = ", ".join(sorted({name for row in rows for name in row.scores}))
            raise InputError(f"its true {first} is not known" + (listed and f"; the table has {listed}"))
        if unknown := np.isnan(truth.values[first]).sum():
            self.notes.append(f"{unknown} of {len(self.models)} models have no true score; they only vote")
        return truth

    def lddt_by_residue(self) -> dict[int, Floats]:
        """By position. It takes a native."""
        return dict(zip(self.names, self._fit.by_residue("lddt"), strict=True)) if self.native else {}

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

    def _add_table(self, truth: Truth, table: RawFile) -> list[Row]:
        """Returns the rows that were used."""
        native, groups = self.case.native if self.native else None, self.plan.groups
        found = contradiction(table, native, self.pool, (), groups) if self.plan.checks_tables else None
        if found and found.is_conclusive:
            self._pass_over_table(found.reason)
            return []
        if found:
            self.notes.append(f"{found.reason}: check that it is this target's table")
        rows = rows_of(self.case.id, self.names.values(), read_results(table))
        columns = from_table(rows, self.models, self.measures, groups)
        truth.add("table", columns)
        if columns and not truth.values:
            self._pass_over_table(f"{table.path} names none of the models, but {rows[0].model}")
        return rows

    def _pass_over_table(self, reason: str) -> None:
        if not self.native:
            raise InputError(reason)
        self.notes.append(f"{reason}, so the native is the truth")

    def _from_native(self, measures: Sequence[str]) -> dict[str, Values]:
        """An added similarity that fails costs only its own measures."""
        registry, by_plugin = self.pool.engine.registry, defaultdict(list)
        for name in measures:
            is_added = registry.measures.providers.get(name, BUILT_IN) != BUILT_IN
            by_plugin[registry.source_of(name).name if is_added else None].append(name)
        columns: dict[str, Values] = {}
        for added_plugin, names in by_plugin.items():
            try:
                columns |= from_native(self._fit, names)
            except PluginFailed as failure:
                if not added_plugin or self.measures[0] in names:
                    raise
                self.notes.append(str(failure))
        return columns

    @property
    def _fit(self) -> NativeFit:
        assert self.native
        if self._fitted is None:
            self._fitted = fit_native(self.pool.engine, self.native, self.pool.target, self.models)
            self.notes += parts_taken(self._fitted)
        return self._fitted


def _measures(plan: EvaluationPlan, target: Target) -> list[str]:
    """A season that also has proteins is judged by GDT_TS throughout, so an RNA needs that too."""
    first, *others = plan.measures
    firsts = [usual_truth(target.kinds), GDT_TS] if first == USUAL_TRUTH else [first]
    return list(
        dict.fromkeys([*firsts, *others, *(estimated_measures(target) if METHOD in plan.methods else ())])
    )
