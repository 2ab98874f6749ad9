"""Mapping stored models again from their texts, after the reader has changed."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from metaserver.errors import InputError
from metaserver.store.database import DamagedFile
from metaserver.store.target_file import TargetFile
from metaserver.structures.io.formats import open_text, parsing
from metaserver.structures.io.limits import Limits
from metaserver.structures.io.trace import read_trace
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.file_facts import file_facts
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import casp_identity, model_name
from metaserver.structures.reading import READER_VERSION, map_predictions

_LEARNT_FROM_THE_TEXT = ("header_score", "signature", "description", "chains", "shape")


def read_again_if_outdated(file: TargetFile, limits: Limits, predictors: KnownPredictors) -> None:
    """Positions stay. So do all scores, unless today's reader finds other coordinates or confidence."""
    if file.reader_version() == READER_VERSION:
        return
    with file.database.transaction():
        target, predictions = file.target(), file.predictions(file.score_files())
        models = {model.prediction.number: model for model in file.models(predictions)}
        updated = dict(models)
        servers_at = Counter(path for path, _ in {(one.path, one.server) for one in predictions})
        for prediction in predictions:
            with suppress(InputError, DamagedFile):  # such a model stays as it was stored
                if not prediction.facts.chains:
                    prediction = _from_format_1(prediction, servers_at[prediction.path] > 1, predictors)
                prediction = read_again(prediction, limits, predictors)
                file.update_predictions([prediction])
                if prediction.number in models:
                    for model in map_predictions([replace(prediction, unused=None)], target).models:
                        updated[prediction.number] = model
        if all(map(_scores_alike, models.values(), updated.values())):
            file.update_models(dict(enumerate(updated.values())))
        else:
            file.start_over(target)
            file.add_models(list(updated.values()))
        file.save_reader_version(READER_VERSION)


def _from_format_1(prediction: Prediction, shares_path: bool, predictors: KnownPredictors) -> Prediction:
    """Format 1 kept a server, but not whether a sender named it, and a path that ends in any block's number.

    Where the files could have told the server there was no sender, so they are known when they come again.
    """
    facts, server = prediction.facts, prediction.server
    file, mark, block = prediction.path.rpartition("#")
    if mark and block.isdecimal():
        facts = replace(facts, file=file, block=int(block))
    names = [model_name(part) for part in facts.file.split("/")]
    by_casp_name, _ = casp_identity(names[-1]) or (None, None)
    if not shares_path and server in (*names, by_casp_name, *predictors.by_name):
        facts = replace(facts, sender=None, former_server=server)
    return replace(prediction, facts=facts)


def read_again(prediction: Prediction, limits: Limits, predictors: KnownPredictors) -> Prediction:
    content = prediction.read()
    with parsing():
        text = open_text(content)
    trace, facts = read_trace(text, limits), prediction.facts
    learnt = asdict(file_facts(facts.file, text.header, trace, predictors))
    facts = replace(facts, **{name: learnt[name] for name in _LEARNT_FROM_THE_TEXT})
    return replace(prediction, facts=facts, trace=trace)


def _scores_alike(first: Model, second: Model) -> bool:
    pairs = [(getattr(first, name), getattr(second, name)) for name in ("ca", "cb", "confidence")]
    return all(
        one is other or (one is not None and other is not None and np.array_equal(one, other, equal_nan=True))
        for one, other in pairs
    )
