"""Sets of a model's residues that its page draws along the plot, and that the reader can select."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.scoring.estimates.domains import Domain
from metaserver.scoring.interface_chains import residue_contacts
from metaserver.scoring.pair_table import runs
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry
from metaserver.scoring.region import parse_region
from metaserver.structures.arrays import Indexes
from metaserver.structures.target import Target
from metaserver.web.views.names import chain_names, whole_rows

COLOURS = 6
DOMAIN_COLOURS = (3, 4, 6, 5, 1, 2)  # blue and orange come last, since they mean high and low lDDT beside it

Spans = list[tuple[int, int]]  # rows of the plot, from a start to before a stop


@dataclass(frozen=True)
class Segment:
    name: str
    colour: int  # a series of the stylesheet
    spans: Spans


def spans_of(pool: Pool, entry: Entry, rows: Indexes) -> Spans:
    """Where these rows of the whole target lie among the residues that are shown."""
    return [(int(start), int(stop)) for start, stop in runs(np.isin(whole_rows(pool, entry), rows))]


def chain_segments(target: Target) -> dict[str, Segment]:
    return {
        chain.id: Segment(f"Chain {chain.id}", index % COLOURS + 1, [(chain.start, chain.stop)])
        for index, chain in enumerate(target.chains)
    }


def domain_segments(pool: Pool, entry: Entry, domains: Sequence[Domain]) -> list[Segment]:
    """A domain lies on all the equal copies of its chain."""
    return [
        Segment(
            f"Domain {number}",
            DOMAIN_COLOURS[(number - 1) % COLOURS],
            spans_of(pool, entry, parse_region(domain.range, pool.whole.target).residues),
        )
        for number, domain in enumerate(domains, 1)
    ]


def segment_numbers(segments: Sequence[Segment], length: int) -> list[int | None]:
    """For each residue that is shown, the segment that it lies in, from 1."""
    numbers: list[int | None] = [None] * length
    for number, segment in enumerate(segments, 1):
        for start, stop in segment.spans:
            numbers[start:stop] = [number] * (stop - start)
    return numbers


def partners_of(pool: Pool, entry: Entry) -> list[list[str]]:
    """For each residue that is shown, the chains that it touches."""
    target, names = pool.whole.target, chain_names(pool, entry)
    partners: list[set[str]] = [set() for _ in range(target.length)]
    if target.is_complex:
        pairs = residue_contacts(pool.whole.models[entry.position])
        others = np.searchsorted(target.chain_starts, pairs[:, ::-1], "right") - 1
        for row, chain in zip(pairs.ravel().tolist(), others.ravel().tolist(), strict=True):
            partners[row].add(names[chain])
    return [sorted(partners[row]) for row in whole_rows(pool, entry)]
