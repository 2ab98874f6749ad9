"""A target's file and its pool in memory, kept in step as models arrive."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace

from metaserver.errors import NotFound
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Pool
from metaserver.store.packing import Arrival, number_of
from metaserver.store.records import TargetRecord
from metaserver.store.scores import ScoreStore
from metaserver.store.target_file import TargetFile, digest_of
from metaserver.structures.io.limits import DEFAULT_LIMITS, Limits
from metaserver.structures.model import Model, Prediction, Receipt
from metaserver.structures.reading import MappingResult, infer_copies, map_predictions
from metaserver.structures.target import Target

Origin = tuple[str, str]


def origin(prediction: Prediction) -> Origin:
    """New content from the same origin is a revision; the same content again is a repeat."""
    return prediction.server, prediction.path


class StoredPool:
    """Every method blocks. Memory changes only after the file has, so a failed write changes nothing."""

    record: TargetRecord
    arrivals: list[Arrival]
    excluded: set[int]  # by number
    pool: Pool  # a new one whenever the models are mapped anew

    def __init__(self, file: TargetFile, engine: Engine, limits: Limits = DEFAULT_LIMITS) -> None:
        self.file, self.engine, self.limits = file, engine, limits
        self._lock = threading.RLock()
        self._load()

    def receive(
        self, predictions: Sequence[Prediction], other_receipts: Sequence[Receipt] = ()
    ) -> list[Receipt]:
        """Store and map what is new. All that the receipts acknowledge is on disk on return."""
        with self._lock:
            fresh, repeats = self._sort_out(predictions)
            reading = self._map(fresh)
            receipts = [*other_receipts, *reading.receipts, *repeats]
            with self.file.database.transaction():
                arrivals, models = self._store(fresh, reading.models)
                if reading.target == self.pool.target:
                    self.file.add_models(models)
                else:
                    self._map_anew(reading.target, [*self.arrivals, *arrivals])
                self.file.add_receipts(receipts)
                outmoded = self._outmoded(predictions, other_receipts)
                for number in outmoded:
                    self.file.set_excluded(number, True)
            self.excluded = self.excluded | outmoded
            self._take_in(reading.target, arrivals, models)
            return receipts

    def redeclare(self, record: TargetRecord) -> None:
        """Save the record. If its sequences or copies have changed, every model is mapped again."""
        with self._lock:
            target = self.pool.target
            if record.subunits != self.record.subunits:
                target = self._read(_newest(self.arrivals), record.declared).target
            with self.file.database.transaction():
                self.file.save_record(record)
                if target != self.pool.target:
                    self._map_anew(target, self.arrivals)
            self.record = record
            self._take_in(target, [], [])

    def exclude(self, number: int, excluded: bool) -> None:
        with self._lock:
            self.position_of(number)
            self.file.set_excluded(number, excluded)
            self.excluded = self.file.excluded()
            self._extend_pool([])

    def wait_for_writer(self) -> None:
        with self._lock:
            pass

    def position_of(self, number: int) -> int:
        """Where a model is in the pool, even a revised or excluded one."""
        for position, model in enumerate(self.pool.models):
            if number_of(model) == number:
                return position
        raise NotFound(f"{self.record.id} has no model number {number}")

    def _load(self) -> None:
        with self.file.database.transaction():
            record, target, excluded = self.file.record(), self.file.target(), self.file.excluded()
            arrivals, mapping = self.file.arrivals(), self.file.mapping()
            models = self.file.models(arrivals)
        pool = Pool(target, [], self.engine, ScoreStore(self.file.database, mapping))
        pool.update(models, _masked(models, excluded))
        self.record, self.arrivals, self.excluded, self.pool = record, arrivals, excluded, pool

    def _read(self, predictions: Iterable[Prediction], target: Target) -> MappingResult:
        return map_predictions(predictions, target, limits=self.limits)

    def _sort_out(self, predictions: Sequence[Prediction]) -> tuple[list[Prediction], list[Receipt]]:
        current = {origin(model.prediction): model.prediction for model in self.pool.models}
        fresh, repeats = [], []
        for prediction in _newest(predictions):
            if _repeats(prediction, current.get(origin(prediction))):
                repeats.append(Receipt(prediction.path, prediction.server, "duplicate", "already received"))
            else:
                fresh.append(prediction)
        return fresh, repeats

    def _outmoded(self, predictions: Sequence[Prediction], receipts: Sequence[Receipt]) -> set[int]:
        """Stored models that turn out to repeat a newer file, as when a relaxed twin is written later."""
        repeats = {(receipt.server, receipt.path) for receipt in receipts if receipt.status == "duplicate"}
        repeats -= set(map(origin, predictions))
        return {arrival.number for arrival in self.arrivals if origin(arrival) in repeats}

    def _map(self, fresh: Sequence[Prediction]) -> MappingResult:
        """Newcomers also have a say in whatever the declared target leaves open."""
        declared, target = self.record.declared, self.pool.target
        if not fresh:
            return MappingResult(target, [], [])
        if not declared.subunits:
            derived = self._read(_newest([*self.arrivals, *fresh]), declared).target
            target = derived if derived.subunits else target  # another protein needs a clear majority
        reading = self._read(fresh, target)
        if declared.subunits and not declared.is_complete and reading.models:
            voters = {
                origin(model.prediction): model.copies for model in [*self.pool.models, *reading.models]
            }
            if (target := infer_copies(declared, voters.values())) != reading.target:
                return self._read(fresh, target)
        return reading

    def _store(
        self, fresh: Sequence[Prediction], models: Sequence[Model]
    ) -> tuple[list[Arrival], list[Model]]:
        """Refused predictions are kept too, once each: they may fit when the sequence is corrected."""
        mapped = {origin(model.prediction): model for model in models}
        latest = {origin(arrival): arrival for arrival in self.arrivals}
        arrivals = [
            self.file.add_prediction(prediction)
            for prediction in fresh
            if origin(prediction) in mapped or not _repeats(prediction, latest.get(origin(prediction)))
        ]
        stored = [
            replace(mapped[origin(each)], prediction=each) for each in arrivals if origin(each) in mapped
        ]
        return arrivals, stored

    def _map_anew(self, target: Target, arrivals: Sequence[Arrival]) -> None:
        reading = self._read(arrivals, target)
        self.file.start_over(target)
        self.file.add_models(sorted(reading.models, key=number_of))
        self.file.add_receipts(reading.receipts)

    def _take_in(self, target: Target, arrivals: Sequence[Arrival], models: Sequence[Model]) -> None:
        if target == self.pool.target:
            self.arrivals = [*self.arrivals, *arrivals]
            self._extend_pool(models)
        else:
            self._load()

    def _extend_pool(self, models: Sequence[Model]) -> None:
        self.pool.update(models, _masked([*self.pool.models, *models], self.excluded))


def _newest(predictions: Iterable[Prediction]) -> list[Prediction]:
    return list({origin(prediction): prediction for prediction in predictions}.values())


def _repeats(prediction: Prediction, stored: Prediction | None) -> bool:
    """A score file that arrives after its model makes the model new again."""
    return (
        isinstance(stored, Arrival)
        and prediction.self_score in (None, stored.self_score)
        and digest_of(prediction.read()) == stored.digest
    )


def _masked(models: Sequence[Model], excluded: set[int]) -> list[int]:
    newest = {origin(model.prediction): model for model in models}
    return [
        position
        for position, model in enumerate(models)
        if newest[origin(model.prediction)] is not model or number_of(model) in excluded
    ]
