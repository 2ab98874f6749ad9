"""Each residue's expected lDDT."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from metaserver.scoring.local import local_consensus
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats

REFERENCES = 50


def expected_lddt(ranking: Ranking, entries: Sequence[Entry]) -> Floats:
    """(entries, L) from 0 to 1: the mean of the model's own pLDDT and its lDDT to the references.

    NaN where the model lacks the residue, or where there is nothing to go on.
    """
    expected = local_consensus(ranking, entries, "lddt", REFERENCES)
    for row, entry in zip(expected, entries, strict=True):
        if entry.model.confidence is not None:
            own = entry.model.confidence / 100
            row[:] = np.where(np.isnan(row), own, (row + own) / 2)
    return expected
