"""One model against one reference, by every similarity."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from metaserver.config.root import Config
from metaserver.errors import PluginFailed
from metaserver.local_engine import PathLike, Plugins, as_config, engine_for
from metaserver.scoring.engine import Engine
from metaserver.structures.mapping.natives import read_pair


@dataclass(frozen=True)
class Comparison:
    scores: dict[str, float | None]  # by similarity; None where it does not apply or its plugin fails
    shared_residues: int
    reference_residues: int
    notes: list[str]


def compare(
    model: PathLike,
    reference: PathLike,
    *,
    config: PathLike | Config | None = None,
    plugins: Plugins = None,
    engine: Engine | None = None,
) -> Comparison:
    """Score a model's file against a reference's, such as the native structure.

    Residues are matched by sequence, and scores are divided by the reference's length.
    """
    files = Path(model), Path(reference)
    with engine_for(as_config(config), plugins=plugins, engine=engine) as engine:
        target, first, second = read_pair(*files)
        named = zip(files, (first, second), strict=True)
        notes = [f"{file.name}: {remark}" for file, structure in named for remark in structure.notes]
        measures = engine.registry.measures
        scores: dict[str, float | None] = dict.fromkeys(measures)
        for plugin in engine.registry.similarities.values():
            names = [measure.name for measure in plugin.measures if measures.get(measure.name) is measure]
            try:
                found = engine.compare(target, [first], [second], names, against_native=True)
            except PluginFailed as failure:
                notes.append(str(failure))
                continue
            scores |= {
                name: round(value, 6)
                for name, values in found.items()
                if not math.isnan(value := values.item())
            }
    return Comparison(scores, int((first.present & second.present).sum()), int(second.present.sum()), notes)
