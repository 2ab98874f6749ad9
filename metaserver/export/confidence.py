"""What goes into the B column of a written model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.scoring.local import MOST_REFERENCES, local_confidence
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.model import Model

B_COLUMN = "The B column holds each residue's agreement with the other models, from 0 to 100."
CONTACT_DISTANCE = 10.0


def b_columns(ranking: Ranking, entries: Sequence[Entry]) -> list[Floats]:
    """(L,) for each, on the whole target even where a range ranked them."""
    whole = ranking.on_whole_target()
    entries = [whole.by_position[entry.position] for entry in entries]
    confidence = local_confidence(whole, entries, MOST_REFERENCES)
    return [_never_constant(values, entry.model) for values, entry in zip(confidence, entries, strict=True)]


def _never_constant(confidence: Floats, model: Model) -> Floats:
    """CASP rejects a constant column, which a lone model or a pool of copies would give.

    Then the model's own confidence stands in or, failing that, how buried each residue is.
    """
    present = model.present
    for values in (confidence, model.confidence):
        if values is not None and np.ptp(np.nan_to_num(values[present]).round(2)) > 0:
            return np.nan_to_num(values)
    from scipy.spatial import KDTree

    ca = model.ca[present]
    neighbours = KDTree(ca).query_ball_point(ca, CONTACT_DISTANCE, return_length=True)
    from_ends = np.minimum(np.arange(len(ca)), np.arange(len(ca))[::-1])
    buried = np.zeros(len(present), np.float32)
    buried[present] = 25 + 20 * neighbours / neighbours.max() + np.minimum(from_ends, 5)
    return buried
