"""How hard to search: which stretches of the chain seed the search, and how the best seeds are improved.

The numbers were tuned against the TMscore program. docs/accuracy.md gives the accuracy that they reach.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from metaserver.geometry.arrays import Floats, Indexes
from metaserver.geometry.superposition.goals import S_SCALE


class Rating(IntEnum):
    """Seeds are rated three ways, by sums like TM-score's with RATING_SCALES for d0."""

    TIGHT = 0
    MEDIUM = 1
    LOOSE = 2


RATING_SCALES = (0.9, 3.4, 8.2)


class Refinement(NamedTuple):
    """One lane's way of improving a seed: fit again and again on the residues within a shrinking radius."""

    rating: Rating  # picks its seed
    first_radius: float  # in Å
    last_radius: float
    # Extra weight within the radius, from distance 0 to the edge. The smooth weight at distance 0 is 1.
    centre_bonus: float = 0
    edge_bonus: float = 0
    in_d0: bool = False  # whether the radii are multiples of TM-score's d0 instead


# Each is meant for one goal but scored on all. Those of one goal differ, so as not to end in one place.
# Neighbours use different ratings, which lets the processor overlap their choices of seed.
_REFINEMENTS = (
    Refinement(Rating.TIGHT, 1.53, 1.12, 0.2, 50),  # 1 Å
    Refinement(Rating.MEDIUM, 5.66, 4.44, 2, 180),  # 4 Å
    Refinement(Rating.LOOSE, 11.5, 8.94, 2, 140),  # 8 Å
    Refinement(Rating.TIGHT, 3.27, 1.19, 7, 50),  # 1 Å
    Refinement(Rating.MEDIUM, 1.13, 1, in_d0=True),  # TM-score
    Refinement(Rating.LOOSE, 1.76, 1, in_d0=True),  # TM-score
    Refinement(Rating.TIGHT, 1.7, S_SCALE),  # S-score
    Refinement(Rating.MEDIUM, 5.4, 3.83, 1, 13),  # 3.5 Å
    Refinement(Rating.LOOSE, 12, 8.41, 2, 24),  # 8 Å
    Refinement(Rating.TIGHT, 3.1, 2.27, 0.4, 60),  # 2 Å
    Refinement(Rating.MEDIUM, 3.78, 2.27, 1, 300),  # 2 Å
    Refinement(Rating.LOOSE, 14.2, 9.3, 0, 230),  # 8 Å
    Refinement(Rating.TIGHT, 0.88, 0.56, 1, 12),  # 0.5 Å
    Refinement(Rating.MEDIUM, 6.5, 3.76, 19, 42),  # MaxSub
    Refinement(Rating.TIGHT, 1.54, 1.07, 4, 50),  # 1 Å
    Refinement(Rating.MEDIUM, 8.6, 4.45, 14, 120),  # 4 Å
)
_RADIUS_EXPONENT = 1.25  # above 1, radii shrink faster at first


class SearchSettings(NamedTuple):
    """A search as tables for the kernel. Seeds and refinements come in sixteens, to fill any vector."""

    segment_count: int  # to aim for
    windows: Floats  # (2, seeds) each one's share of the chain, and its place from 0 (start) to 1 (end)
    ratings: Indexes  # (refinements,)
    radii: Floats  # (rounds, refinements) in Å
    radii_in_d0: Floats  # (rounds, refinements) added to those
    bonuses: Floats  # (2, refinements) at the centre and at the edge


def _settings(
    *, segment_count: int, windows: Mapping[float, int], repeats: int, rounds: int
) -> SearchSettings:
    """`windows` says how many there are of each share of the chain; 0 stands for the shortest.

    Each repeat runs every refinement again, from the seeds that earlier repeats have left.
    """
    seeds = [(share, place) for share, count in windows.items() for place in np.linspace(0, 1, count)]
    ratings, first, last, centre_bonuses, edge_bonuses, in_d0 = np.transpose(_REFINEMENTS * repeats)
    radii = last + np.outer(np.linspace(1, 0, rounds) ** _RADIUS_EXPONENT, first - last)
    return SearchSettings(
        segment_count,
        np.ascontiguousarray(np.transpose(seeds), np.float32),
        ratings.astype(np.intp),
        (radii * (1 - in_d0)).astype(np.float32),
        (radii * in_d0).astype(np.float32),
        np.array([centre_bonuses, edge_bonuses], np.float32),
    )


_WINDOWS = {1: 1, 0.5: 5, 0.225: 7, 0.12: 15, 0: 20}
_USUAL = _settings(segment_count=36, windows=_WINDOWS, repeats=1, rounds=4)
_SHORT = _settings(segment_count=48, windows=_WINDOWS, repeats=2, rounds=4)
_THOROUGH = _settings(
    segment_count=200, windows={1: 1, 0.5: 15, 0.25: 32, 0.12: 48, 0.05: 64, 0: 96}, repeats=8, rounds=20
)
_SECOND_PASS = _settings(
    segment_count=80, windows={0.35: 8, 0.17: 16, 0.08: 24, 0.04: 16, 0: 32}, repeats=1, rounds=5
)
_THIRD_PASS = _settings(segment_count=160, windows={0.08: 32, 0.04: 48, 0.02: 64, 0: 96}, repeats=2, rounds=5)

_SHORT_CHAIN = 120  # below this length, each residue missed costs much of a score and effort costs little


class SearchPass(NamedTuple):
    """A search of the pairs that so far have fewer than `max_close_residues` residues within 4 Å."""

    settings: SearchSettings
    max_close_residues: float = np.inf


def choose_passes(length: int, thorough: bool) -> list[SearchPass]:
    """Models with no fold in common match best on a small fragment, which takes finer seeds to find."""
    if thorough:
        return [SearchPass(_THOROUGH)]
    if length < _SHORT_CHAIN:
        return [SearchPass(_SHORT)]
    return [
        SearchPass(_USUAL),
        SearchPass(_SECOND_PASS, float(np.interp(length, [150, 280, 600], [0, 64, 128]))),
        SearchPass(_THIRD_PASS, float(np.interp(length, [250, 400], [0, 48]))),
    ]
