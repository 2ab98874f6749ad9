"""Finding the native among the models, under any name and wherever it lies in space."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaserver.structures.arrays import Doubles
from metaserver.structures.io.assemblies import SAME_PLACE, Placement, superposition
from metaserver.structures.mapping.natives import Assembly, Native
from metaserver.structures.model import Model
from metaserver.structures.reading import MappingResult

_LEAST_SHARE = 0.9  # of the model's residues, since a program may keep other alternative locations

_Chain = tuple[int, Doubles]  # its subunit, and a point or NaN for each of that subunit's residues


def without_native(reading: MappingResult, native: Native) -> MappingResult:
    """The models that were read, less those that are the native. Their receipts say so."""
    found = {reading.models[row] for row in native_copies(native, reading.models)}
    paths = {model.prediction.path for model in found}
    receipts = [
        replace(one, status="set aside", detail="the native itself") if one.path in paths else one
        for one in reading.receipts
    ]
    return replace(reading, models=[one for one in reading.models if one not in found], receipts=receipts)


def native_copies(native: Native, models: Sequence[Model]) -> list[int]:
    """Which of a pool's models are the native or a part of it. Its chains docked anew are a model."""
    if not models:
        return []
    target = models[0].target
    readings: list[Assembly] = [native.as_it_stands(target), *native.assemblies(target)]
    natives = [_chains(reading.whole(target)) for reading in readings]
    return [
        row
        for row, model in enumerate(models)
        if any(_lies_within(_chains(model), chains) for chains in natives)
    ]


def _chains(model: Model) -> list[_Chain]:
    chains = [chain for chain in model.target.chains if model.present[chain.span].any()]
    return [(chain.subunit, model.ca[chain.span].astype(float)) for chain in chains]


def _lies_within(model: list[_Chain], native: list[_Chain]) -> bool:
    sizes = [np.count_nonzero(~np.isnan(points[:, 0])) for _, points in model]
    subunit, anchor = model[int(np.argmax(sizes))]
    for partner in (points for own, points in native if own == subunit):
        shared = ~np.isnan(anchor[:, 0] + partner[:, 0])
        if shared.sum() < max(3, _LEAST_SHARE * max(sizes)):
            continue
        placement = Placement("", superposition(anchor[shared], partner[shared]))
        moved = ((own, placement.move(points)) for own, points in model)
        # Each chain must fit, or a peptide docked on the native's receptor would pass for the native.
        if all(_in_place(one, native) >= _LEAST_SHARE * size for one, size in zip(moved, sizes, strict=True)):
            return True
    return False


def _in_place(chain: _Chain, native: list[_Chain]) -> int:
    """How many of the chain's residues lie on those of one chain of the native."""
    subunit, points = chain
    distances = (np.linalg.norm(points - other, axis=1) for own, other in native if own == subunit)
    return max((int(np.count_nonzero(each < SAME_PLACE)) for each in distances), default=0)
