"""A screen as a grid of baits by preys, where its targets are pairs that share their partners."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from metaserver.store.records import ScreenRow
from metaserver.structures.mapping.to_target import describe_sequence

Partner = frozenset[str]  # sequences that always come together, such as a heavy and a light chain

_SPARSEST = 0.2  # the share of the cells that must be filled


@dataclass(frozen=True)
class Grid:
    """Both sides have their best first."""

    baits: list[str]
    preys: list[tuple[str, list[ScreenRow | None]]]  # with a cell for each bait


def bait_by_prey(rows: Sequence[ScreenRow]) -> Grid | None:
    """Of rows that are in order. Targets that are no pair, such as the bait alone, are left out."""
    pairs = _pairs(rows)
    baits = _baits(list(pairs.values()))
    cells: dict[tuple[Partner, Partner], ScreenRow] = {}
    for row, pair in pairs.items():
        bait = min(pair, key=lambda one: baits.get(one, len(baits)))
        cells.setdefault((bait, pair[pair[0] == bait]), row)
    columns, preys = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True)) if cells else ([], [])
    if (
        2 * len(pairs) <= len(rows)
        or len(columns) == len(cells)
        or len(cells) < _SPARSEST * len(columns) * len(preys)
    ):
        return None
    names = _names(pairs)
    return Grid(
        [names[bait] for bait in columns],
        [(names[prey], [cells.get((bait, prey)) for bait in columns]) for prey in preys],
    )


def _pairs(rows: Sequence[ScreenRow]) -> dict[ScreenRow, tuple[Partner, Partner]]:
    holders, together = defaultdict(list), defaultdict(set)
    for row in rows:
        for sequence in row.sequences:
            holders[sequence].append(row.target)
    for sequence, targets in holders.items():
        together[tuple(targets)].add(sequence)
    partners = {sequence: frozenset(own) for own in together.values() for sequence in own}
    sides = {row: list(dict.fromkeys(map(partners.__getitem__, row.sequences))) for row in rows}
    return {row: (own[0], own[1]) for row, own in sides.items() if len(own) == 2}


def _baits(pairs: list[tuple[Partner, Partner]]) -> dict[Partner, int]:
    """Few partners that between them are in every pair, with their order."""
    baits: dict[Partner, int] = {}
    while pairs:
        bait = Counter(one for pair in pairs for one in pair).most_common(1)[0][0]
        baits[bait] = len(baits)
        pairs = [pair for pair in pairs if bait not in pair]
    return baits


def _names(pairs: dict[ScreenRow, tuple[Partner, Partner]]) -> dict[Partner, str]:
    """The words that all of a partner's targets have in their names, and its own partners' don't."""
    words: dict[Partner, list[str]] = {}
    uses = Counter(one for pair in pairs.values() for one in pair)
    for row, pair in pairs.items():
        own = re.split(r"[ _-]+", row.target)
        for one in pair:
            words[one] = list((Counter(words.get(one, own)) & Counter(own)).elements())
    kept = {one: Counter(own) for one, own in words.items()}
    for pair in pairs.values():
        for one, other in (pair, pair[::-1]):
            if uses[other] > 1:
                kept[one] &= Counter(words[one]) - Counter(words[other])
    names = {one: " ".join(own.elements()) for one, own in kept.items()}
    uses_of_name = Counter(names.values())
    return {
        one: name if name and uses_of_name[name] == 1 else " + ".join(map(describe_sequence, sorted(one)))
        for one, name in names.items()
    }
