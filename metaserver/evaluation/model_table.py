"""An evaluation as a row for each model, to plot or to fit a ranker on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from metaserver.evaluation.outcome import Outcome
from metaserver.export.tables import SINGLE_MODEL_PREFIX, TRUTH_PREFIX
from metaserver.scoring.calibration.target_groups import group_targets


def model_rows(outcomes: Sequence[Outcome], truth: str, methods: Sequence[str]) -> list[dict[str, Any]]:
    """All rows have the same keys, with None for no value. A group is named after its first target."""
    single_model = sorted({name for each in outcomes for name in each.single_model_scores})
    groups: dict[int, str] = {}
    rows = []
    for outcome, group in zip(outcomes, group_targets([each.molecule for each in outcomes]), strict=True):
        target = {"target": outcome.target, "group": groups.setdefault(group, outcome.target)}
        columns = {
            TRUTH_PREFIX + truth: outcome.truth[truth],
            **{name: outcome.scores.get(name) for name in methods},
            **{SINGLE_MODEL_PREFIX + name: outcome.single_model_scores.get(name) for name in single_model},
        }
        for row, (model, server) in enumerate(zip(outcome.models, outcome.servers, strict=True)):
            values = {
                name: None if column is None or math.isnan(column[row]) else round(float(column[row]), 6)
                for name, column in columns.items()
            }
            rows.append(target | {"model": model, "server": server} | values)
    return rows
