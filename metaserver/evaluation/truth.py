"""How good each model really is: by a table of official scores, or else against the native."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from metaserver.errors import InputError
from metaserver.evaluation.matching import Values, values_for
from metaserver.evaluation.outcome import CORRECT
from metaserver.evaluation.tables import ACCESSION, Row
from metaserver.scoring.evidence import as_similarity
from metaserver.scoring.pool import Pool
from metaserver.structures.model import Model

SAME_PLACE = 0.01  # Å


@dataclass
class Truth:
    values: dict[str, Values] = field(default_factory=dict)  # by measure
    sources: dict[str, str] = field(default_factory=dict)

    def add(self, source: str, columns: Mapping[str, Values]) -> None:
        for measure, values in columns.items():
            if not np.isnan(values).all():
                self.values[measure], self.sources[measure] = values, source


def rows_of(target_id: str, model_names: Iterable[str], table: Sequence[Row]) -> list[Row]:
    """A table may cover a whole season. Models named by CASP's accession codes tell their target too."""
    stated = (match["target"] for match in map(ACCESSION.fullmatch, model_names) if match)
    wanted = {_plain_id(name) for name in ("", target_id, *stated)}
    rows = [row for row in table if _plain_id(row.target) in wanted]
    if not rows:
        raise InputError(f"the table has no row for {target_id}; its first is for {table[0].target}")
    return rows


def _plain_id(target_id: str) -> str:
    return target_id.casefold().removesuffix("-d1").removesuffix("o")


def from_table(
    rows: Sequence[Row], models: Sequence[Model], measures: Sequence[str], groups: Mapping[str, str]
) -> dict[str, Values]:
    predictions = [model.prediction for model in models]
    columns = {name: {row.model: row.scores[name] for row in rows if name in row.scores} for name in measures}
    return {name: values_for(predictions, column, groups) for name, column in columns.items() if column}


def from_native(
    pool: Pool, models: Sequence[Model], native: Model, measures: Sequence[str]
) -> dict[str, Values]:
    """Each measure as a similarity on the native's residues, so that higher is always better."""
    names = {measure: "jury-count" if measure == CORRECT else measure for measure in measures}
    matrices = pool.engine.compare(pool.target, models, [native], list(names.values()), against_native=True)
    present = np.array([model.present for model in (*models, native)])[:, native.present]
    columns = {}
    for measure, name in names.items():
        values = matrices[name]
        if measure != CORRECT and pool.applies(name):
            with_native = np.vstack([values, values[-1:]])  # it takes the reference from among the rows
            values = as_similarity(pool.engine, name, with_native, present, np.array([len(models)]))[:-1]
        columns[measure] = values[:, 0].astype(float)
    return columns


def is_copy(model: Model, native: Model) -> bool:
    """Whether a supposed model is the native under another name, wherever it lies in space."""
    if not np.array_equal(model.present, native.present):
        return False
    first, second = (each.ca[native.present].astype(float) for each in (model, native))
    radii = [np.linalg.norm(ca - ca.mean(axis=0), axis=1) for ca in (first, second)]
    return bool(np.abs(radii[0] - radii[1]).max() < SAME_PLACE)
