"""TM-score of RNA beside US-align, which must be on PATH as USalign: time on one thread, and agreement.

    python -m benchmarks.rna [ARCHIVE]

The archive is a season folder, and CASP15's RNA pools by default. Times are CPU time. US-align gets a
process for each pair, on files of C3' atoms alone, which is its quickest case.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.timing import microseconds
from metaserver.hookspecs import PairBatch
from metaserver.structures.reading import read_paths
from metaserver_plugins.similarity.superposition import Superposition

CASP15_RNA = Path(__file__).resolve().parents[2] / "shared/data/suites/casp15-rna.tar.xz"
USALIGN_PAIRS = 100  # of each pool


def all_pairs(models: Path) -> PairBatch:
    """Of the complete models, so that both programs divide by the same length."""
    reading = read_paths([models])
    ca = np.stack([model.ca for model in reading.models if model.coverage == 1])
    first, second = np.triu_indices(len(ca), 1)
    return PairBatch(target=reading.target, ca=ca, cb=ca, first=first, second=second)


def report(name: str, pairs: PairBatch, usalign: str | None, folder: Path) -> list[float]:
    """Returns our TM-score minus US-align's, for a sample of the pairs."""
    count = len(pairs.first)
    ours = microseconds(lambda: Superposition().compare(pairs), count)
    print(f"{name}: {count:,} pairs of {pairs.target.length} nucleotides, {ours:.1f} µs a pair")
    if not usalign:
        return []
    sample = np.random.default_rng(0).choice(count, min(USALIGN_PAIRS, count), replace=False)
    runs = [
        peers.run_usalign(usalign, pairs.ca[pairs.first[pair]], pairs.ca[pairs.second[pair]], folder)
        for pair in sample
    ]
    theirs = np.mean([run.cpu_seconds for run, _ in runs]) * 1e6
    gains = Superposition().compare(pairs)["tm-score"][sample] - [score for _, score in runs]
    print(f"  US-align: {theirs:,.0f} µs a pair, so {theirs / ours:,.0f} times as long; {summary(gains)}")
    return list(gains)


def summary(gains: np.ndarray) -> str:
    return f"ours is {gains.mean():+.4f} on average, and over 0.015 lower for {(gains < -0.015).mean():.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive", nargs="?", type=Path, default=CASP15_RNA)
    usalign, gains = peers.find("USalign"), []
    with tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(parser.parse_args().archive, folder, filter="data")
        for models in sorted(Path(folder).rglob("models")):
            gains += report(models.parent.name, all_pairs(models), usalign, Path(folder))
    if gains:
        print(f"All {len(gains)} pairs: {summary(np.array(gains))}")


if __name__ == "__main__":
    main()
