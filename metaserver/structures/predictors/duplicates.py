"""The files in which a predictor writes one model again. Left in, they would make it vote twice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np

from metaserver.structures.intake import Candidate
from metaserver.structures.predictors.layouts import Origin

Origins = dict[Candidate, Origin]
Pairs = Iterator[tuple[Candidate, str]]  # a repeat, and what it repeats

_SAME_SHAPE = 0.005  # Å: what rounding to three decimals can do


def find_repeats(origins: Origins) -> dict[Candidate, str]:
    """Each repeat, with the path of the model that stands for it."""

    def preference(candidate: Candidate) -> tuple[int, bool, str]:
        return origins[candidate].precedence, candidate.archive is not None, candidate.path

    repeats: dict[Candidate, str] = {}
    for rule in (_other_packagings, _twins, _ranked_copies):
        repeats |= rule({one: origins[one] for one in sorted(origins, key=preference) if one not in repeats})
    return repeats


def grouped(candidates: Iterable[Candidate], key: Callable[[Candidate], Hashable]) -> list[list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[key(candidate)].append(candidate)
    return list(groups.values())


def runs(origins: Origins) -> list[list[Candidate]]:
    in_runs = (candidate for candidate, origin in origins.items() if origin.run is not None)
    return grouped(in_runs, lambda one: (origins[one].server, origins[one].run))


def _other_packagings(origins: Origins) -> Pairs:
    """One model in two formats, or both inside an archive and unpacked from it."""
    for namesakes in grouped(origins, lambda one: (origins[one].server, one.name, origins[one].scores)):
        for first, *others in grouped(namesakes, lambda one: one.folder):
            yield from ((other, first.path) for other in others if _same_shape(first, other))
        loose = [candidate for candidate in namesakes if candidate.archive is None]
        for packed in (candidate for candidate in namesakes if candidate.archive is not None):
            if unpacked := next((one for one in loose if _same_shape(one, packed)), None):
                yield packed, unpacked.path


def _twins(origins: Origins) -> Pairs:
    """The ranked, relaxed and unrelaxed files of one sample."""
    for run in runs(origins):
        named = [candidate for candidate in run if origins[candidate].sample]
        for first, *others in grouped(named, lambda one: (origins[one].sample, one.block)):
            yield from ((other, first.path) for other in others)


def _ranked_copies(origins: Origins) -> Pairs:
    """Copies whose names don't say of which sample. The file that carries a rank is kept."""
    for run in runs(origins):
        copies = [candidate for candidate in run if origins[candidate].may_be_copy]
        samples = [candidate for candidate in run if not origins[candidate].may_be_copy]
        are_ranked = all(origins[copy].scores.rank for copy in copies)
        if are_ranked and len(copies) >= len(samples):  # AlphaFold 2 ranks every sample, relaxed or not
            yield from ((sample, "one of the ranked models") for sample in samples)
            continue
        for copy in copies:
            if sample := next((one for one in samples if _same_shape(one, copy)), None):
                yield (sample, copy.path) if are_ranked else (copy, sample.path)


def _same_shape(first: Candidate, second: Candidate) -> bool:
    """Equal but for rigid motion and the order of chains."""
    radii = []
    for candidate in (first, second):
        ca = np.concatenate([strand.ca for strand in candidate.trace.strands], dtype=np.float64)
        radii.append(np.sort(np.linalg.norm(ca - ca.mean(0), axis=1)))
    return len(radii[0]) == len(radii[1]) and bool(np.abs(radii[0] - radii[1]).max() < _SAME_SHAPE)
