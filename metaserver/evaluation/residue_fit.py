"""Fits the constants of the vote on residues."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from metaserver.evaluation.curve_fit import DECIMALS
from metaserver.evaluation.regression import FEWEST_MOLECULES
from metaserver.scoring.calibration.estimators import ResidueVote
from metaserver.scoring.estimates.accuracy import MANY_SOURCES
from metaserver.scoring.estimates.residue_votes import Terms, Votes, tally
from metaserver.scoring.estimates.residues import residues_by_kind, votes_on
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats

MODELS, RESIDUES = 12, 30  # at most, of each pool and of each of those models
SOURCES_ALONE, VARIANTS_SHARE = 3, 0.25
FEWEST_FOR_LIFT = 10  # molecules
LEAST_LIFT = 0.25  # a predictor's pLDDT is taken as it is unless it is further off than this
LARGE_ERROR = 0.05  # beyond this an error counts by its size, not by its square
BOUNDS = {"power": (0, 20), "own_weight": (0.01, 100), "doubt": (0, 1), "sibling": (0, 1)}
START = (8, 1, 0.1, 0.1)


@dataclass(frozen=True)
class ResiduePoints:
    """Some residues of one model."""

    kind: str
    votes: Votes
    truth: Floats
    share: float  # of its target's weight


WeightedPoints = tuple[ResiduePoints, float, int]  # with the weight of each residue, and the molecule


def spread(entries: Sequence[Entry], most: int) -> list[Entry]:
    """Evenly down the ranking, from the first to the last."""
    rows = np.linspace(0, len(entries) - 1, min(most, len(entries))).round().astype(int)
    return [entries[row] for row in rows]


def residue_points(ranking: Ranking, truth: Mapping[int, Floats]) -> list[ResiduePoints]:
    """Of the pool as it came, and of its variants. The truth is by position."""
    target, variants, points = ranking.pool.target, list(_variants(ranking)), []
    random = np.random.default_rng(crc32(target.sequence.encode()))
    of_variants = VARIANTS_SHARE if variants else 0
    for variant in [ranking, *variants]:
        entries = spread(variant.scored, MODELS)
        share = (1 - of_variants if variant is ranking else of_variants / len(variants)) / len(entries)
        for entry, votes in zip(entries, votes_on(variant, entries), strict=True):
            is_known = ~np.isnan(truth[entry.position]) & votes.terms({}).share.any(axis=0)
            for kind, residues in residues_by_kind(target).items():
                if len(some := random.permutation(residues[is_known[residues]])[:RESIDUES]):
                    points.append(ResiduePoints(kind, votes.at(some), truth[entry.position][some], share))
    return points


def _variants(ranking: Ranking) -> Iterator[Ranking]:
    """Few seasons have pools of every kind, so each also stands without pLDDT, and source by source."""
    entries = ranking.scored
    hidden = [replace(entry, model=replace(entry.model, confidence=None)) for entry in entries]
    if len(ranking.sources) >= MANY_SOURCES:
        entries = (
            hidden  # the B columns of many servers are on all sorts of scales, unlike a predictor's pLDDT
        )
    elif len(entries) > 1 and any(entry.model.confidence is not None for entry in entries):
        yield replace(ranking, entries=hidden)
    several = [source.name for source in ranking.sources if 1 < source.models < len(entries)]
    several.sort(key=lambda name: crc32(f"{ranking.pool.target.id} {name}".encode(errors="replace")))
    for name in several[:SOURCES_ALONE]:
        yield replace(ranking, entries=[entry for entry in entries if ranking.family(entry) == name])


def fit_residue_votes(
    targets: Sequence[tuple[Sequence[ResiduePoints], float, int]],
) -> dict[str, ResidueVote]:
    """By kind of chain, from each target's points, weight and molecule."""
    by_kind: dict[str, list[WeightedPoints]] = defaultdict(list)
    for points, weight, molecule in targets:
        for each in points:
            by_kind[each.kind].append((each, weight * each.share / len(each.truth), molecule))
    return {
        kind: _fit(some) for kind, some in sorted(by_kind.items()) if _molecules(some) >= FEWEST_MOLECULES
    }


def _molecules(points: Sequence[WeightedPoints]) -> int:
    return len({molecule for *_, molecule in points})


def _fit(points: Sequence[WeightedPoints]) -> ResidueVote:
    from scipy.optimize import least_squares

    lifts, by_voters = _lifts(points), defaultdict(list)
    for each, weight, _ in points:
        roots = np.full(len(each.truth), weight**0.5)
        by_voters[len(each.votes.shares)].append((*each.votes.terms(lifts), each.truth, roots))
    blocks = [[np.hstack(column) for column in zip(*some, strict=True)] for some in by_voters.values()]

    def constants(values: np.ndarray) -> ResidueVote:
        named = dict(zip(BOUNDS, values.tolist(), strict=True))
        return ResidueVote(**named, lifts=lifts, molecules=_molecules(points))

    def errors(values: np.ndarray) -> np.ndarray:
        tried = constants(values)
        return np.hstack(
            [_softened(tally(Terms(*terms), tried) - truth) * roots for *terms, truth, roots in blocks]
        )

    lows, highs = zip(*BOUNDS.values(), strict=True)
    found = least_squares(errors, START, bounds=(lows, highs), x_scale=START, ftol=1e-5)
    return constants(found.x.round(DECIMALS))


def _softened(errors: np.ndarray) -> np.ndarray:
    """Their squares are the pseudo-Huber loss, so that a few wholly wrong models don't set the constants."""
    return np.asarray(errors / np.sqrt(np.hypot(errors, LARGE_ERROR) + LARGE_ERROR))


def _lifts(points: Sequence[WeightedPoints]) -> dict[str, float]:
    """By predictor: the share of the gap between its pLDDT and 1 that is not there in truth."""
    by_predictor = defaultdict(list)
    for point in points:
        if not np.isnan(point[0].votes.plddt[-1]).any():
            by_predictor[point[0].votes.predictors[-1]].append(point)
    lifts = {}
    for name, own in sorted(by_predictor.items()):
        gap = sum(weight * (1 - each.votes.plddt[-1]).sum() for each, weight, _ in own)
        true_gap = sum(weight * (1 - each.truth).sum() for each, weight, _ in own)
        if _molecules(own) >= FEWEST_FOR_LIFT and abs(gap - true_gap) > LEAST_LIFT * gap > 0:
            lifts[name] = round(float(1 - true_gap / gap), DECIMALS)
    return lifts
