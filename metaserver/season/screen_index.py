"""Which target of a screen each arriving file belongs to, by its sequences and ligands."""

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

from metaserver.errors import InputError, StoreError
from metaserver.store.layout import target_path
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
from metaserver.structures.mapping.ligands import Ligands, by_ligands, commonest_ligands, ligands_of
from metaserver.structures.mapping.makeup import Makeup
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import attribute
from metaserver.structures.predictors.companions import Companions
from metaserver.structures.predictors.job_names import as_if_alone, free_name, target_names
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import ParsedFiles

if TYPE_CHECKING:
    from metaserver.season.season import Season

LONGEST_NAME, LONGEST_ID = 40, 94  # the second leaves room for a number
NOT_CLAIMED = "a score file that belongs to none of the screen's models; it is not kept"


@dataclass
class Delivery:
    """What became of some files. `paths` has those that each target has stored."""

    receipts: list[Receipt] = field(default_factory=list)
    paths: dict[str, list[str]] = field(default_factory=dict)
    failures: dict[str, Exception] = field(default_factory=dict)
    unstored: list[str] = field(default_factory=list)  # the paths that those targets were to have
    unclaimed: list[ScoreFile] = field(default_factory=list)


class ScreenIndex:
    """What a screen's target files tell of their models. Its methods block."""

    def __init__(self, screen: str, season: Season) -> None:
        self._screen, self._season = screen, season
        self._index = TargetIndex()
        self._ids: dict[DistinctTarget, str] = {}
        self._by_chains: dict[str, str] = {}  # target id by `FileFacts.chains`
        self._by_ligands: dict[str, dict[Ligands, str]] = {}  # for each target, those with its sequences
        self._of_sequences: dict[object, dict[Ligands, str]] = defaultdict(dict)
        self.files: dict[str, list[str]] = {}  # each target's model files
        self.lock = asyncio.Lock()

    def read(self, target_ids: Iterable[str]) -> None:
        limits = self._season.config.limits
        for target_id in sorted(target_ids):
            path = target_path(self._season.config.data, target_id)
            with suppress(StoreError, InputError), closing((file := TargetFile(path)).database):
                stored = file.predictions(file.score_files())
                used = [one for one in stored if not one.unused]
                if used and not self.files.get(target_id):
                    firsts = {one.facts.signature: one for one in reversed(used)}.values()
                    examples = [replace(one, trace=trace_of(one.read(), limits)) for one in firsts]
                    makeup = Makeup.of(examples[0], partial(_stored_trace, path, examples[0].number, limits))
                    self._ids[self._index.open(makeup)] = target_id
                    self._by_ligands[target_id] = alike = self._of_sequences[makeup.key]
                    alike.setdefault(commonest_ligands(self._ligands(examples)), target_id)
                self._by_chains = (
                    dict.fromkeys((one.facts.chains for one in used), target_id) | self._by_chains
                )
                self.files[target_id] = [one.facts.file for one in stored] if used else []

    def split(
        self,
        parsed: ParsedFiles,
        waiting: Sequence[ScoreFile],
        delivery: Delivery,
    ) -> dict[str, ParsedFiles]:
        """By target. The receipts and score files that belong to none are left in the `delivery`."""
        models = self._models_by_target(parsed.predictions)
        files = {target_id: [one.facts.file for one in own] for target_id, own in models.items()}
        scores = self._scores_by_target(files, parsed.score_files, waiting)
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

    def _models_by_target(self, predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
        models: dict[str, list[Prediction]] = defaultdict(list)
        new = []
        for target_id, same in self._by_sequences(predictions):
            alike, ligands = self._by_ligands.get(target_id or "", {}), self._ligands(same)
            groups = by_ligands(ligands)
            for rows in groups:
                key = commonest_ligands(ligands[row] for row in rows)
                is_only_target = len(groups) == 1 and len(alike) <= 1
                if found := target_id if is_only_target and not key.formula else alike.get(key):
                    models[found] += [same[row] for row in rows]
                else:
                    new.append([same[row] for row in rows])

        paths = [[one.facts.file for one in own] for own in new]
        names = target_names(
            [*paths, *filter(None, self.files.values())], self._season.registry.known_predictors
        )
        used = {target_id.lower() for target_id in list(self._season.summaries)}
        for own, name in zip(new, names, strict=False):
            wanted = f"{self._screen[:LONGEST_NAME]}.{re.sub(r'[^A-Za-z0-9._-]+', '_', name)}"
            models[free_name(wanted[:LONGEST_ID], used)] = own
        return dict(models)

    def _by_sequences(self, predictions: Sequence[Prediction]) -> list[tuple[str | None, list[Prediction]]]:
        """The models of each distinct set of sequences, after a target that has those."""
        known: dict[str, list[Prediction]] = defaultdict(list)
        unknown: list[Prediction] = []
        for one in (one for one in predictions if not _is_set_aside(one)):
            target_id = self._by_chains.get(one.facts.chains)
            (known[target_id] if target_id else unknown).append(one)
        makeups, by_key, new = makeups_of(unknown), defaultdict(list), []
        for makeup, one in zip(makeups, unknown, strict=True):
            by_key[makeup.key].append(one)
        for target in distinct_targets(merged(makeups)):
            own = [one for makeup in target.makeups for one in by_key[makeup.key]]
            if same := self._index.compare(target.total)[0]:
                known[self._ids[same]] += own
            else:
                new.append(own)
        return [*known.items(), *((None, own) for own in new)]

    def _ligands(self, predictions: Iterable[Prediction]) -> list[Ligands]:
        return [ligands_of(one, self._season.registry.known_predictors) for one in predictions]

    def _scores_by_target(
        self,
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
            for target_id in self.files | arriving:
                files = [*self.files.get(target_id, ()), *arriving.get(target_id, ())]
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
