"""What goes into the B column of a written model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.scoring.estimates.residues import expected_lddt
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.model import Model

B_COLUMN = (
    "The B column holds each residue's expected lDDT, from 0 to 100. Where there is no estimate, as for DNA, "
    "it holds the model's own confidence or else 25 to 50 by burial."
)
CONTACT_DISTANCE = 10.0


def b_columns(ranking: Ranking, entries: Sequence[Entry]) -> list[Floats]:
    """(L,) for each, on the whole target even where a range ranked them."""
    whole = ranking.on_whole_target()
    entries = [whole.by_position[entry.position] for entry in entries]
    expected = 100 * expected_lddt(whole, entries)
    return [_without_blanks(values, entry.model) for values, entry in zip(expected, entries, strict=True)]


def _without_blanks(expected: Floats, model: Model) -> Floats:
    """CASP rejects a constant column, which only copies of one model without pLDDT would give."""
    known = expected[~np.isnan(expected)]
    if not len(known) or not np.ptp(known.round(2)):
        expected = np.full_like(expected, np.nan)
    if np.isnan(expected[model.present]).any():
        expected = np.where(
            np.isnan(expected), _burial(model) if model.confidence is None else model.confidence, expected
        )
    return np.nan_to_num(expected)


def _burial(model: Model) -> Floats:
    from scipy.spatial import KDTree

    present = model.present
    ca = model.ca[present]
    neighbours = KDTree(ca).query_ball_point(ca, CONTACT_DISTANCE, return_length=True)
    from_ends = np.minimum(np.arange(len(ca)), np.arange(len(ca))[::-1])
    buried = np.zeros(len(present), np.float32)
    buried[present] = 25 + 20 * neighbours / neighbours.max() + np.minimum(from_ends, 5)
    return buried
