"""The daemon's screens: groups of targets, among which arriving files find their own by sequence."""

from __future__ import annotations

import asyncio
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from metaserver.errors import InputError, NotFound, StoreError
from metaserver.runtime.background import in_own_thread, uninterrupted
from metaserver.season.new_files import Upload
from metaserver.store.layout import target_path
from metaserver.store.records import TargetRecord, check_target_id
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import Receipt
from metaserver.structures.io.limits import Limits
from metaserver.structures.io.trace import Trace, trace_of
from metaserver.structures.mapping.distinct_targets import (
    DistinctTarget,
    TargetIndex,
    distinct_targets,
    makeups_of,
    merged,
)
from metaserver.structures.mapping.makeup import Makeup
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import attribute
from metaserver.structures.predictors.companions import Companions
from metaserver.structures.predictors.job_names import as_if_alone, target_names, unused
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import ParsedFiles

if TYPE_CHECKING:
    from metaserver.season.season import Season

LONGEST_NAME, LONGEST_ID = 40, 94  # the second leaves room for a number
MOST_BUSY, LONGEST_PAUSE = 24, 3.0  # targets, and seconds before each further one
NOT_CLAIMED = "a score file that belongs to none of the screen's models; it is not kept"


@dataclass
class Delivery:
    """What became of some files. `paths` has those that each target has stored."""

    receipts: list[Receipt] = field(default_factory=list)
    paths: dict[str, list[str]] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)
    unstored: list[str] = field(default_factory=list)  # the paths that those targets were to have
    unclaimed: list[ScoreFile] = field(default_factory=list)


@dataclass
class _Members:
    """What a screen's target files tell of their models."""

    index: TargetIndex = field(default_factory=TargetIndex)
    ids: dict[DistinctTarget, str] = field(default_factory=dict)
    by_chains: dict[str, str] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Screens:
    def __init__(self, season: Season) -> None:
        self._season = season
        self._members: dict[str, _Members] = defaultdict(_Members)

    def sizes(self) -> dict[str, int]:
        """How many targets each screen has."""
        sizes: dict[str, int] = defaultdict(int)
        for record in self._season.records.values():
            sizes[record.screen] += 1
        return {name: size for name, size in sorted(sizes.items()) if name}

    def targets(self, screen: str, *, with_removed: bool = False) -> list[str]:
        records = self._season.records | (self._season.removed if with_removed else {})
        return [record.id for record in records.values() if screen and record.screen == screen]

    def require(self, screen: str) -> list[str]:
        if not (targets := self.targets(screen)):
            raise NotFound(f"there is no screen {screen!r}")
        return targets

    @uninterrupted
    async def receive(
        self,
        screen: str,
        parsed: ParsedFiles,
        source: str,
        upload: Upload | None = None,
        waiting: Sequence[ScoreFile] = (),
    ) -> Delivery:
        """Store each model in its target, which is made if need be. `waiting` were unclaimed before."""
        check_target_id(screen, "screen name")
        members, delivery = self._members[screen], Delivery()
        async with members.lock:
            unknown = set(self.targets(screen, with_removed=True)) - members.files.keys()
            await in_own_thread(self._learn, members, unknown)
            parts = await in_own_thread(self._split, screen, members, parsed, waiting, delivery)
            for target_id, part in parts.items():
                paths = [
                    *(one.facts.file for one in part.predictions),
                    *(one.path for one in part.score_files),
                ]
                await self._let_scoring_catch_up()
                try:
                    record = TargetRecord(id=target_id, screen=screen, source=source, asks_partners=False)
                    await self._season.add_target(record)
                    delivery.receipts += await self._season.store(target_id, part, upload)
                    delivery.paths[target_id] = paths
                except NotFound as error:  # the operator has removed it
                    delivery.receipts += [Receipt(path, "", "set aside", str(error)) for path in paths]
                except (InputError, StoreError) as error:
                    delivery.failures[target_id] = error
                    delivery.unstored += paths
                    delivery.receipts += [Receipt(path, "", "refused", str(error)) for path in paths]
            await in_own_thread(self._learn, members, delivery.paths)
        return delivery

    async def ask_partners(self, screen: str, target_ids: Sequence[str] | None = None) -> list[str]:
        """Let the partners have some of its targets, or all. Their models' sequences become the declared."""
        members = self.require(screen)
        if strangers := set(target_ids or ()) - set(members):
            raise NotFound(f"{screen} has no target {min(strangers)!r}")
        for target_id in (asked := list(members if target_ids is None else target_ids)):
            subunits = (await self._season.open(target_id)).pool.target.subunits
            await self._season.update_target(target_id, subunits=subunits, asks_partners=True)
        return asked

    async def _let_scoring_catch_up(self) -> None:
        """Each target that is being scored holds threads and open files. A stuck one only slows the rest."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_PAUSE):
                while sum(live.tasks.busy for live in self._season.loaded()) > MOST_BUSY:
                    await asyncio.sleep(LONGEST_PAUSE / 100)

    def _learn(self, members: _Members, target_ids: Iterable[str]) -> None:
        limits = self._season.config.limits
        for target_id in sorted(target_ids):
            path = target_path(self._season.config.data, target_id)
            with suppress(StoreError, InputError), closing((file := TargetFile(path)).database):
                stored = file.predictions(file.score_files())
                used = [one for one in stored if not one.unused]
                if used and not members.files.get(target_id):
                    first = replace(used[0], trace=trace_of(used[0].read(), limits))
                    makeup = Makeup.of(first, partial(_stored_trace, path, first.number, limits))
                    members.ids[members.index.open(makeup)] = target_id
                members.by_chains = (
                    dict.fromkeys((one.facts.chains for one in used), target_id) | members.by_chains
                )
                members.files[target_id] = [one.facts.file for one in stored] if used else []

    def _split(
        self,
        screen: str,
        members: _Members,
        parsed: ParsedFiles,
        waiting: Sequence[ScoreFile],
        delivery: Delivery,
    ) -> dict[str, ParsedFiles]:
        """By target. The receipts and score files that belong to none are left in the `delivery`."""
        models = self._models_by_target(screen, members, parsed.predictions)
        files = {target_id: [one.facts.file for one in own] for target_id, own in models.items()}
        scores = self._scores_by_target(members, files, parsed.score_files, waiting)
        receipts, parts = {one.path: one for one in parsed.receipts}, {}
        predictors = self._season.registry.known_predictors
        for target_id in models | scores:
            own, own_scores = models.get(target_id, []), scores.get(target_id, [])
            own = attribute(as_if_alone(own), own_scores, predictors) if own else []
            known = [receipts[one.path] for one in own_scores if one.path in receipts]
            parts[target_id] = ParsedFiles(own, own_scores, known, ())

        claimed = {one.path for own in scores.values() for one in own}
        delivery.unclaimed = [one for one in (*waiting, *parsed.score_files) if one.path not in claimed]
        unclaimed = {one.path for one in delivery.unclaimed}
        delivery.receipts += [
            replace(one, detail=NOT_CLAIMED) if one.path in unclaimed else one
            for one in parsed.receipts
            if one.path not in claimed
        ]
        delivery.receipts += [one.unused for one in parsed.predictions if one.unused and _is_set_aside(one)]
        return parts

    def _models_by_target(
        self, screen: str, members: _Members, predictions: Sequence[Prediction]
    ) -> dict[str, list[Prediction]]:
        models: dict[str, list[Prediction]] = defaultdict(list)
        strangers: list[Prediction] = []
        for one in (one for one in predictions if not _is_set_aside(one)):
            target_id = members.by_chains.get(one.facts.chains)
            (models[target_id] if target_id else strangers).append(one)
        makeups, by_key, new = makeups_of(strangers), defaultdict(list), []
        for makeup, one in zip(makeups, strangers, strict=True):
            by_key[makeup.key].append(one)
        for target in distinct_targets(merged(makeups)):
            own = [one for makeup in target.makeups for one in by_key[makeup.key]]
            if known := members.index.compare(target.total)[0]:
                models[members.ids[known]] += own
            else:
                new.append(own)

        paths = [[one.facts.file for one in own] for own in new]
        names = target_names(
            [*paths, *filter(None, members.files.values())], self._season.registry.known_predictors
        )
        used = {target_id.lower() for target_id in list(self._season.summaries)}
        for own, name in zip(new, names, strict=False):
            wanted = f"{screen[:LONGEST_NAME]}.{re.sub(r'[^A-Za-z0-9._-]+', '_', name)}"
            models[unused(wanted[:LONGEST_ID], used)] = own
        return dict(models)

    def _scores_by_target(
        self,
        members: _Members,
        arriving: dict[str, list[str]],
        fresh: Sequence[ScoreFile],
        waiting: Sequence[ScoreFile],
    ) -> dict[str, list[ScoreFile]]:
        """One that no layout claims goes to the target whose folder it lies in."""
        companions: Companions[ScoreFile] = Companions(self._season.registry.known_predictors)
        for file in (*waiting, *fresh):
            companions.add(file.path, file)
        scores = {target_id: companions.of(files) for target_id, files in arriving.items()}
        if set(fresh).difference(*scores.values()):
            owners = defaultdict(set)
            for target_id in members.files | arriving:
                files = [*members.files.get(target_id, ()), *arriving.get(target_id, ())]
                scores[target_id] = companions.of(files)
                for model in files:
                    owners[posixpath.dirname(model)].add(target_id)
            for file in sorted(set(fresh).difference(*scores.values()), key=lambda file: file.path):
                if file.folder and len(owners[file.folder]) == 1:
                    scores[min(owners[file.folder])].append(file)
        return {target_id: own for target_id, own in scores.items() if own}


def _is_set_aside(prediction: Prediction) -> bool:
    return prediction.unused is not None and prediction.unused.status == "set aside"


def _stored_trace(path: Path, number: int, limits: Limits) -> Trace:
    with closing((file := TargetFile(path)).database):
        return trace_of(file.text(number), limits)
