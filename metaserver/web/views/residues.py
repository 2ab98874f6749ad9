"""The expected lDDT along the chain, in the few bands that strips, plots and 3D views share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.scoring.estimates.domains import Domain, domains
from metaserver.scoring.estimates.residues import CONFIDENT, expected_lddt
from metaserver.scoring.local import MOST_REFERENCES, local_consensus
from metaserver.scoring.pair_table import runs
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.region import ranges_of
from metaserver.structures.arrays import Floats, Mask
from metaserver.web.views.by_model import kept_by_model
from metaserver.web.views.names import named_target, whole_rows
from metaserver.web.views.tracks import Segment, chain_segments

Bands = NDArray[np.intp]

BAND_EDGES = (0.5, CONFIDENT, 0.9)  # as pLDDT is read
ABSENT, UNKNOWN, WORST = -1, 0, 1
STRIP_CELLS = 150


@dataclass(frozen=True)
class LocalScores:
    lddt: Floats  # (L,) expected, from 0 to 1. NaN where there is nothing to say
    present: Mask

    @property
    def bands(self) -> Bands:
        known = WORST + np.digitize(self.lddt, BAND_EDGES)
        return np.where(self.present, np.where(np.isnan(self.lddt), UNKNOWN, known), ABSENT)


def local_scores(ranking: Ranking, entries: Sequence[Entry]) -> list[LocalScores]:
    return kept_by_model(_local_scores, ranking, entries) if entries else []


def _local_scores(ranking: Ranking, entries: Sequence[Entry]) -> list[LocalScores]:
    values = expected_lddt(ranking, entries)
    return [LocalScores(row, entry.model.present) for row, entry in zip(values, entries, strict=True)]


def domains_of(ranking: Ranking, entry: Entry) -> list[Domain]:
    """None for a model outside the ranking."""
    return kept_by_model(_domains, ranking, [entry])[0] if entry.position in ranking.by_position else []


def _domains(ranking: Ranking, entries: Sequence[Entry]) -> list[list[Domain]]:
    return [domains(ranking, entry) for entry in entries]


def agreement_of(ranking: Ranking, entries: Sequence[Entry]) -> Floats:
    """(entries, L) from 0 to 100: the local S-score against the jury. NaN where there is nothing to say."""
    if not entries or not any(entry.weight > 0 for entry in ranking.entries):
        return np.full((len(entries), ranking.pool.target.length), np.nan, np.float32)
    return 100 * local_consensus(ranking, entries, "s-score", MOST_REFERENCES)


@dataclass(frozen=True)
class Strip:
    width: int
    paths: dict[int, str]  # band -> SVG path


def strip_of(local: LocalScores, cells: int = STRIP_CELLS) -> Strip:
    bands = local.bands
    if len(bands) > cells:
        bands = bands[np.linspace(0, len(bands) - 1, cells).round().astype(int)]
    paths = {
        band: "".join(f"M{start} 1h{stop - start}" for start, stop in runs(bands == band))
        for band in np.unique(bands[bands != ABSENT]).tolist()
    }
    return Strip(len(bands), paths)


def strips(ranking: Ranking, entries: Sequence[Entry]) -> dict[int, Strip]:
    """By position in the pool."""
    found = kept_by_model(_strips, ranking, entries) if entries else []
    return {entry.position: strip for entry, strip in zip(entries, found, strict=True)}


def _strips(ranking: Ranking, entries: Sequence[Entry]) -> list[Strip]:
    return list(map(strip_of, local_scores(ranking, entries)))


@dataclass(frozen=True)
class UnreliableRegions:
    """Where a model is probably wrong, as ranges that the range control takes, longest first."""

    strip: Strip
    share_confident: float | None  # of the residues with an estimate; None if there are none
    doubtful: list[str]  # with an expected lDDT under 0.7
    missing: list[str]
    unknown: list[str]  # modelled, but without an estimate
    chains: dict[str, Segment]  # along the strip


def unreliable_regions(local: LocalScores, pool: Pool, entry: Entry) -> UnreliableRegions:
    bands = local.bands
    is_known, is_confident = bands > UNKNOWN, local.lddt >= CONFIDENT
    share = float(is_confident[is_known].mean()) if is_known.any() else None
    doubtful, missing, unknown = (
        _ranges(chosen, pool, entry)
        for chosen in (is_known & ~is_confident, bands == ABSENT, bands == UNKNOWN)
    )
    chains = chain_segments(named_target(pool, entry))
    return UnreliableRegions(strip_of(local, 600), share, doubtful, missing, unknown, chains)


def rounded(values: Floats, decimals: int = 2) -> list[float | None]:
    return [None if math.isnan(value) else round(value, decimals) for value in values.tolist()]


def _ranges(chosen: Mask, pool: Pool, entry: Entry) -> list[str]:
    whole = np.zeros(pool.whole.target.length, bool)
    whole[whole_rows(pool, entry)] = chosen
    ranges = ranges_of(whole, named_target(pool.whole, entry), dash="–")
    return sorted(ranges, key=lambda name: -ranges[name])
