"""What chain matching and QS-score add to the cost of all pairs, beside OpenStructure, on one thread.

    python -m benchmarks.complexes [--peer-pairs N]

The single chain is the same coordinates joined end to end, and needs the superposition search alone.
OpenStructure's time leaves out reading, and it gives only the mapping and QS-score.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import microseconds
from metaserver.registry import Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.runners import Threads
from metaserver.structures.model import Model
from metaserver.structures.reading import MappingResult, read_paths
from metaserver.structures.target import Subunit, Target
from metaserver.testing.pools import simulated_pool
from tests.support import openstructure
from tests.support.outside import unpacked

ENGINE = Engine(Registry(), Threads(1))
RUNS = 3


def filled(target: Target, models: list[Model], *measures: str) -> Pool:
    pool = Pool(target, models, ENGINE)
    pool.fill(Needs(measures))
    return pool


def cost_per_pair(target: Target, models: list[Model], *measures: str) -> float:
    pairs = len(models) * (len(models) - 1) // 2
    return microseconds(lambda: filled(target, models, *measures), pairs, RUNS)


def report_cost(name: str, reading: MappingResult) -> float:
    target, models = reading.target, reading.models
    single = cost_per_pair(Target(target.id, (Subunit(target.sequence, 1),)), models, "tm-score")
    whole = cost_per_pair(target, models, "tm-score", "qs-score")
    print(f"{name:16}{len(models):7}{target.length:10}{single:17.0f}{whole:12.0f}{whole / single:7.2f}")
    return whole


def report_peer(folder: Path, reading: MappingResult, own_microseconds: float, count: int) -> None:
    models = reading.models
    scores = filled(reading.target, models, "qs-score").matrix("qs-score", np.arange(len(models)))
    random = np.random.default_rng(0)
    for kind, eligible in ("any pairs", scores >= 0), ("pairs above QS 0.1", scores > 0.1):
        pairs = random.choice(np.argwhere(np.triu(eligible, 1)), count, replace=False)
        results = openstructure.compare(
            [[folder / models[one].prediction.path for one in pair] for pair in pairs]
        )
        agreeing = sum(
            result is not None and abs(result["qs_score"] - scores[first, second]) <= 0.02
            for result, (first, second) in zip(results, pairs, strict=True)
        )
        # A model's first pair pays for its contacts, which all pairs of a pool would hardly notice.
        peer = np.quantile([result["seconds"] for result in results if result], 0.1) * 1e6
        print(
            f"OpenStructure, {kind}: QS within 0.02 on {agreeing} of {count}; its fastest tenth take "
            f"{peer / 1000:.0f} ms, {peer / own_microseconds:.0f} times ours"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-pairs", type=int, default=200, help="of each kind, for OpenStructure")
    peer_pairs = parser.parse_args().peer_pairs

    print(f"{'pool':16}{'models':>7}{'residues':>10}{'single chain µs':>17}{'complex µs':>12}{'ratio':>7}")
    for copies in (12, 24):
        with tempfile.TemporaryDirectory() as scratch:
            ring = simulated_pool(40, residues=150, copies=copies).write(Path(scratch))
            report_cost(f"simulated A{copies}", read_paths([ring]))
    folder = unpacked("data/complexes/T1119o.tar.xz") / "T1119o" / "models"
    reading = read_paths([folder])
    own_microseconds = report_cost("T1119o", reading)
    if shutil.which("ost") and shutil.which("clustalw"):
        report_peer(folder, reading, own_microseconds, peer_pairs)
    else:
        print("OpenStructure is left out: it needs `ost` and `clustalw` on PATH.")


if __name__ == "__main__":
    main()
