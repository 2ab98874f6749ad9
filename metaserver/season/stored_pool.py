"""A target's file and its pool in memory, kept in step as models arrive."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from metaserver.errors import NotFound, StoreError
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Pool
from metaserver.season.new_files import Upload, new_files, newest, origin
from metaserver.season.regrouping import Regrouping, as_given, regrouped, succeeding
from metaserver.season.rereading import map_damaged_again, read_again_if_outdated
from metaserver.season.target_inference import TargetInference
from metaserver.store.database import DamagedFile
from metaserver.store.records import TargetRecord
from metaserver.store.scores import ScoreStore
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import Receipt
from metaserver.structures.intake import JOINED_TO, is_kept_score_file
from metaserver.structures.io.limits import DEFAULT_LIMITS, Limits
from metaserver.structures.mapping.labels import labelled
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import attribute
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import MappingResult, ParsedFiles, map_predictions
from metaserver.structures.target import Subunit, Target
from metaserver.wording import some_of


class StoredPool:
    """Every method blocks. Memory changes only after the file has, so a failed write changes nothing."""

    record: TargetRecord
    predictions: dict[int, Prediction]  # all that were ever received, by number
    score_files: list[ScoreFile]
    excluded: set[int]  # by number
    pool: Pool  # a new one whenever the models are mapped anew

    def __init__(self, file: TargetFile, engine: Engine, limits: Limits = DEFAULT_LIMITS) -> None:
        self.file, self.engine, self.limits = file, engine, limits
        self.families: Mapping[str, str] = {}  # by server, as the config declares them
        self._lock = threading.RLock()
        self._inference = TargetInference(limits)
        self._predictors = engine.registry.known_predictors
        try:
            self._open()
        except DamagedFile:
            map_damaged_again(file, limits)
            self._open()

    def receive(self, parsed: ParsedFiles, upload: Upload | None = None) -> list[Receipt]:
        """Store and map what is new. All that the receipts acknowledge is on disk on return."""
        with self._lock:
            before = self._current(self.predictions, self.pool.models)
            new = new_files(parsed, before, self.score_files, upload)
            with self.file.database.transaction():
                score_files = [*self.score_files, *map(self.file.add_score_file, new.score_files)]
                fresh = self._store(new.predictions)
                target, models, receipts = self._map(fresh)
                predictions = self.predictions | {one.number: one for one in fresh}

                current = self._current(predictions, [*self.pool.models, *models])
                changed = _changed(current, self._attributed(current, score_files))
                models, revised, receipts = self._reconsider(changed, target, models, receipts)
                self.file.update_predictions(changed.values())
                predictions |= changed

                receipts = [
                    *_with_models(new.receipts, predictions.values()),
                    *_noting_revisions(receipts, before),
                ]
                is_remapped = target != self.pool.target
                if is_remapped:
                    self._map_anew(target, predictions.values())
                else:
                    self.file.update_models(outdated := self.pool.outdated(revised))
                    self.pool.forget_stored(outdated)
                    self.file.add_models(models)
                self.file.add_receipts(receipts)
                excluded = self.excluded | self._exclude_again(models, predictions)
            if is_remapped:
                self._load_mapped_anew()
            else:
                self.predictions = predictions | {
                    one.number: replace(predictions[one.number], trace=None) for one in fresh
                }
                self.score_files, self.excluded = score_files, excluded
                with suppress(StoreError):  # its write only repeats one that has just succeeded
                    self.pool.revise(revised)
                self._update_pool(models)
            return receipts

    def preview(self, parsed: ParsedFiles, models: Sequence[Model], upload: Upload) -> dict[int, Prediction]:
        """Who would take part after an upload, by position, or `~index` for one of its `models`.

        Nothing is stored.
        """
        with self._lock:
            before = self._current(self.predictions, self.pool.models)
            latest = newest(self.predictions.values())
            new = new_files(parsed, before, self.score_files, upload)
            indexes = {
                (one.prediction.text_digest(), one.prediction.name): row for row, one in enumerate(models)
            }
            fresh = [
                replace(succeeding(one, latest.get(origin(one))), number=~indexes[one.digest, one.name])
                for one in new.predictions
                if (one.digest, one.name) in indexes
            ]
            current = list(newest([*before, *fresh]).values())
            positions = {
                self.pool.models[position].prediction.number: position for position in self.pool.names
            }
            positions |= {one.number: one.number for one in fresh}
            attributed = self._attributed(current, [*self.score_files, *new.score_files])
            return {
                positions[one.number]: one for one in attributed if one.number in positions and not one.unused
            }

    def redeclare(self, record: TargetRecord) -> None:
        """Save the record. If its sequences or copies have changed, every model is mapped again."""
        with self._lock:
            target = self.pool.target
            if record.subunits != self.record.subunits:
                target = self._read(newest(self.predictions.values()).values(), record.declared).target
            with self.file.database.transaction():
                self.file.save_record(record)
                if target != self.pool.target:
                    self._map_anew(target, self.predictions.values())
            self.record = record
            if target == self.pool.target:
                self._update_pool([])
            else:
                self._load_mapped_anew()

    def regroup(self, regrouping: Regrouping | None) -> None:
        with self._lock:
            current = self._current(self.predictions, self.pool.models)
            noted = regrouped(current, regrouping, self.families)
            changed = _changed(current, self._attributed(noted, self.score_files))
            revised = {
                position: replace(model, prediction=changed[model.prediction.number])
                for position, model in enumerate(self.pool.models)
                if model.prediction.number in changed
            }
            with self.file.database.transaction():
                self.file.update_predictions(changed.values())
                self.pool.forget_stored(self.pool.outdated(revised))
            self.predictions = self.predictions | changed
            self.pool.revise(revised)

    def fits(self, subunits: Sequence[Subunit]) -> bool:
        """Whether a target of these sequences would keep all the models."""
        with self._lock:
            return self._inference.all_fit(self.pool.models, subunits)

    def exclude(self, number: int, excluded: bool) -> None:
        with self._lock:
            self.position_of(number)
            self.file.set_excluded(number, excluded)
            self.excluded = self.file.excluded()
            self._update_pool([])

    def wait_for_writer(self) -> None:
        with self._lock:
            pass

    def position_of(self, number: int) -> int:
        """Where a model is in the pool, even a revised or excluded one."""
        for position, model in enumerate(self.pool.models):
            if model.prediction.number == number:
                return position
        raise NotFound(f"{self.record.id} has no model number {number}")

    def _open(self) -> None:
        read_again_if_outdated(self.file, self.limits, self._predictors)
        self._load()

    def _load(self) -> None:
        with self.file.database.transaction():
            record, target, excluded = self.file.record(), self.file.target(), self.file.excluded()
            score_files, mapping = self.file.score_files(), self.file.mapping()
            predictions = self.file.predictions(score_files)
            models = self.file.models(predictions)
        pool = Pool(_named(record, target, models), [], self.engine, ScoreStore(self.file.database, mapping))
        pool.update(models, _masked(models, excluded))
        self.predictions, self.score_files = {one.number: one for one in predictions}, score_files
        self.record, self.excluded, self.pool = record, excluded, pool

    def _load_mapped_anew(self) -> None:
        self._load()
        if self.pool.models:  # those that were refused had no siblings or score files so far
            with suppress(StoreError):  # the next arrival does the same
                self.receive(ParsedFiles([], [], [], ()))

    def _read(self, predictions: Iterable[Prediction], target: Target) -> MappingResult:
        return map_predictions(predictions, target, limits=self.limits)

    def _attributed(self, predictions: Sequence[Prediction], files: Sequence[ScoreFile]) -> list[Prediction]:
        return as_given(attribute(predictions, files, self._predictors), self.families)

    def _current(self, predictions: Mapping[int, Prediction], models: Iterable[Model]) -> list[Prediction]:
        """From each origin, the newest prediction that wasn't refused."""
        mapped = {model.prediction.number for model in models}
        return list(
            newest(one for one in predictions.values() if one.unused or one.number in mapped).values()
        )

    def _store(self, predictions: Sequence[Prediction]) -> list[Prediction]:
        """Refused predictions are kept too, once each: they may fit when the sequence is corrected."""
        latest = newest(self.predictions.values())
        stored = []
        for prediction in predictions:
            known = latest.get(origin(prediction))
            if known and (known.digest, known.facts) == (prediction.digest, prediction.facts):
                stored.append(replace(known, trace=prediction.trace))
            else:
                # Its score files have no numbers yet. It is attributed again among all the stored files.
                prediction = replace(succeeding(prediction, known), score_files=(), pae_file=None)
                stored.append(self.file.add_prediction(prediction))
        return stored

    def _map(self, fresh: Sequence[Prediction]) -> tuple[Target, list[Model], list[Receipt]]:
        """New models that fit the target also help to infer whatever its declaration leaves open."""
        declared, earlier = self.record.declared, self.pool.models
        mapped = self._read(fresh, self.pool.target if earlier else declared)
        if not mapped.models:
            return self.pool.target, [], mapped.receipts
        if not declared.is_complete:
            self._inference.remember(fresh)
        if earlier:
            voters = {origin(model.prediction): model for model in [*earlier, *mapped.models]}
            target = self._inference.target(declared, mapped.target, list(voters.values()), mapped.models)
            mapped = mapped if target == mapped.target else self._read(fresh, target)
        return mapped.target, mapped.models, mapped.receipts

    def _reconsider(
        self, changed: Mapping[int, Prediction], target: Target, fresh: list[Model], receipts: list[Receipt]
    ) -> tuple[list[Model], dict[int, Model], list[Receipt]]:
        """The models to add, those to revise by position, and the receipts, now that these have changed."""
        if not changed:
            return fresh, {}, receipts
        positions = {model.prediction.number: position for position, model in enumerate(self.pool.models)}
        models = {model.prediction.number: model for model in [*self.pool.models, *fresh]}
        by_path = {receipt.path: receipt for receipt in receipts}
        for number, prediction in changed.items():
            model = models.get(number)
            if prediction.unused:
                by_path[prediction.path] = prediction.unused
            elif model is None or model.prediction.confidence_unit != prediction.confidence_unit:
                mapped = self._read([prediction], target)
                by_path[prediction.path], model = mapped.receipts[0], next(iter(mapped.models), None)
            elif prediction.path in by_path:
                by_path[prediction.path] = replace(by_path[prediction.path], server=prediction.server)
            if model:
                models[number] = replace(model, prediction=replace(prediction, trace=None))
        added = [
            model
            for number, model in models.items()
            if number not in positions and not model.prediction.unused
        ]
        revised = {positions[number]: models[number] for number in changed if number in positions}
        return added, revised, list(by_path.values())

    def _exclude_again(self, models: Sequence[Model], predictions: Mapping[int, Prediction]) -> set[int]:
        """An excluded model stays so when it comes again, or when it turns out to be another one's copy."""
        if not self.excluded:
            return set()
        excluded = [model for model in self.pool.models if model.prediction.number in self.excluded]
        identities = {(model.prediction.name, model.fingerprint) for model in excluded}
        numbers = {
            one.prediction.number for one in models if (one.prediction.name, one.fingerprint) in identities
        }
        originals = {
            (copy.facts.sender, copy.unused.duplicate_of)
            for number in self.excluded
            if (copy := predictions[number]).unused and not self.predictions[number].unused
        }
        numbers |= {one.number for key, one in newest(predictions.values()).items() if key in originals}
        for number in numbers:
            self.file.set_excluded(number, True)
        return numbers

    def _map_anew(self, target: Target, predictions: Iterable[Prediction]) -> None:
        mapped = self._read(predictions, target)
        self.file.start_over(target)
        self.file.add_models(mapped.models)
        self.file.add_receipts(mapped.receipts)

    def _update_pool(self, new_models: Sequence[Model]) -> None:
        models = [*self.pool.models, *new_models]
        self.pool.target = _named(self.record, self.pool.target, models)
        self.pool.update(new_models, _masked(models, self.excluded))


def _named(record: TargetRecord, target: Target, models: Sequence[Model]) -> Target:
    """An organiser's target has the organiser's names, whatever the partners call its chains."""
    return replace(target, labels=None) if record.is_from_organiser else labelled(target, models)


def _changed(before: Sequence[Prediction], after: Sequence[Prediction]) -> dict[int, Prediction]:
    return {new.number: new for old, new in zip(before, after, strict=True) if new is not old and new != old}


def _with_models(receipts: Sequence[Receipt], predictions: Iterable[Prediction]) -> list[Receipt]:
    """A score file's receipt says whose it is."""
    scores = [receipt for receipt in receipts if is_kept_score_file(receipt)]
    if not scores:
        return list(receipts)
    owners = defaultdict(list)
    for prediction in newest(predictions).values():
        for file in prediction.score_files:
            owners[file.path].append(prediction.path)
    notes = {
        receipt: f"{JOINED_TO} {some_of(paths)}"
        if (paths := owners[receipt.path])
        else "kept, but joined to no model yet"
        for receipt in scores
    }
    return [replace(one, detail=f"{one.detail}; {notes[one]}") if one in notes else one for one in receipts]


def _noting_revisions(receipts: Sequence[Receipt], before: Sequence[Prediction]) -> list[Receipt]:
    replaced = {(one.server, one.path) for one in before if not one.unused}
    return [
        replace(receipt, detail=f"{receipt.detail}; replaces the earlier model at this path")
        if receipt.status == "accepted" and (receipt.server, receipt.path) in replaced
        else receipt
        for receipt in receipts
    ]


def _masked(models: Sequence[Model], excluded: set[int]) -> list[int]:
    current = {one.number for one in newest(model.prediction for model in models).values() if not one.unused}
    current -= excluded
    return [position for position, model in enumerate(models) if model.prediction.number not in current]
