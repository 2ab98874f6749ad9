"""Time the six superposition scores per pair on one thread, beside TMscore and Pcons if they are on PATH.

    python -m benchmarks.pairs [ARCHIVE]

The archive holds a `models` folder, and is CASP's T0644 by default. Pools of near-identical models
follow, and then chains of two lengths. All times are CPU time. For AVX2 on a processor with AVX-512,
set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx,+avx2,+fma.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.distances import T0644, time_plugin
from metaserver.geometry.simd import LANES
from metaserver.structures.arrays import Floats
from metaserver.structures.reading import read_paths
from metaserver_plugins.similarity.superposition import Superposition

TMSCORE_PAIRS = 200
CHAIN_MODELS = 60
SHORT, LONG = 200, 2000
DATA = T0644.parents[2]
NEAR_IDENTICAL = {
    "ASCT2, in two states": ("other/two-states-ASCT2.tar.xz", "ASCT2"),
    "One run's samples of 7l1d": ("suites/tcr-pmhc.tar.xz", "7l1d"),
}
LEAST_PAIRS = 5000


def time_all_pairs(ca: Floats) -> float:
    """Microseconds per pair. A small pool's are repeated, as if it were a large one of such models."""
    pairs = np.triu_indices(len(ca), 1)
    return time_plugin(Superposition(), ca, *np.tile(pairs, -(-LEAST_PAIRS // len(pairs[0]))))


def report_peers(folder: Path, ca: Floats) -> None:
    ours = time_all_pairs(ca)
    print(f"{len(ca)} models of {ca.shape[1]} residues, {LANES} lanes: {ours:.2f} µs a pair")
    if pcons := peers.find("pcons"):
        result, pairs = peers.run_pcons(pcons, folder / "models")
        theirs = result.cpu_seconds / pairs * 1e6
        print(f"  Pcons -A: {theirs:.0f} µs a pair, so {theirs / ours:.1f} times as long")
    if tmscore := peers.find("TMscore"):
        random = np.random.default_rng(0)
        sample = (random.choice(ca, 2, replace=False) for _ in range(TMSCORE_PAIRS))
        theirs = np.mean([peers.run_tmscore(tmscore, *pair, folder)[0].cpu_seconds for pair in sample]) * 1e6
        print(f"  TMscore, a process for each: {theirs:.0f} µs a pair, so {theirs / ours:.0f} times as long")


def report_near_identical(folder: Path) -> None:
    for name, (archive, target) in NEAR_IDENTICAL.items():
        shutil.unpack_archive(DATA / archive, folder / target, filter="data")
        (models,) = (folder / target).rglob(f"{target}/models")
        ca = np.stack([model.ca for model in read_paths([models]).models])
        print(f"{name}, {ca.shape[1]} residues: {time_all_pairs(ca):.2f} µs a pair")


def end_to_end(ca: Floats, length: int) -> Floats:
    """Longer models, each a chain of whole ones picked at random."""
    whole = ca[~np.isnan(ca).any(axis=(1, 2))]
    bonds = np.random.default_rng(0).choice(np.diff(whole, axis=1), (CHAIN_MODELS, length // ca.shape[1] + 2))
    return bonds.reshape(CHAIN_MODELS, -1, 3)[:, :length].cumsum(axis=1)


def report_lengths(ca: Floats) -> None:
    costs = {length: time_all_pairs(end_to_end(ca, length)) / length * 1e3 for length in (SHORT, LONG)}
    for length, cost in costs.items():
        print(f"{length} residues: {cost:.1f} ns a pair and residue")
    print(f"  {LONG} against {SHORT}: {costs[LONG] / costs[SHORT]:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", nargs="?", type=Path, default=T0644)
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(parser.parse_args().archive, folder, filter="data")
        ca = np.stack([model.ca for model in read_paths([folder]).models])
        report_peers(Path(folder), ca)
        report_near_identical(Path(folder))
    report_lengths(ca)


if __name__ == "__main__":
    main()
