"""Finds the models that the names in a table or a QA file stand for."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.io.unpacking import tidy_path
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import casp_identity, model_name

Values = NDArray[np.float64]  # one for each model; NaN where there is none


def values_for(
    predictions: Sequence[Prediction], by_name: Mapping[str, float], groups: Mapping[str, str]
) -> Values:
    """Names are tried as paths, as file names, then as CASP's server and number. Only unique ones count."""
    values = np.full(len(predictions), np.nan)
    unmatched = {name: _keys(name, groups) for name in by_name}
    unscored = {row: _keys(each.path, groups, each) for row, each in enumerate(predictions)}
    for level in range(len(_keys("", {}))):
        rows = _unambiguous({row: keys[level] for row, keys in unscored.items()})
        names = _unambiguous({name: keys[level] for name, keys in unmatched.items()})
        for key in rows.keys() & names.keys():
            values[rows[key]] = by_name[names[key]]
            del unscored[rows[key]], unmatched[names[key]]
    return values


def server_named(name: str, groups: Mapping[str, str]) -> str:
    """The server of a model of which only the name is known."""
    identity = casp_identity(model_name(name))
    return groups.get(identity[0], identity[0]) if identity else model_name(name)


def _keys(path: str, groups: Mapping[str, str], prediction: Prediction | None = None) -> list[Hashable]:
    path = tidy_path(path)
    name = prediction.name if prediction else model_name(path)
    folder = posixpath.basename(posixpath.dirname(path))
    identity = casp_identity(name)
    return [
        path,
        (prediction.server if prediction else folder, name),
        (folder, name),
        name,
        name.casefold(),
        identity and (groups.get(identity[0], identity[0]), identity[1]),
    ]


def _unambiguous(keys: Mapping) -> dict:
    uses = Counter(keys.values())
    return {key: owner for owner, key in keys.items() if key and uses[key] == 1}
