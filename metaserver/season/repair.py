"""Rebuilds a target file's damaged rows from the texts that were received. At worst, it drops one model."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from metaserver.errors import InputError
from metaserver.season.rereading import read_again
from metaserver.store.database import DamagedFile
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import Receipt
from metaserver.structures.io.limits import Limits
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.score_files import read_scores
from metaserver.structures.reading import READER_VERSION, MappingResult, map_predictions
from metaserver.structures.target import Target

log = logging.getLogger(__name__)
REBUILT = "its stored details were damaged, and are read again from its file; a score sent beside it is lost"
LOST = "its stored text is damaged; send it again, or restore the target from a backup"


def repair(file: TargetFile, limits: Limits, predictors: KnownPredictors) -> None:
    with file.database.transaction():
        target = file.target()
        _repair_score_files(file, predictors)
        _repair_predictions(file, limits, predictors)
        _repair_models(file, target, limits)


def map_stored(predictions: Iterable[Prediction], target: Target, limits: Limits) -> MappingResult:
    """One whose text is damaged is refused."""

    def read(prediction: Prediction) -> bytes:
        try:
            return prediction.read()
        except DamagedFile as error:
            raise InputError(LOST) from error

    return map_predictions(
        [replace(one, read=partial(read, one)) for one in predictions], target, limits=limits
    )


def _repair_score_files(file: TargetFile, predictors: KnownPredictors) -> None:
    for damaged in file.damaged_score_files():
        with suppress(InputError, DamagedFile):
            if layout := predictors.score_layout(damaged.path):
                damaged = replace(damaged, scores=read_scores(damaged.read(), layout, predictors.score_keys))
        file.update_score_file(damaged)
        _warn(file, damaged.path, "its stored scores were damaged, and are read again from the file")


def _repair_predictions(file: TargetFile, limits: Limits, predictors: KnownPredictors) -> None:
    intact, damaged = file.intact_and_damaged_predictions(file.score_files())
    for bare in damaged:
        prediction = _with_its_like(bare, intact)
        with suppress(InputError, DamagedFile):  # it is still ranked on its stored coordinates
            prediction = read_again(prediction, limits, predictors)
        file.update_predictions([prediction])
        file.add_receipts([Receipt(bare.path, bare.server, "accepted", REBUILT)])
        _warn(file, bare.path, REBUILT)


def _with_its_like(bare: Prediction, intact: Sequence[Prediction]) -> Prediction:
    """It takes its sender from its other revisions or else its server's other models, and so their source."""
    own = [one for one in intact if one.server == bare.server]
    like = next((one for one in own if one.path == bare.path), next(iter(own), None))
    if like is None:
        return replace(bare, facts=replace(bare.facts, former_server=bare.server))
    names = ("sender", "former_server", "server_by_path", "is_upload")
    facts = replace(bare.facts, **{name: getattr(like.facts, name) for name in names})
    return replace(bare, facts=facts, family=like.family, given_source=like.given_source)


def _repair_models(file: TargetFile, target: Target, limits: Limits) -> None:
    predictions = file.predictions(file.score_files())
    damaged, is_any_lost = file.damaged_models(predictions), False
    for position, prediction in damaged.items():
        mapped = map_stored([replace(prediction, unused=None)], target, limits)
        if mapped.models:
            file.update_models({position: mapped.models[0]})
            _warn(file, prediction.path, "it was damaged, and is mapped again from its text")
        else:
            is_any_lost = True
            file.drop_model(position)
            file.add_receipts(mapped.receipts)
            _warn(file, prediction.path, f"it is dropped: {mapped.receipts[0].detail}")
    # Scores are stored by position, and those of an older reader may be of other coordinates.
    if is_any_lost or (damaged and file.reader_version() != READER_VERSION):
        models = file.models(predictions)
        file.start_over(target)
        file.add_models(models)


def _warn(file: TargetFile, path: str, what: str) -> None:
    log.warning("%s: %s: %s", file.database.path.stem, path, what)
