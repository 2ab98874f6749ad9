"""A target's file and its pool in memory, kept in step as models arrive."""

from __future__ import annotations

import threading
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from metaserver.errors import NotFound, StoreError
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Pool
from metaserver.season.arrival import Arrival
from metaserver.season.new_files import Upload, new_files, newest, origin
from metaserver.season.regrouping import Regrouping, as_given, regrouped, succeeding
from metaserver.season.repair import map_stored, repair
from metaserver.season.rereading import read_again_if_outdated
from metaserver.season.target_inference import TargetInference
from metaserver.store.database import DamagedFile
from metaserver.store.records import TargetRecord
from metaserver.store.scores import ScoreStore
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import Receipt
from metaserver.structures.frozen import with_fields
from metaserver.structures.io.limits import DEFAULT_LIMITS, Limits
from metaserver.structures.mapping.labels import labelled
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import Attributor
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import ParsedFiles
from metaserver.structures.target import Subunit, Target


class StoredPool:
    """Every method blocks. Memory changes only after the file has, so a failed write changes nothing."""

    record: TargetRecord
    predictions: dict[int, Prediction]  # all that were ever received, by number
    positions: dict[int, int]  # in the pool, by number, of those that are mapped
    score_files: list[ScoreFile]
    excluded: set[int]  # by number
    pool: Pool  # a new one whenever the models are mapped anew

    def __init__(self, file: TargetFile, engine: Engine, limits: Limits = DEFAULT_LIMITS) -> None:
        self.file, self.engine, self.limits = file, engine, limits
        self.families: Mapping[str, str] = {}  # by server, as the config declares them
        self._lock = threading.RLock()
        self.inference = TargetInference(limits)
        self._predictors = engine.registry.known_predictors
        self._attributor = Attributor(self._predictors)
        try:
            self._open()
        except DamagedFile:
            repair(file, limits, self._predictors)
            self._open()
            self._attribute_stored()

    def receive(self, parsed: ParsedFiles, upload: Upload | None = None) -> list[Receipt]:
        """Store and map what is new. All that the receipts acknowledge is on disk on return."""
        with self._lock:
            before, arrival = self.current(self.predictions), Arrival(self)
            new = new_files(parsed, before, self.score_files, upload)
            with self.file.database.transaction():
                receipts = arrival.write(new, before)
            if arrival.target != self.pool.target:
                self._load_mapped_anew()
                return receipts
            self.predictions, self.score_files = arrival.predictions, arrival.score_files
            self.excluded = arrival.excluded
            with suppress(StoreError):  # its write only repeats one that has just succeeded
                self.pool.revise(arrival.revised)
            self._update_pool(list(arrival.added.values()))
            return receipts

    def preview(self, parsed: ParsedFiles, models: Sequence[Model], upload: Upload) -> dict[int, Prediction]:
        """Who would take part after an upload, by position, or `~index` for one of its `models`.

        Nothing is stored.
        """
        with self._lock:
            before = self.current(self.predictions)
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
                number: place for number, place in self.positions.items() if place in self.pool.names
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
                latest = newest(self.predictions.values()).values()
                target = map_stored(latest, record.declared, self.limits).target
            with self.file.database.transaction():
                self.file.save_record(record)
                if target != self.pool.target:
                    self.map_anew(target, self.predictions.values())
            self.record = record
            if target == self.pool.target:
                self._update_pool([])
            else:
                self._load_mapped_anew()

    def regroup(self, regrouping: Regrouping | None) -> None:
        with self._lock:
            noted = regrouped(self.current(self.predictions), regrouping, self.families)
            attributed = self._attributed(noted, self.score_files)
            changed = {one.number: one for one in attributed if one != self.predictions[one.number]}
            revised = {
                position: with_fields(self.pool.models[position], prediction=changed[number])
                for number, position in self.positions.items()
                if number in changed
            }
            with self.file.database.transaction():
                self.file.update_predictions(changed.values())
                self.pool.forget_stored(self.pool.outdated(revised))
            self.predictions = self.predictions | changed
            self.pool.revise(revised)

    def fits(self, subunits: Sequence[Subunit]) -> bool:
        """Whether a target of these sequences would keep all the models."""
        with self._lock:
            return self.inference.all_fit(self.pool.models, subunits)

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
        if number not in self.positions:
            raise NotFound(f"{self.record.id} has no model number {number}")
        return self.positions[number]

    def current(self, predictions: Mapping[int, Prediction], added: Container[int] = ()) -> list[Prediction]:
        """From each origin, the newest that wasn't refused. `added` are mapped, but not yet in the pool."""
        mapped = self.positions
        usable = [
            one for number, one in predictions.items() if number in mapped or number in added or one.unused
        ]
        return list(newest(usable).values())

    def attribute_again(
        self, predictions: Sequence[Prediction], files: Sequence[ScoreFile]
    ) -> dict[int, Prediction]:
        """Those that change, by number."""
        pairs = zip(predictions, self._attributed(predictions, files), strict=True)
        return {new.number: new for old, new in pairs if new is not old and vars(new) != vars(old)}

    def map_anew(self, target: Target, predictions: Iterable[Prediction]) -> None:
        """In the file only."""
        mapped = map_stored(predictions, target, self.limits)
        self.file.start_over(target)
        self.file.add_models(mapped.models)
        self.file.add_receipts(mapped.receipts)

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
        self.positions = {model.prediction.number: position for position, model in enumerate(models)}
        self.record, self.excluded, self.pool = record, excluded, pool

    def _load_mapped_anew(self) -> None:
        self._load()
        self._attribute_stored()  # those that were refused had no siblings or score files so far

    def _attribute_stored(self) -> None:
        if self.pool.models:
            with suppress(StoreError):  # the next arrival does the same
                self.receive(ParsedFiles([], [], [], ()))

    def _attributed(self, predictions: Sequence[Prediction], files: Sequence[ScoreFile]) -> list[Prediction]:
        return as_given(self._attributor.attribute(predictions, files), self.families)

    def _update_pool(self, new_models: Sequence[Model]) -> None:
        models = [*self.pool.models, *new_models]
        self.pool.target = _named(self.record, self.pool.target, models)
        self.pool.update(new_models, _masked(models, self.excluded))
        self.positions = self.positions | {
            model.prediction.number: position
            for position, model in enumerate(new_models, len(self.positions))
        }


def _named(record: TargetRecord, target: Target, models: Sequence[Model]) -> Target:
    """An organiser's target has the organiser's names, whatever the partners call its chains."""
    return replace(target, labels=None) if record.is_from_organiser else labelled(target, models)


def _masked(models: Sequence[Model], excluded: set[int]) -> list[int]:
    """The positions of the revised, the excluded and the duplicates."""
    predictions = [model.prediction for model in models]
    current = {one.number for one in newest(predictions).values() if not one.unused} - excluded
    return [position for position, one in enumerate(predictions) if one.number not in current]
