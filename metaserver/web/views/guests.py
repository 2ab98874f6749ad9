"""Where a visitor's models would rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from metaserver.evaluation.expectations import expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Receipt
from metaserver.web.views.agreement import STRIP_REFERENCES, Profile, Strip, profiles, rounded, strip_of
from metaserver.web.views.rows import Row, row_of

if TYPE_CHECKING:
    from metaserver.config.root import Config


@dataclass(frozen=True)
class Guest(Row):
    """Its `number` is negative, since it is not stored."""

    agreement: list[float | None]

    @property
    def strip(self) -> Strip:
        values = np.array(self.agreement, np.float32)
        return strip_of(Profile(values, ~np.isnan(values)))


@dataclass(frozen=True)
class Hearing:
    method: str
    among: int  # the models that they were ranked against
    pending_pairs: int
    models: list[Guest]
    receipts: list[Receipt]


def hearing_of(
    ranking: Ranking, guests: Sequence[tuple[int, Entry]], receipts: list[Receipt], config: Config
) -> Hearing:
    entries = [entry for _, entry in guests]
    expected = expectations(ranking, config, entries)
    models = [
        Guest(
            **vars(row_of(place, entry, expected.get(entry.position))), agreement=rounded(profile.agreement)
        )
        for (place, entry), profile in zip(guests, profiles(ranking, entries, STRIP_REFERENCES), strict=True)
    ]
    return Hearing(ranking.spec.method, len(ranking.scored), ranking.pending_pairs, models, receipts)
