"""Check the domains that are reported for each leader of the test data against its native.

    python -m benchmarks.domains

A deviation is the median distance between a domain's Cα atoms and the native's, in Å.
"""

from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.accuracy import print_table
from benchmarks.accuracy_data import unpack
from metaserver.evaluation.cases import open_season
from metaserver.registry import Registry
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.estimates.domains import domains
from metaserver.scoring.estimates.rigid_units import FEWEST_RESIDUES, distances, rigid_units
from metaserver.scoring.natives import fit_native
from metaserver.scoring.ranking import Ranking, rank
from metaserver.scoring.region import first_copies, parse_region
from metaserver.scoring.request import RankRequest
from metaserver.scoring.runners import Threads
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.mapping.natives import Native

SUITES = ("casp", "four-predictors", "af3-rosettafold", "antibodies", "disordered-partners")
MISPLACED = 2  # Å


def deviation(model: np.ndarray, native: np.ndarray, fitted: np.ndarray, measured: np.ndarray) -> float:
    model, native = model - model[fitted].mean(axis=0), native - native[fitted].mean(axis=0)
    rotation = Rotation.align_vectors(native[fitted], model[fitted])[0]
    return float(np.median(np.linalg.norm(rotation.apply(model[measured]) - native[measured], axis=1)))


def check(ranking: Ranking, native: np.ndarray, counts: Counter, own: list, placed: list) -> None:
    """A hinge is missed if the leader and the native themselves split into rigid units."""
    target, model, found = ranking.pool.target, ranking.scored[0].model.ca, domains(ranking)
    is_known = ~np.isnan(model + native)[:, 0]
    for chain in first_copies(target):
        rows = np.arange(chain.start, chain.stop)[is_known[chain.span]]
        units = [parse_region(each.range, target).residues for each in found if each.chain == chain.id]
        units = [known for unit in units if len(known := np.intersect1d(unit, rows)) >= FEWEST_RESIDUES]
        counts["chains"] += 1
        if len(units) > 1:
            largest, *others = sorted(units, key=len, reverse=True)
            own += [deviation(model, native, unit, unit) for unit in units]
            placed.append(max(deviation(model, native, largest, unit) for unit in others))
        elif not any(each.chain == chain.id for each in found):
            errors = np.abs(distances(model[chain.span]) - distances(native[chain.span]))
            true_units = rigid_units(
                model[chain.span], is_known[chain.span], lambda some, all_=errors: all_[np.ix_(some, some)]
            )
            counts["missed"] += bool(true_units)


def main() -> None:
    counts, own, placed = Counter(), [], []
    with TemporaryDirectory() as folder, closing(Threads()) as threads:
        engine = Engine(Registry(), threads)
        for suite in SUITES:
            with open_season(unpack(suite, Path(folder)), engine, DEFAULT_LIMITS) as cases:
                for case in (each for each in cases if each.native):
                    ranking = rank(*RankRequest("weighted").resolve(case.load()[0], RankingContext()))
                    leader = ranking.scored[0].model
                    fit = fit_native(engine, Native(case.native), ranking.pool.target, [leader])
                    check(ranking, fit.parts[0].ca, counts, own, placed)
    rows = [
        ["Chains with a native", counts["chains"]],
        ["Split into domains that the native has", len(placed)],
        [
            "Deviation of a domain superposed on its own: median, largest",
            f"{median(own):.1f}, {max(own):.1f}",
        ],
        ["Of a chain's worst, superposed on its largest", f"{median(placed):.1f}, {max(placed):.1f}"],
        [f"Split, and misplaced by over {MISPLACED} Å", sum(each > MISPLACED for each in placed)],
        ["Not split, though the native differs by a hinge", counts["missed"]],
    ]
    print_table("Domains", ["", "Leaders"], rows)


if __name__ == "__main__":
    main()
