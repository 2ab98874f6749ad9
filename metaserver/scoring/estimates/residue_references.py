"""The models that vote on residues. They follow from the pool alone, whichever method ranked it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from weakref import WeakKeyDictionary

import numpy as np

from metaserver.scoring.local import compare_by_residue
from metaserver.scoring.pair_tasks import MOST_VALUES
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.sources import FULL_SOURCE
from metaserver.structures.arrays import Floats, Indexes

MOST_REFERENCES = 40


@dataclass(frozen=True)
class References:
    entries: Sequence[Entry]
    shares: Floats  # (R,) those of a source add up to one vote at most
    plddt: Floats  # (R, L) from 0 to 1
    agreement: Floats  # (R,) of each with the others


@dataclass(frozen=True)
class Comparison:
    """One model against the references other than itself."""

    others: Indexes  # (O,) among the references
    lddt: Floats  # (2, O, L) with the reference as the truth, then the model; NaN where either lacks it
    residues: Indexes  # (O, L) the residue of each that goes with the model's, once equal chains are matched

    def agreement(self, shares: Floats) -> float:
        """The mean over residues and over the others, by their (R,) shares; NaN if there is none."""
        weights = shares[self.others]
        total = weights @ (~np.isnan(self.lddt)).sum(axis=(0, 2))
        return float(weights @ np.nansum(self.lddt, axis=(0, 2)) / total) if total else np.nan


# A page asks several times for each state of a pool, and most arrivals change no reference.
_latest: WeakKeyDictionary[Pool, tuple[object, object, References]] = WeakKeyDictionary()


def references_of(whole: Ranking) -> References:
    """Of a ranking on the whole target."""
    ranked, known, references = _latest.get(whole.pool, (None, None, None))
    if references and ranked is whole.entries:
        return references
    entries, shares = _chosen(whole)
    key = [entry.model for entry in entries], shares.tolist()
    if references is None or known != key:
        agreement = [each.agreement(shares) for each in compare(whole.pool, entries, entries)]
        plddt = np.reshape([plddt_of(entry) for entry in entries], (-1, whole.pool.target.length))
        references = References(entries, shares, plddt, np.array(agreement, np.float32))
    _latest[whole.pool] = whole.entries, key, references
    return references


def compare(pool: Pool, entries: Sequence[Entry], references: Sequence[Entry]) -> Iterator[Comparison]:
    length, positions = pool.target.length, np.array([each.position for each in references])
    at_once = max(1, MOST_VALUES // max(len(references) * length, 1))
    for start in range(0, len(entries), at_once):
        some = entries[start : start + at_once]
        onward, residues = compare_by_residue(pool, some, references, "lddt", as_natives=True)
        back = (
            onward
            if some == references
            else compare_by_residue(pool, references, some, "lddt", as_natives=True)[0]
        )
        for row, entry in enumerate(some):
            others = np.flatnonzero(positions != entry.position)
            matched = residues[row, others]
            lddt = np.stack([onward[row, others], back[others[:, None], row, matched]])
            lddt[:, np.isnan(lddt).any(axis=0)] = np.nan
            yield Comparison(others, lddt, matched)


def plddt_of(entry: Entry) -> Floats:
    """(L,) from 0 to 1; NaN without one."""
    own = entry.model.confidence
    return np.full(len(entry.model.ca), np.nan, np.float32) if own is None else own / np.float32(100)


def _chosen(ranking: Ranking) -> tuple[list[Entry], Floats]:
    """Each source's first model comes before any source's second. Coordinates break ties, not names."""
    sources = defaultdict(list)
    members = (entry for entry in ranking.entries if entry.position >= 0)
    for entry in sorted(members, key=lambda one: (one.model.prediction.order or inf, one.model.fingerprint)):
        sources[ranking.family(entry)].append(entry)
    turns = sorted(
        (turn, entry.model.fingerprint, name)
        for name, own in sources.items()
        for turn, entry in enumerate(own[:MOST_REFERENCES])
    )[:MOST_REFERENCES]
    taken = Counter(name for *_, name in turns)
    # One file beside another source's many samples is not worth as much as they are together.
    sizes = {name: min(len(own), FULL_SOURCE) for name, own in sources.items()}
    shares = [sizes[name] / max(sizes.values()) / taken[name] for *_, name in turns]
    return [sources[name][turn] for turn, _, name in turns], np.array(shares, np.float32)
