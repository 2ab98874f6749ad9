"""Agreement along the chain, in the few bands that strips, plots and 3D views share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metaserver.scoring.local import estimated_error, local_consensus
from metaserver.scoring.pair_table import runs
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Floats, Mask
from metaserver.structures.target import Chain

Bands = NDArray[np.intp]

# Each pair is compared afresh for its residues, so a spread of references stands for a large jury.
STRIP_REFERENCES = 24
MODEL_REFERENCES = 200
BAND_EDGES = (3.5, 2.0, 1.0)  # estimated error in Å
ABSENT, UNKNOWN, WORST = -1, 0, 1
STRIP_CELLS = 150


@dataclass(frozen=True)
class LocalScores:
    """One model against its jury."""

    agreement: Floats  # (L,) from 0 to 100: the local S-score. NaN where there is nothing to say
    present: Mask

    @property
    def errors(self) -> Floats:
        return estimated_error(self.agreement)

    @property
    def bands(self) -> Bands:
        known = WORST + np.digitize(self.errors, BAND_EDGES)
        return np.where(self.present, np.where(np.isnan(self.agreement), UNKNOWN, known), ABSENT)


def local_scores(ranking: Ranking, entries: Sequence[Entry], most_references: int) -> list[LocalScores]:
    if not entries or not any(entry.weight > 0 for entry in ranking.entries):
        values = np.full((len(entries), ranking.pool.target.length), np.nan, np.float32)
    else:
        values = 100 * local_consensus(ranking, entries, "s-score", most_references)
    return [LocalScores(row, entry.model.present) for row, entry in zip(values, entries, strict=True)]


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
    found = local_scores(ranking, entries, STRIP_REFERENCES)
    return {entry.position: strip_of(local) for entry, local in zip(entries, found, strict=True)}


@dataclass(frozen=True)
class UnreliableRegions:
    """Where a model is probably wrong, as ranges that the range control takes, longest first."""

    strip: Strip
    share_within: float | None  # of the residues, estimated to be within 3.5 Å; None without a jury
    doubtful: list[str]
    missing: list[str]


def unreliable_regions(local: LocalScores, pool: Pool) -> UnreliableRegions:
    bands = local.bands
    share = float((bands > WORST).mean()) if (bands > UNKNOWN).any() else None
    return UnreliableRegions(
        strip_of(local, 600), share, _ranges(bands == WORST, pool), _ranges(bands == ABSENT, pool)
    )


def places(pool: Pool) -> list[tuple[Chain, int]]:
    """For each row of the pool's arrays, its chain in the whole target and its number there."""
    chains = pool.whole.target.chains
    whole = [(chain, number) for chain in chains for number in range(1, len(chain.sequence) + 1)]
    return [whole[row] for row in pool.region.residues] if pool.region else whole


def rounded(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else round(value, 2) for value in values.tolist()]


def _ranges(chosen: Mask, pool: Pool) -> list[str]:
    target = pool.whole.target
    whole = np.zeros(target.length, bool)
    whole[pool.region.residues if pool.region else slice(None)] = chosen
    spans = [(chain, start, stop) for chain in target.chains for start, stop in runs(whole[chain.span])]
    return [
        (f"{chain.id}:" if target.is_complex else "")
        + (f"{start + 1}–" if stop > start + 1 else "")
        + str(stop)
        for chain, start, stop in sorted(spans, key=lambda span: span[1] - span[2])
    ]
