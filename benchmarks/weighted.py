"""Tune `weighted` on all molecules but one, and measure it on the one left out.

    python -m benchmarks.weighted [SEASON...]

One setting serves all seasons: that with the best Pearson minus loss, each season counting equally.
"""

import argparse
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np

from metaserver.evaluation.assessment import EvaluationPlan, assess_all
from metaserver.evaluation.cases import open_season
from metaserver.evaluation.outcome import GDT_TS, Outcome
from metaserver.evaluation.statistics import loss, pearson
from metaserver.registry import Registry
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.request import RankRequest
from metaserver.scoring.runners import Threads
from metaserver.structures.io.limits import DEFAULT_LIMITS

DATA = Path(__file__).resolve().parents[2] / "shared/data"
GRID = {
    f"sharpness {sharpness}, confidence {confidence}": RankRequest(
        "weighted", {"sharpness": sharpness, "confidence": confidence}
    )
    for sharpness, confidence in product([0, 2, 4, 8], [0, 0.3, 0.5, 0.7])
}


def outcomes_of(season: Path, engine: Engine) -> list[Outcome]:
    with open_season(season, engine, DEFAULT_LIMITS) as cases:
        return assess_all(cases, EvaluationPlan(GRID, [GDT_TS], lambda _: RankingContext()))[0]


def marks(outcome: Outcome, setting: str) -> list[float | None]:
    return [statistic(outcome.scores[setting], outcome.truth[GDT_TS]) for statistic in (pearson, loss)]


def best_setting(seasons: list[list[Outcome]], left_out: Outcome) -> str:
    molecule = TargetGroup(left_out.target, left_out.sequence)
    others = [
        [each for each in season if not molecule.matches(TargetGroup(each.target, each.sequence))]
        for season in seasons
    ]

    def merit(setting: str) -> float:
        means = [np.nanmean(np.array([marks(each, setting) for each in some], float), 0) for some in others]
        return float(np.sum(means, axis=0) @ [1, -1])

    return max(GRID, key=merit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seasons", nargs="*", type=Path)
    paths = parser.parse_args().seasons or [DATA / "casp", DATA / "casp15-four-predictors.tar.xz"]
    with closing(Threads()) as threads:
        seasons = [outcomes_of(path, Engine(Registry(), threads)) for path in paths]
    for path, season in zip(paths, seasons, strict=True):
        chosen = [best_setting(seasons, each) for each in season]
        correlation, lost = np.nanmean(np.array(list(map(marks, season, chosen)), float), axis=0)
        print(f"{path.name}: Pearson {correlation:.3f}, loss {lost:.3f} on {len(season)} targets")
        for setting, times in Counter(chosen).most_common():
            print(f"    {setting}: chosen for {times}")


if __name__ == "__main__":
    main()
