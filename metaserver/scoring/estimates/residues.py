"""Each residue's expected lDDT: the one value behind B columns, colours and doubtful stretches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.estimates.residue_references import compare, plddt_of, references_of
from metaserver.scoring.estimates.residue_votes import Votes, tally
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.model import Model
from metaserver.structures.target import Target

CONFIDENT = 0.7  # as pLDDT is read. A residue below it is doubtful.


def expected_lddt(
    ranking: Ranking,
    entries: Sequence[Entry],
    external: Sequence[Model] = (),
    progress: Progress = ignore_progress,
) -> Floats:
    """Each residue's expected lDDT: (entries, L) from 0 to 1, NaN where it is missing or unknown.

    The values don't depend on the ranking's method or range, nor on which other entries are asked for.
    Entries from outside the pool that were cut to a range need their whole models, as `external`.
    """
    whole, region = ranking.on_whole_target(), ranking.pool.region
    if region:
        models = [(external[~at] if (at := each.position) < 0 else whole.pool.models[at]) for each in entries]
        entries = [replace(entry, model=model) for entry, model in zip(entries, models, strict=True)]
    expected = np.empty((len(entries), ranking.pool.target.length), np.float32)
    for row, entry, votes in zip(expected, entries, votes_on(whole, entries), strict=True):
        values = expected_from(votes, whole)
        row[:] = values[region.places(entry.model)[0]] if region else values
        progress(1)
    return expected


def expected_from(votes: Votes, whole: Ranking) -> Floats:
    """(L,) by the constants of each kind of chain, and NaN for a kind that has none."""
    expected = np.full(whole.pool.target.length, np.nan, np.float32)
    for kind, residues in residues_by_kind(whole.pool.target).items():
        if constants := whole.spec.context.estimators.residues.get(kind):
            expected[residues] = tally(votes.at(residues).terms(constants.lifts), constants)
    return expected


def residues_by_kind(target: Target) -> dict[str, Indexes]:
    kinds = np.repeat([chain.kind for chain in target.chains], np.diff(target.chain_starts))
    return {kind: np.flatnonzero(kinds == kind) for kind in target.kinds}


def votes_on(whole: Ranking, entries: Sequence[Entry]) -> Iterator[Votes]:
    """The ranking and the entries are on the whole target."""
    if not entries:
        return
    references = references_of(whole)
    families = np.array([whole.family(each) for each in references.entries], str)
    predictors = np.array([predictor_of(each) for each in references.entries], str)
    for entry, found in zip(entries, compare(whole.pool, entries, references.entries), strict=True):
        plddt = np.vstack([references.plddt[found.others[:, None], found.residues], plddt_of(entry)])
        yield Votes(
            lddt=found.lddt,
            plddt=plddt,
            mean_plddt=_means(plddt),
            agreement=np.append(references.agreement[found.others], found.agreement(references.shares)),
            shares=np.append(references.shares[found.others], np.float32(1)),
            is_sibling=np.append(families[found.others] == whole.family(entry), False),
            predictors=(*predictors[found.others].tolist(), predictor_of(entry)),
        )


def predictor_of(entry: Entry) -> str:
    """Whose scale its pLDDT is on. A declared family doesn't change that."""
    return (entry.model.prediction.family or entry.server).lower()


def _means(values: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=1) / (~np.isnan(values)).sum(axis=1), np.float32)
