"""How good each model really is: by a table of official scores, or else against the native."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from metaserver.errors import InputError
from metaserver.evaluation.matching import Values, values_for
from metaserver.evaluation.outcome import CORRECT
from metaserver.evaluation.tables import ACCESSION, Row
from metaserver.scoring.evidence import as_similarity
from metaserver.scoring.natives import NativeFit
from metaserver.structures.model import Model
from metaserver.wording import count

MOST_NOTES = 4


@dataclass
class Truth:
    values: dict[str, Values] = field(default_factory=dict)  # by measure
    sources: dict[str, str] = field(default_factory=dict)

    def add(self, source: str, columns: Mapping[str, Values]) -> None:
        for measure, values in columns.items():
            if not np.isnan(values).all():
                self.values[measure], self.sources[measure] = values, source


def rows_of(target_id: str, model_names: Iterable[str], table: Sequence[Row]) -> list[Row]:
    """A table may cover a whole season."""
    wanted = ids_of(target_id, model_names)
    rows = [row for row in table if plain_id(row.target) in wanted]
    if not rows:
        raise InputError(f"the table has no row for {target_id}; its first is for {table[0].target}")
    return rows


def ids_of(target_id: str, model_names: Iterable[str]) -> set[str]:
    """What a file may call the target. Models named by CASP's accession codes tell theirs too."""
    stated = (match["target"] for match in map(ACCESSION.fullmatch, model_names) if match)
    return {plain_id(name) for name in ("", target_id, re.sub(r"-QA\d*$", "", target_id), *stated)}


def plain_id(target_id: str) -> str:
    return target_id.casefold().removesuffix("-d1").removesuffix("o")


def from_table(
    rows: Sequence[Row], models: Sequence[Model], measures: Sequence[str], groups: Mapping[str, str]
) -> dict[str, Values]:
    predictions = [model.prediction for model in models]
    columns = {name: {row.model: row.scores[name] for row in rows if name in row.scores} for name in measures}
    return {name: values_for(predictions, column, groups) for name, column in columns.items() if column}


def from_native(fit: NativeFit, measures: Sequence[str]) -> dict[str, Values]:
    """Each measure as a similarity on the native's residues, so that higher is always better."""
    names = {measure: "jury-count" if measure == CORRECT else measure for measure in measures}
    scores = fit.scores(list(names.values()))
    columns = {measure: scores[name].astype(float) for measure, name in names.items()}
    for part, rows in fit.by_part():
        present = np.array([*(fit.models[row].present for row in rows), part.present])[:, part.present]
        for measure, name in names.items():
            # A blank counts as 0 beside other models' values. If all are blank, the native can't tell.
            if measure != CORRECT and not np.isnan(scores[name]).all():
                values = scores[name][[*rows, rows[-1]], None]  # it takes the reference from among the rows
                scaled = as_similarity(fit.engine, name, values, present, np.array([len(rows)]))
                columns[measure][rows] = scaled[:-1, 0]
    return columns


def parts_taken(fit: NativeFit) -> list[str]:
    """What was left out of the native or added to it, and for how many models."""
    uses = Counter(
        note for part in fit.parts for note in part.notes if note.startswith(("took chain", "lacks"))
    )
    return [
        f"the native: {note}, for {count(models, 'model')}" for note, models in uses.most_common(MOST_NOTES)
    ]
