"""Ranks a very large pool against a sample of references, then rescores the leaders against all."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import (
    Ranking,
    evidence_among,
    rank_evidence,
    rank_ready,
    with_models_set_aside,
)
from metaserver.structures.arrays import Floats, Indexes

SMALLEST_SAMPLE = 10
EXACT_LEADERS = 10  # rescoring goes on until this many at the top are exact


class Sampler:
    """Holds a square matrix in which each reference outside the sample is stood in for by one inside.

    Methods so see the whole pool with its servers and need to know nothing of sampling. Making a
    model exact replaces its row.
    """

    def __init__(
        self, pool: Pool, size: int, measures: Iterable[str], names: Mapping[int, str] | None = None
    ) -> None:
        if size < SMALLEST_SAMPLE:
            raise InputError(f"sample: it takes at least {SMALLEST_SAMPLE} references")
        self.pool, self.size, self.measures = pool, size, tuple(dict.fromkeys(measures))
        self._names = pool.names if names is None else names
        self._named = {position: (name, pool.models[position]) for position, name in self._names.items()}
        self._models = [model for _, model in self._named.values()]
        self._exact = np.zeros(len(self._models), bool)
        self._matrices: dict[str, Floats] = {}

    @property
    def saves_work(self) -> bool:
        return self.expected_pairs < len(self._models) ** 2 // 2

    @property
    def expected_pairs(self) -> int:
        """For each plugin, if the first leaders stay ahead."""
        return len(self._models) * (self.size + self.size // 2)

    def rank(self, spec: MethodSpec, progress: Progress = ignore_progress) -> Ranking:
        pool = self.pool
        pool.fill(Needs(qualities=spec.needs.qualities))
        if not all(map(pool.applies, spec.needs.measures)):
            return rank_ready(pool, spec, np.array(list(self._names)), self._names)
        if not self._matrices:
            self._compare_with_sample(progress)
        row_of = {position: row for row, position in enumerate(self._named)}
        failed = {
            each
            for scores in pool.failed_models(Needs(qualities=spec.needs.qualities))
            for each in scores.reasons
        }
        named = {position: model for position, model in self._named.items() if position not in failed}
        kept = [row_of[position] for position in named]
        cells: Any = np.ix_(kept, kept) if len(named) < len(self._named) else ...
        leaders = self.size // 2
        while True:
            matrices = {name: self._matrices[name][cells] for name in spec.needs.measures}
            ranking = rank_evidence(pool, spec, named, evidence_among(pool, spec, named, matrices))
            rows = np.array([row_of[entry.position] for entry in ranking.entries])
            if self._exact[rows[:leaders]].all():
                return with_models_set_aside(self._labelled(ranking, self._exact[rows]), self._names)
            self._make_exact(rows[: max(leaders, 2 * EXACT_LEADERS)], progress)
            leaders = EXACT_LEADERS

    def _compare_with_sample(self, progress: Progress) -> None:
        sample, stand_ins = np.unique(self._stand_ins(), return_inverse=True)
        for name, rows in self._rows(sample, progress).items():
            self._matrices[name] = np.ascontiguousarray(rows.T).take(stand_ins, axis=1)
            self._matrices[name][sample] = rows
        self._exact[sample] = True

    def _make_exact(self, rows: Indexes, progress: Progress) -> None:
        rows = rows[~self._exact[rows]]
        for name, values in self._rows(rows, progress).items():
            self._matrices[name][rows] = values
        self._exact[rows] = True

    def _rows(self, rows: Indexes, progress: Progress) -> dict[str, Floats]:
        some = [self._models[row] for row in rows]
        return self.pool.engine.compare(
            self.pool.target, some, self._models, self.measures, progress=progress
        )

    def _stand_ins(self) -> Indexes:
        """For each model, the row that speaks for it: one from its own server wherever the size allows."""
        servers = np.array([model.prediction.server for model in self._models])
        lots = np.array([zlib.crc32(name.encode(errors="replace")) for name in self._names.values()])
        by_server = np.lexsort((lots, servers))
        sources, counts = np.unique(servers, return_counts=True)
        if len(sources) > self.size // 2:
            groups = [(by_server, self.size)]
        else:
            members = np.split(by_server, np.cumsum(counts)[:-1])
            spare = self.size - len(sources)
            groups = [(rows, 1 + spare * len(rows) // len(servers)) for rows in members]
        stand_ins = np.empty(len(servers), np.intp)
        for rows, size in groups:
            for stratum in np.array_split(rows, min(size, len(rows))):
                stand_ins[stratum] = stratum[0]
        return stand_ins

    def _labelled(self, ranking: Ranking, exact: np.ndarray) -> Ranking:
        entries = [
            replace(entry, sampled=not is_exact)
            for entry, is_exact in zip(ranking.entries, exact.tolist(), strict=True)
        ]
        top = int(np.argmin(exact)) if not exact.all() else len(exact)
        note = (
            f"Sampled: models are scored against about {self.size} of {len(entries)} references. "
            f"The top {top} were then compared with all."
        )
        return replace(ranking, entries=entries, notes=[note, *ranking.notes], sample=self.size)
