"""The parts of a chain that are each likely to be right, while their placement is unsure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from metaserver.scoring.estimates.residue_references import references_of
from metaserver.scoring.estimates.residues import CONFIDENT, expected_from, votes_on
from metaserver.scoring.estimates.rigid_units import distances, rigid_units
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.region import first_copies, ranges_of
from metaserver.scoring.sources import FULL_SOURCE
from metaserver.structures.arrays import Floats, Indexes

# Of a reference's standing. The vote's own power would silence it for the very hinge that it shows.
POWER = 4
PAE_AS_DISTANCE = 0.25  # a residue's error in space is several times that of one distance to it


@dataclass(frozen=True)
class Domain:
    chain: str  # it stands for its equal copies
    range: str  # as `--range` takes it
    residues: int
    lddt: float  # expected, the mean over its residues


def domains(ranking: Ranking, entry: Entry | None = None) -> list[Domain]:
    """The domains of a model, by default the leader, that are each sure while their placement is not.

    Each has its `chain`, a `range` to rank on, and its expected `lddt`. The ranking's own range is ignored.
    """
    whole = ranking.on_whole_target()
    if not (entry := entry or next(iter(ranking.scored), None)):
        return []
    entry, target = whole.by_position[entry.position], whole.pool.target
    (votes,) = votes_on(whole, [entry])
    lddt = expected_from(votes, whole)
    others = [each for each in references_of(whole).entries if each.position != entry.position]
    weights = np.append(votes.shares[:-1], 1 / FULL_SOURCE) * votes.standing({}) ** POWER
    pae = cache(partial(_pae, whole, entry))

    def errors_among(start: int, rows: Indexes) -> Floats:
        errors = _spread([each.model.ca[start + rows] for each in (*others, entry)], weights)
        if (stated := pae()) is None:
            return errors
        stated = stated[np.ix_(start + rows, start + rows)]
        return np.asarray(np.fmax(errors, PAE_AS_DISTANCE * (stated + stated.T) / 2))

    found = []
    for chain in first_copies(target):
        is_sure = (lddt[chain.span] >= CONFIDENT) & (chain.kind == "protein")
        for unit in rigid_units(entry.model.ca[chain.span], is_sure, partial(errors_among, chain.start)):
            chosen = np.zeros(target.length, bool)
            chosen[chain.span] = unit
            mean = round(float(np.nanmean(lddt[chosen])), 4)
            found.append(Domain(chain.id, ",".join(ranges_of(chosen, target)), int(unit.sum()), mean))
    return found


def domains_in_words(found: Sequence[Domain]) -> str:
    each = "; ".join(f"{domain.range} (expected lDDT {domain.lddt:.2f})" for domain in found)
    return f"The leader's domains are each likely to be right, but their placement is unsure: {each}."


def _spread(traces: Sequence[Floats], weights: Floats) -> Floats:
    """How far each distance of the last trace is from the same in all, on average."""
    own = distances(traces[-1])
    totals, counts = np.zeros(own.shape), np.zeros(own.shape)
    for trace, weight in zip(traces, weights.tolist(), strict=True):
        gaps = np.abs(distances(trace) - own)
        totals += weight * np.fmax(gaps, 0)
        counts += weight * ~np.isnan(gaps)
    return (totals / counts).astype(np.float32)


def _pae(whole: Ranking, entry: Entry) -> Floats | None:
    """Its own or, since some predictors give only one, that of the best sample from its source."""
    siblings = (each for each in whole.entries if whole.family(each) == whole.family(entry))
    holder = next((each for each in (entry, *siblings) if each.model.prediction.pae_file), None)
    return whole.pool.engine.pae_of(holder.model) if holder else None
