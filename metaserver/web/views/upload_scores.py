"""Where a visitor's models would rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Receipt
from metaserver.web.views.agreement import (
    STRIP_REFERENCES,
    LocalScores,
    Strip,
    local_scores,
    rounded,
    strip_of,
)
from metaserver.web.views.rows import ModelRow, row_of

if TYPE_CHECKING:
    from metaserver.config.root import Config


@dataclass(frozen=True)
class UploadRow(ModelRow):
    """Its `number` is negative, since it is not stored."""

    agreement: list[float | None]

    @property
    def strip(self) -> Strip:
        values = np.array(self.agreement, np.float32)
        return strip_of(LocalScores(values, ~np.isnan(values)))


@dataclass(frozen=True)
class UploadScores:
    method: str
    among: int  # the models that they were ranked against
    pending_pairs: int
    models: list[UploadRow]
    receipts: list[Receipt]


def upload_scores(
    ranking: Ranking, uploads: Sequence[tuple[int, Entry]], receipts: list[Receipt], config: Config
) -> UploadScores:
    entries = [entry for _, entry in uploads]
    expected = expectations(ranking, config, entries)
    models = [
        UploadRow(
            **vars(row_of(place, entry, expected.get(entry.position))), agreement=rounded(local.agreement)
        )
        for (place, entry), local in zip(
            uploads, local_scores(ranking, entries, STRIP_REFERENCES), strict=True
        )
    ]
    return UploadScores(ranking.spec.method, len(ranking.scored), ranking.pending_pairs, models, receipts)
