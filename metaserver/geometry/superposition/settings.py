"""How hard to search: which stretches of the chain seed the search, and how the best seeds are improved.

The numbers were tuned together against the TMscore program, for the least time at the accuracy that
docs/accuracy.md gives. No one of them means much alone.
"""

import sys
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, get_type_hints

import numpy as np

from metaserver.geometry.arrays import Floats, Records
from metaserver.geometry.superposition.goals import S_SCALE, Goal


class Rating(IntEnum):
    """Seeds are rated three ways, by TM-scores with RATING_SCALES for d0."""

    TIGHT = 0
    MEDIUM = 1
    LOOSE = 2


RATING_SCALES = (0.66, 2.4, 9.2)  # in Å
GROWTH_SCALE = 2.4  # in Å: about how near a segment must come to join a seed's second fit
FIRST_SEEDS = 16
# A refinement that has just beaten its best count by this share of the residues gets more rounds.
RISE, MORE_ROUNDS, MOST_ROUNDS = 0.003, 2, 12
# Once a seed is taken, its rating falls by this share, and by half as much for seeds so many Å from it.
MARKDOWN, MARKDOWN_DISTANCES = 0.37, (0.79, 3.4, 1.2)
# The thresholds below hold at this length. Shorter chains get more effort, and longer ones less.
USUAL_LENGTH, SHORT_EXPONENT, LONG_EXPONENT = 150, 2.4, 0.25


class Refinement(NamedTuple):
    """One way of improving a superposition: fit again and again on the residues within a shrinking radius.

    Each is meant for one goal but scored on all.
    """

    goal: Goal
    rating: Rating  # picks its seed
    rounds: int  # at most
    last_radius: float  # in Å, or for TM-score in multiples of d0
    radius_step: float  # by which it shrinks each round
    # Extra weight within the radius, from distance 0 to the edge. The smooth weight at distance 0 is 1.
    centre_bonus: float
    edge_bonus: float
    # From a seed: the least share of the top rating that the seed must have. From a goal's best fit: the
    # share of residues within reach that is worth one round; four times as many are worth two.
    threshold: float


_RECORD = np.dtype(
    [(name, "f4" if kind is float else "i4") for name, kind in get_type_hints(Refinement).items()]
)

_FROM_SEEDS = (
    Refinement(Goal.WITHIN_1, Rating.TIGHT, 1, 1.58, 0, 5.5, 0.88, 0.53),
    Refinement(Goal.S, Rating.MEDIUM, 1, 2.24, 0, 0.65, 1, 0.16),
    Refinement(Goal.TM, Rating.LOOSE, 1, 1.11, 0, 0, 0, 0),
    Refinement(Goal.WITHIN_2, Rating.MEDIUM, 2, 2.33, 2.6, 3.2, 4.1, 0.7),
    Refinement(Goal.WITHIN_1, Rating.TIGHT, 1, 1.25, 0, 0.79, 3.2, 0.84),
    Refinement(Goal.WITHIN_8, Rating.LOOSE, 2, 11.8, 0.63, 2.9, 15, 0.78),
    Refinement(Goal.WITHIN_4, Rating.MEDIUM, 2, 4.55, 2.5, 47, 31, 0.74),
    Refinement(Goal.WITHIN_HALF, Rating.TIGHT, 3, 0.636, 0.29, 14, 12, 0.99),
    Refinement(Goal.WITHIN_2, Rating.TIGHT, 1, 1.73, 0, 1.1, 23, 0.91),
    Refinement(Goal.TM, Rating.LOOSE, 2, 1.11, 0.99, 0, 0, 0.96),
    Refinement(Goal.MAXSUB, Rating.MEDIUM, 3, 3.46, 1.3, 5.6, 180, 0.85),
    Refinement(Goal.WITHIN_1, Rating.TIGHT, 2, 1.27, 0.49, 0, 0.78, 0.93),
    Refinement(Goal.WITHIN_8, Rating.LOOSE, 6, 7.07, 1.9, 2.1, 6.7, 0.98),
    Refinement(Goal.WITHIN_4, Rating.MEDIUM, 3, 3.76, 1.3, 20, 74, 0.74),
)
_FROM_BEST = (
    Refinement(Goal.WITHIN_HALF, Rating.TIGHT, 2, 0.595, 0.075, 0.13, 15, 0.055),
    Refinement(Goal.WITHIN_1, Rating.TIGHT, 5, 1.18, 0.047, 0.081, 110, 0.0069),
    Refinement(Goal.WITHIN_2, Rating.MEDIUM, 7, 2.29, 0.1, 0.87, 360, 0.013),
    Refinement(Goal.WITHIN_4, Rating.MEDIUM, 3, 4.45, 0.39, 0.14, 220, 0.0012),
    Refinement(Goal.WITHIN_8, Rating.LOOSE, 4, 8.85, 0.69, 0.16, 340, 0.00038),
    Refinement(Goal.TM, Rating.LOOSE, 5, 0.947, 0.003, 0, 0, 0.18),
    Refinement(Goal.MAXSUB, Rating.MEDIUM, 4, 3.83, 0.19, 9.2, 24, 0.18),
    Refinement(Goal.S, Rating.TIGHT, 2, 2.48, 0.0049, 0, 0.073, 1),
    Refinement(Goal.WITHIN_3_5, Rating.MEDIUM, 4, 4.71, 0.24, 0.38, 26, 0.16),
)


class SearchSettings(NamedTuple):
    """A search as tables for the kernel. Seeds come in sixteens, to fill any vector."""

    segment_count: int  # to aim for
    longest_segment: int  # in residues
    windows: Floats  # (2, seeds) each one's share of the chain, and its place from 0 (start) to 1 (end)
    close_fit: float  # a tight rating above which the FIRST_SEEDS suffice
    refinements: Records
    seeded: int  # how many of those, the first, start from seeds
    sample: int  # of residues, on which these are fitted
    most_rounds: int


def _settings(
    windows: Mapping[float, int],
    segments: tuple[int, int],
    from_seeds: Sequence[Refinement],
    from_best: Sequence[Refinement],
    close_fit: float = np.inf,
    sample: int = sys.maxsize,
) -> SearchSettings:
    """`windows` says how many there are of each share of the chain; 0 stands for the shortest.

    `segments` is how many to aim for, and the most residues in one.
    """
    seeds = [(share, place) for share, count in windows.items() for place in np.linspace(0, 1, count)]
    table = np.ascontiguousarray(np.transpose(seeds), np.float32)
    refinements = np.array([*from_seeds, *from_best], _RECORD)
    most_rounds = max(MOST_ROUNDS, int(refinements["rounds"].max()))
    return SearchSettings(*segments, table, close_fit, refinements, len(from_seeds), sample, most_rounds)


def _for_every_goal(rounds: int, widening: float, looser: int = 0) -> list[Refinement]:
    """Refinements that always run, from a radius that is wider than their last by that share.

    Their seeds are rated on a scale that is so many steps `looser` than suits the goal.
    """
    return [
        each._replace(
            rating=Rating(np.clip(each.rating + looser, Rating.TIGHT, Rating.LOOSE)),
            rounds=rounds,
            radius_step=each.last_radius * widening / (rounds - 1),
            threshold=0,
        )
        for each in _FROM_BEST
    ]


def _in_three_ways(rounds: int) -> list[Refinement]:
    return _for_every_goal(rounds, 0.7) + _for_every_goal(rounds, 0.3, -1) + _for_every_goal(rounds, 1.2, 1)


_WINDOWS, _SEGMENTS = {1: 1, 0.43: 5, 0.098: 10, 0.2: 12, 0: 20}, (40, 17)
_USUAL = _settings(_WINDOWS, _SEGMENTS, _FROM_SEEDS, _FROM_BEST, close_fit=0.1, sample=256)
# Below the usual length, each residue missed costs much of a score and effort costs little.
_WIDER = [
    each._replace(rounds=5, radius_step=each.last_radius / 8) for each in _FROM_BEST if each.goal < Goal.TM
]
_MIDDLE = [each for each in _in_three_ways(4) if each.goal in (Goal.WITHIN_3_5, Goal.WITHIN_4, Goal.MAXSUB)]
_SHORT = _settings(_WINDOWS, _SEGMENTS, [*_FROM_SEEDS, *_MIDDLE], [*_FROM_BEST, *_WIDER], close_fit=0.3)
_SECOND_PASS = _settings(
    {0.5: 8, 0.25: 16, 0.12: 24, 0.06: 32, 0: 48}, (64, 12), _in_three_ways(5), _for_every_goal(4, 0.15)
)
_THIRD_PASS = _settings(
    {0.08: 32, 0.04: 48, 0.02: 64, 0: 96}, (160, 12), _in_three_ways(4), _for_every_goal(4, 0.15)
)
_THOROUGH = _settings(
    {1: 1, 0.5: 15, 0.25: 32, 0.12: 48, 0.05: 64, 0: 96},
    (200, 12),
    _in_three_ways(20) * 5,
    [
        *_for_every_goal(20, 0.05),
        *_for_every_goal(20, 0.2),
        # These two climb to the very top of their sums.
        Refinement(Goal.TM, Rating.LOOSE, 20, 1, 0, 0, 0, 0),
        Refinement(Goal.S, Rating.TIGHT, 20, S_SCALE, 0, 0, 0, 0),
    ],
)


class SearchPass(NamedTuple):
    """A search of the pairs that so far have fewer than `max_close_residues` residues within 4 Å."""

    settings: SearchSettings
    max_close_residues: float = np.inf


def choose_passes(length: int, thorough: bool) -> list[SearchPass]:
    """Models with no fold in common match best on a small fragment, which takes finer seeds to find."""
    if thorough:
        return [SearchPass(_THOROUGH)]
    if length < USUAL_LENGTH:
        return [SearchPass(_SHORT)]
    return [
        SearchPass(_USUAL),
        SearchPass(_SECOND_PASS, float(np.interp(length, [150, 280, 600], [0, 72, 128]))),
        SearchPass(_THIRD_PASS, float(np.interp(length, [250, 400], [0, 48]))),
    ]
