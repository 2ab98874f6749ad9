"""A ranking's models against a native, on the part of the target that they were ranked on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from metaserver.scoring.natives import NativeFit, fit_native
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.mapping.natives import Native
from metaserver.structures.model import Model
from metaserver.structures.target import Target


def true_measures(target: Target) -> list[str]:
    """Those by which such a target is usually judged."""
    if target.interface:
        return ["dockq", "fnat", "irmsd", "lrmsd"]
    return [*(["dockq"] if target.is_complex else []), "gdt-ts", "tm-score", "lddt"]


def fit_entries(ranking: Ranking, entries: Sequence[Entry], native: Native) -> NativeFit:
    """The native's chains are chosen for the whole model, and then cut down as the model is."""
    whole, region = ranking.pool.whole, ranking.pool.region
    fit = fit_native(whole.engine, native, whole.target, [whole.models[entry.position] for entry in entries])
    if region is None:
        return fit

    @cache
    def cut(part: Model, residues: bytes, chains: tuple[int, ...]) -> Model:
        return part.take(region.target, np.frombuffer(residues, np.intp), chains)

    parts = [
        cut(part, residues.tobytes(), chains)
        for part, (residues, chains) in zip(fit.parts, map(region.places, fit.models), strict=True)
    ]
    return replace(fit, target=region.target, models=[entry.model for entry in entries], parts=parts)
