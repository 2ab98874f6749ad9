"""Where a visitor's models would rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.residues import expected_lddt
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.files import Receipt
from metaserver.structures.model import Model
from metaserver.web.views.residues import (
    LocalScores,
    Strip,
    agreement_of,
    rounded,
    strip_of,
)
from metaserver.web.views.rows import ModelRow, row_of

if TYPE_CHECKING:
    from metaserver.config.root import Config


@dataclass(frozen=True)
class UploadRow(ModelRow):
    """Its `number` is negative, since it is not stored."""

    lddt: list[float | None]  # expected, from 0 to 1
    agreement: list[float | None]

    @property
    def strip(self) -> Strip:
        values = np.array(self.lddt, np.float32)
        return strip_of(LocalScores(values, ~np.isnan(values)))


@dataclass(frozen=True)
class UploadScores:
    method: str
    among: int  # the models that they were ranked against
    pending_pairs: int
    models: list[UploadRow]
    receipts: list[Receipt]


def upload_scores(
    ranking: Ranking,
    uploads: Sequence[tuple[int, Entry]],
    whole: Sequence[Model],
    receipts: list[Receipt],
    config: Config,
) -> UploadScores:
    """`whole` has the uploaded models as they were before a range cut them."""
    entries = [entry for _, entry in uploads]
    expected = expectations(ranking, config, entries)
    by_residue = expected_lddt(ranking, entries, whole), agreement_of(ranking, entries)
    models = [
        UploadRow(
            **vars(row_of(place, entry, expected.get(entry.position))),
            lddt=rounded(lddt, 4),
            agreement=rounded(agreement),
        )
        for (place, entry), lddt, agreement in zip(uploads, *by_residue, strict=True)
    ]
    return UploadScores(ranking.spec.method, len(ranking.scored), ranking.pending_pairs, models, receipts)
