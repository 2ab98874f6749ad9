"""Loads the kernels before the first model arrives, compiling them if this machine has never run them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import rank
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.target import Subunit, Target

RESIDUES = 20


def warm_up(engine: Engine, methods: Iterable[str]) -> None:
    """Rank a pool of one helix."""
    target = Target("helix", (Subunit("A" * RESIDUES, 1),))
    steps = np.arange(RESIDUES, dtype=np.int32)
    turns = np.radians(100 * steps)
    ca = np.column_stack([2.3 * np.cos(turns), 2.3 * np.sin(turns), 1.5 * steps]).astype(np.float32)
    helix = Model(
        prediction=Prediction(name="helix", server="helix", path="helix", read=bytes),
        target=target,
        source_rows=steps,
        ca=ca,
        cb=ca,
        confidence=None,
        numbers=steps,
        insertion_codes=np.zeros(RESIDUES, "S1"),
        chain_ids=("A",),
        copies=(1,),
    )
    pool = Pool(target, [helix], engine)
    for method in methods:
        rank(pool, resolve_method(engine.registry, RankingContext(), target, method))
