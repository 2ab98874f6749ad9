"""Which models are of one target.

Their own sequences decide, as `makeup` compares them, or else CASP's TARGET line. A stray is a variant that
most of the similar models contradict. It is taken for an error, and joins the target that it resembles.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from metaserver.structures.mapping.infer_target import CLEAR_MAJORITY, SeveralProteins, infer_subunits
from metaserver.structures.mapping.makeup import WORD_BITS, Makeup, Relation, relation
from metaserver.structures.prediction import Prediction
from metaserver.wording import count

_NEAREST = 3  # targets that a newcomer is aligned to, so that time grows with their number and not its square
_RARE = 0.1  # of the models
_MANY_SERVERS = 3
_TARGETS_LISTED = 4


class SeveralTargets(SeveralProteins):
    """The pool is a screen."""


@dataclass(eq=False)
class DistinctTarget:
    makeups: list[Makeup]  # the first is the most complete
    total: Makeup  # the first one's chains, with the counts of all
    links: dict[DistinctTarget, Relation] = field(default_factory=dict, repr=False)  # to similar ones

    def add(self, makeups: Sequence[Makeup]) -> None:
        self.makeups += makeups
        for makeup in makeups:
            self.total.absorb(makeup)


class TargetIndex:
    """Targets so far, among which a further model finds its own."""

    def __init__(self) -> None:
        self.targets: list[DistinctTarget] = []
        self._words = np.zeros((16, WORD_BITS // 64), np.uint64)

    def place(self, makeup: Makeup) -> DistinctTarget:
        """The target that it is the same as, which may be a new one."""
        same, links = self.compare(makeup)
        if same:
            same.add([makeup])
            return same
        new = self.open(makeup)
        for target, found in links.items():
            new.links[target] = target.links[new] = found
        return new

    def compare(self, makeup: Makeup) -> tuple[DistinctTarget | None, dict[DistinctTarget, Relation]]:
        """The target that it is the same as, or else those that are similar."""
        links: dict[DistinctTarget, Relation] = {}
        for target in self._nearest(makeup.words()):
            stated = {makeup.casp_target.lower(), target.total.casp_target.lower()} - {""}
            found = "other" if len(stated) > 1 else relation(makeup, target.total)
            if found == "same":
                return target, {}
            if found != "other":
                links[target] = found
        return None, links

    def open(self, makeup: Makeup) -> DistinctTarget:
        if len(self.targets) == len(self._words):
            self._words = np.concatenate((self._words, np.zeros_like(self._words)))
        self._words[len(self.targets)] = makeup.words()
        self.targets.append(DistinctTarget([makeup], replace(makeup)))
        return self.targets[-1]

    def _nearest(self, words: np.ndarray) -> list[DistinctTarget]:
        known = self._words[: len(self.targets)]
        columns = words.nonzero()[0]
        shared = np.bitwise_count(known[:, columns] & words[columns]).sum(1, np.intp)
        order = np.lexsort((np.bitwise_count(known).sum(1), -shared))
        # A trimmed chain may fit a mutant as well as the wild type, which is likely to have more models.
        rows = sorted(
            order[:_NEAREST].tolist(), key=lambda row: (-shared[row], -self.targets[row].total.models)
        )
        return [self.targets[row] for row in rows]


def merged(makeups: Iterable[Makeup]) -> list[Makeup]:
    """One for each distinct set of chains. The first of each takes the others' counts."""
    found: dict[object, Makeup] = {}
    for makeup in makeups:
        if (first := found.setdefault(makeup.key, makeup)) is not makeup:
            first.absorb(makeup)
    return list(found.values())


def distinct_targets(makeups: Iterable[Makeup]) -> list[DistinctTarget]:
    """Of `merged` makeups; the target with most models first."""
    index = TargetIndex()
    # The most complete first, or a model that lacks the loop in which two designs differ would join them.
    for makeup in sorted(makeups, key=lambda one: (-one.residues, -one.models, one.key)):
        index.place(makeup)
    targets = [target for similar in _linked(index.targets) for target in _without_strays(similar)]
    return sorted(targets, key=lambda target: -target.total.models)


def makeups_of(predictions: Iterable[Prediction]) -> list[Makeup]:
    """One for each, in order."""
    return [Makeup.of(one, partial(getattr, one, "trace")) for one in predictions]


def require_one_target(predictions: Sequence[Prediction]) -> None:
    """Raises SeveralTargets for a screen. Strays, parts and other numbers of copies make none."""
    used = [one for one in predictions if one.trace and not one.unused]
    own = makeups_of(used)
    if len(makeups := merged(own)) < 2:
        return
    targets = distinct_targets(makeups)
    # One odd file may hold another partner, but several such partners are a screen, however few their models.
    bait = set(targets[0].total.sequences)
    preys = [
        one
        for one in targets[1:]
        if bait & set(one.total.sequences) and one not in targets[0].links and not one.total.casp_models
    ]
    whole = [one for one in (targets if len(preys) > 1 else _without_strays(targets)) if not _is_part(one)]
    # Single molecules that have nothing in common are left to `infer_subunits`, which lists them.
    if len(whole) > 1 and any(one.links or len(set(one.total.sequences)) > 1 for one in whole):
        paths = {makeup: one.path for makeup, one in zip(own, used, strict=True)}
        listed = [
            f"{paths[one.makeups[0]]} ({count(one.total.models, 'model')})" for one in whole[:_TARGETS_LISTED]
        ]
        raise SeveralTargets(
            f"the input holds {len(whole)} different targets, whose sequences differ: "
            f"{', '.join(listed)}{', ...' * (len(whole) > _TARGETS_LISTED)}. "
            "Use `metaserver screen` to rank them all, or give the files or the sequence of one"
        )


def holds_several_targets(predictions: Sequence[Prediction], *, has_fasta: bool) -> bool:
    """Whether `rank` would refuse them for that reason. A FASTA file chooses among unrelated molecules."""
    try:
        require_one_target(predictions)
        if not has_fasta:
            infer_subunits(
                {str(row): one.trace for row, one in enumerate(predictions) if one.trace and not one.unused}
            )
    except SeveralProteins:
        return True
    return False


def _is_part(target: DistinctTarget) -> bool:
    def size(one: DistinctTarget) -> tuple[int, object]:
        return one.total.residues, one.total.key

    return any(found == "part" and size(other) > size(target) for other, found in target.links.items())


def _linked(targets: Sequence[DistinctTarget]) -> list[list[DistinctTarget]]:
    """The sets of targets that are parts or variants of each other, or that CASP calls by one name."""
    namesakes = defaultdict(list)
    for target in targets:
        namesakes[target.total.casp_target.lower()].append(target)
    sets, seen = [], set()
    for target in targets:
        if target not in seen:
            seen.add(target)
            sets.append(similar := [target])
            for one in similar:
                name = one.total.casp_target.lower()
                new = [*one.links, *(namesakes.pop(name, []) if name else [])]
                similar += [other for other in dict.fromkeys(new) if other not in seen]
                seen.update(new)
    return sets


def _without_strays(targets: Sequence[DistinctTarget]) -> list[DistinctTarget]:
    """The largest takes in those that are some models' errors."""
    main, *others = sorted(targets, key=lambda target: -target.total.models)
    models = sum(target.total.models for target in targets)
    share = main.total.models / models
    has_majority = share >= CLEAR_MAJORITY or (share > 0.5 and all(one.total.models == 1 for one in others))

    # One job with a mutation may be a slip, but several are a scan, however few their models.
    variants = [one for one, found in main.links.items() if found == "variant"]
    is_scan = sum(one.total.has_known_predictor for one in variants) > 1

    def is_stray(own: Makeup) -> bool:
        if own.casp_target and main.total.casp_target:
            return own.casp_target.lower() == main.total.casp_target.lower()
        if own.casp_models == own.models:
            return share > 0.5
        is_outvoted = own.models <= _RARE * models or len(main.total.servers) >= _MANY_SERVERS
        if own.has_known_predictor:
            return has_majority and own.models == 1 and not is_scan
        return has_majority and (own.models == 1 or is_outvoted)

    strays = {one for one in others if is_stray(one.total)}
    for one in others:
        if one in strays:
            main.add(one.makeups)
            main.links.pop(one, None)
    return [main, *(one for one in others if one not in strays)]
