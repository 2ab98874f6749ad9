"""SelCon's parameters for each difficulty class, by the MUFOLD-WQA paper's grids and its 40/60 split."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import get_args

import numpy as np

from metaserver.contract.consensus import Difficulty
from metaserver.evaluation.outcome import GDT_TS, Outcome
from metaserver.evaluation.statistics import mean, pearson
from metaserver.scoring.calibration.target_groups import group_targets
from metaserver.scoring.request import RankRequest

Setting = Mapping[str, float]

CLASSES = get_args(Difficulty)
TENTHS = [step / 10 for step in range(11)]
GRIDS: dict[str, list[Setting]] = {
    "selcon-sigmoid": [{"c": c} for c in range(2, 51, 2)],
    "selcon-step": [{"threshold": threshold} for threshold in TENTHS],
    "selcon-band": [{"low": low, "high": high} for low, high in combinations(TENTHS, 2)],
}
FEWEST_TARGETS = 10
TRAINING_SHARE = 0.4
LEAST_GAIN = 0.001  # in mean Pearson on the test targets


@dataclass(frozen=True)
class ClassFit:
    method: str
    difficulty: str
    targets: int
    verdict: str
    parameters: Setting  # empty where the defaults stay
    fitted_pearson: float | None = None  # means over the test targets
    default_pearson: float | None = None


def grid_requests() -> dict[str, RankRequest]:
    """Every point of every grid, set for all classes at once, and each method as it is."""
    points = {
        _label(method, setting): RankRequest(method, _for_classes(setting, CLASSES))
        for method, grid in GRIDS.items()
        for setting in grid
    }
    return points | {method: RankRequest(method) for method in GRIDS}


def fit_selcon(outcomes: Sequence[Outcome]) -> list[ClassFit]:
    classes = {level: [each for each in outcomes if each.difficulty == level] for level in CLASSES}
    return [_fit_class(method, level, some) for method in GRIDS for level, some in classes.items()]


def split(outcomes: Sequence[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    """Training and test targets, drawn with a fixed seed. No molecule is on both sides."""
    molecules = group_targets([each.molecule for each in outcomes])
    drawn = np.random.default_rng(0).permutation(sorted(set(molecules)))
    training = set(drawn[: round(TRAINING_SHARE * len(drawn))].tolist())
    pairs = list(zip(outcomes, molecules, strict=True))
    return (
        [outcome for outcome, molecule in pairs if molecule in training],
        [outcome for outcome, molecule in pairs if molecule not in training],
    )


def _fit_class(method: str, level: str, outcomes: Sequence[Outcome]) -> ClassFit:
    if len(outcomes) < FEWEST_TARGETS:
        return ClassFit(
            method, level, len(outcomes), f"keeps its defaults: under {FEWEST_TARGETS} targets", {}
        )
    training, test = split(outcomes)
    best = max(GRIDS[method], key=lambda setting: _mean_pearson(training, _label(method, setting)) or 0)
    fitted, default = _mean_pearson(test, _label(method, best)), _mean_pearson(test, method)
    if not training or (fitted or 0) < (default or 0) + LEAST_GAIN:
        verdict, parameters = "keeps its defaults: the fit tests no better", {}
    else:
        verdict = "fitted: " + ", ".join(f"{key} = {value:g}" for key, value in best.items())
        parameters = _for_classes(best, [level])
    return ClassFit(method, level, len(outcomes), verdict, parameters, fitted, default)


def _mean_pearson(outcomes: Sequence[Outcome], label: str) -> float | None:
    return mean(
        [pearson(each.scores[label], each.truth[GDT_TS]) for each in outcomes if label in each.scores]
    )


def _label(method: str, setting: Setting) -> str:
    return f"{method} {setting}"


def _for_classes(setting: Setting, levels: Sequence[str]) -> dict[str, float]:
    return {f"{level}_{key}": value for level in levels for key, value in setting.items()}
