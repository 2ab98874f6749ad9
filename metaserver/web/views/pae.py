"""A model's predicted aligned error, for static/target/pae.js to draw."""

from __future__ import annotations

import base64
from dataclasses import dataclass

import numpy as np

from metaserver.scoring.engine import Engine
from metaserver.structures.model import Model
from metaserver.structures.target import Target, residue_label
from metaserver.web.views.charts import Ticks, residue_ticks

MOST_CELLS = 300  # along each side
STEPS_PER_ANGSTROM = 4
BLANK = 255


@dataclass(frozen=True)
class PaePlot:
    """A cell is a byte: the mean over `step` by `step` residues, in quarters of an Å."""

    cells: str  # base64, row by row
    labels: list[str]  # of each row's first residue
    step: int
    chains: list[tuple[str, int]]  # names and lengths
    ticks: Ticks  # residue numbers along each side


def pae_plot(engine: Engine, model: Model, target: Target) -> PaePlot | None:
    """None if the model came without a PAE. `target` gives the names."""
    if (pae := engine.pae_of(model)) is None:
        return None
    step = -(-len(pae) // MOST_CELLS)
    starts, is_known = np.arange(0, len(pae), step), ~np.isnan(pae)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(values, starts, 0, np.float32), starts, 1)
        for values in (np.nan_to_num(pae), is_known)
    )
    means = (STEPS_PER_ANGSTROM * sums / np.maximum(counts, 1)).round().clip(0, BLANK - 1)
    chains = [chain.id for chain in target.chains for _ in chain.sequence]
    return PaePlot(
        base64.b64encode(np.where(counts, means, BLANK).astype(np.uint8).tobytes()).decode(),
        [f"{chains[row]}:{residue_label(target.residue_numbers[row])}" for row in starts.tolist()],
        step,
        [(chain.id, len(chain.sequence)) for chain in target.chains],
        residue_ticks(target),
    )
