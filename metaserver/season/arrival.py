"""What one request's files change in a target's file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from metaserver.season.new_files import NewFiles, newest, origin
from metaserver.season.regrouping import succeeding
from metaserver.structures.files import Receipt
from metaserver.structures.frozen import with_fields
from metaserver.structures.intake import JOINED_TO, is_kept_score_file
from metaserver.structures.io.trace import Trace
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.reading import map_predictions
from metaserver.wording import some_of

if TYPE_CHECKING:
    from metaserver.season.stored_pool import StoredPool


class Arrival:
    """`write` it in one transaction. Its fields are then what the pool in memory is to become."""

    def __init__(self, stored: StoredPool) -> None:
        self._stored, self._file, self._pool = stored, stored.file, stored.pool
        self.target = stored.pool.target
        self.predictions, self.score_files = dict(stored.predictions), list(stored.score_files)
        self.excluded = set(stored.excluded)
        self.added: dict[int, Model] = {}  # by number
        self.revised: dict[int, Model] = {}  # by position
        self._receipts: list[Receipt] = []  # of predictions
        self._traces: dict[int, Trace | None] = {}

    def write(self, new: NewFiles, before: Sequence[Prediction]) -> list[Receipt]:
        """`before` are the current predictions so far."""
        self.score_files += map(self._file.add_score_file, new.score_files)
        fresh = self._store(new.predictions)
        self._map(fresh)
        self._traces = {one.number: one.trace for one in fresh}
        self.predictions |= {one.number: replace(one, trace=None) for one in fresh}
        changed = self._stored.attribute_again(
            self._stored.current(self.predictions, self.added), self.score_files
        )
        self._reconsider(changed)
        self._file.update_predictions(changed.values(), self.predictions)
        self.predictions |= changed

        if self.target != self._pool.target:
            self._stored.map_anew(self.target, map(self._with_trace, self.predictions.values()))
        else:
            self._file.update_models(outdated := self._pool.outdated(self.revised))
            self._pool.forget_stored(outdated)
            self._file.add_models(list(self.added.values()))
        receipts = [
            *_with_models(new.receipts, self.predictions.values()),
            *_noting_revisions(self._receipts, fresh, before),
        ]
        self._file.add_receipts(receipts)
        if self.excluded:
            self._exclude_again()
        return receipts

    def _with_trace(self, prediction: Prediction) -> Prediction:
        """So that a file of this request is not parsed again."""
        return with_fields(prediction, trace=self._traces.get(prediction.number))

    def _store(self, predictions: Sequence[Prediction]) -> list[Prediction]:
        """Refused predictions are kept too, once each: they may fit when the sequence is corrected."""
        paths = {one.path for one in predictions}
        latest = newest(one for one in self.predictions.values() if one.path in paths)
        stored = []
        for prediction in predictions:
            known = latest.get(origin(prediction))
            if known and (known.digest, known.facts) == (prediction.digest, prediction.facts):
                self._file.save_text(known.number, prediction.read())  # it may have been refused as damaged
                stored.append(replace(known, trace=prediction.trace))
            else:
                # Its score files have no numbers yet. It is attributed again among all the stored files.
                prediction = replace(succeeding(prediction, known), score_files=(), pae_file=None)
                stored.append(self._file.add_prediction(prediction))
        return stored

    def _map(self, fresh: Sequence[Prediction]) -> None:
        """New models that fit the target also help to infer whatever its declaration leaves open."""
        stored, earlier = self._stored, self._pool.models
        declared, limits = stored.record.declared, stored.limits
        mapped = map_predictions(fresh, self.target if earlier else declared, limits=limits)
        if mapped.models and not declared.is_complete:
            stored.inference.remember(fresh)
            if earlier:
                voters = {origin(model.prediction): model for model in [*earlier, *mapped.models]}
                target = stored.inference.target(declared, mapped.target, [*voters.values()], mapped.models)
                mapped = mapped if target == mapped.target else map_predictions(fresh, target, limits=limits)
        self.target = mapped.target if mapped.models else self.target
        self.added = {model.prediction.number: model for model in mapped.models}
        self._receipts = mapped.receipts

    def _reconsider(self, changed: Mapping[int, Prediction]) -> None:
        """With a new attribution, a model may turn out a duplicate, or stop being one."""
        if not changed:
            return
        receipts = {receipt.path: receipt for receipt in self._receipts}
        for number, prediction in changed.items():
            position = self._stored.positions.get(number)
            model = self.added.get(number) if position is None else self._pool.models[position]
            if prediction.unused:
                receipts[prediction.path] = prediction.unused
            elif model is None or model.prediction.confidence_unit != prediction.confidence_unit:
                mapped = map_predictions(
                    [self._with_trace(prediction)], self.target, limits=self._stored.limits
                )
                receipts[prediction.path], model = mapped.receipts[0], next(iter(mapped.models), model)
            elif prediction.path in receipts:
                receipts[prediction.path] = replace(receipts[prediction.path], server=prediction.server)
            if model and position is not None:
                self.revised[position] = with_fields(model, prediction=prediction)
            elif model and not prediction.unused:
                self.added[number] = with_fields(model, prediction=prediction)
            else:
                self.added.pop(number, None)
        self._receipts = list(receipts.values())

    def _exclude_again(self) -> None:
        """An excluded model stays so when it comes again, or when it turns out to be another one's copy."""
        excluded = [model for model in self._pool.models if model.prediction.number in self.excluded]
        identities = {(model.prediction.name, model.fingerprint) for model in excluded}
        numbers = {
            number
            for number, one in self.added.items()
            if (one.prediction.name, one.fingerprint) in identities
        }
        originals = {
            (copy.facts.sender, copy.unused.duplicate_of)
            for number in self.excluded
            if (copy := self.predictions[number]).unused and not self._stored.predictions[number].unused
        }
        numbers |= {one.number for key, one in newest(self.predictions.values()).items() if key in originals}
        for number in numbers:
            self._file.set_excluded(number, True)
        self.excluded |= numbers


def _with_models(receipts: Sequence[Receipt], predictions: Iterable[Prediction]) -> list[Receipt]:
    """A score file's receipt says whose it is."""
    owners: dict[str, list[str]] = {one.path: [] for one in receipts if is_kept_score_file(one)}
    for prediction in newest(predictions).values() if owners else ():
        for file in prediction.score_files:
            if file.path in owners:
                owners[file.path].append(prediction.path)

    def noted(receipt: Receipt) -> Receipt:
        paths = owners[receipt.path]
        note = f"{JOINED_TO} {some_of(paths)}" if paths else "kept, but joined to no model yet"
        return replace(receipt, detail=f"{receipt.detail}; {note}")

    return [noted(one) if is_kept_score_file(one) else one for one in receipts]


def _noting_revisions(
    receipts: Sequence[Receipt], fresh: Sequence[Prediction], before: Sequence[Prediction]
) -> list[Receipt]:
    paths = {one.path for one in fresh}
    replaced = {(one.server, one.path) for one in before if one.path in paths and not one.unused}
    return [
        replace(receipt, detail=f"{receipt.detail}; replaces the earlier model at this path")
        if receipt.status == "accepted" and (receipt.server, receipt.path) in replaced
        else receipt
        for receipt in receipts
    ]
