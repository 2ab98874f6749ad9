"""Whole `rank` commands: against Pcons, on more threads, and on 10,000 models.

python -m benchmarks.commands [--pcons-on-1000] [--large]
"""

import argparse
import csv
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from scipy.stats import spearmanr

import metaserver
from benchmarks import peers
from benchmarks.perturbed import SHARED, write_perturbed_pool

THREADS = 2
SAMPLE = 200


class Timing(NamedTuple):
    seconds: float
    peak_gigabytes: float
    scores: dict[str, float]  # best first


def time_rank(folder: Path, *options: str, threads: int = THREADS, runs: int = 1) -> Timing:
    """The quickest of some runs, by the wall clock, from starting Python to the last row."""
    command = [
        sys.executable,
        "-m",
        "metaserver",
        "rank",
        folder,
        "--format=tsv",
        f"--threads={threads}",
        *options,
    ]
    timings = []
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        rows = list(csv.reader(process.stdout, delimiter="\t"))[1:]
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        scores = {row[1]: float(row[3]) for row in rows}
        timings.append(Timing(time.perf_counter() - start, usage.ru_maxrss / 1e6, scores))
    return min(timings, key=lambda timing: timing.seconds)


def time_scoring(folder: Path, threads: int) -> float:
    """Seconds for `rank` in Python, once the pool is read and the kernels are loaded."""
    metaserver.load_pool(next(folder.iterdir())).rank()
    pool = metaserver.load_pool(folder, threads=threads)
    start = time.perf_counter()
    pool.rank()
    return time.perf_counter() - start


def against_pcons(label: str, folder: Path, ours: Timing, pcons: str | None) -> None:
    comparison = ""
    if pcons:
        start = time.perf_counter()
        peers.run_pcons(pcons, folder, THREADS)
        seconds = time.perf_counter() - start
        comparison = f"; Pcons {seconds:.1f} s, {seconds / ours.seconds:.1f} times as long"
    print(f"{label}, {THREADS} threads: {ours.seconds:.2f} s{comparison}", flush=True)


def in_one_folder(source: Path, folder: Path) -> Path:
    folder.mkdir()
    for file in filter(Path.is_file, source.rglob("*")):
        (folder / file.name).hardlink_to(file)
    return folder


def microseconds_per_pair(timing: Timing) -> float:
    models = len(timing.scores)
    return 1e6 * timing.seconds / (models * (models - 1) / 2)


def large_pool(scratch: Path, thousand: Timing) -> None:
    folder = write_perturbed_pool(scratch / "large", 10_000)
    exact, sampled = time_rank(folder), time_rank(folder, f"--sample={SAMPLE}")
    cost = microseconds_per_pair(exact) / microseconds_per_pair(thousand)
    print(
        f"10,000 x 300, exact: {exact.seconds:.0f} s, {exact.peak_gigabytes:.2f} GB; "
        f"a pair costs {cost:.2f} times as much as among 1,000"
    )
    agreement = spearmanr(
        list(exact.scores.values()), [sampled.scores[name] for name in exact.scores]
    ).statistic
    winner = "the same" if next(iter(exact.scores)) == next(iter(sampled.scores)) else "another"
    print(
        f"10,000 x 300, --sample {SAMPLE}: {sampled.seconds:.0f} s, {sampled.peak_gigabytes:.2f} GB; "
        f"{sampled.seconds / exact.seconds:.3f} of the time, Spearman {agreement:.4f}, {winner} winner"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pcons-on-1000", action="store_true", help="adds about five minutes")
    parser.add_argument("--large", action="store_true", help="10,000 models: ten minutes, 2 GB of disk")
    options = parser.parse_args()
    pcons = peers.find("pcons")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        with tarfile.open(SHARED / "casp" / "T0644" / "models.tar.gz") as archive:
            archive.extractall(scratch / "unpacked", filter="data")
        t0644 = in_one_folder(scratch / "unpacked", scratch / "T0644")
        against_pcons("T0644", t0644, time_rank(t0644, runs=4), pcons)

        folder = write_perturbed_pool(scratch / "thousand", 1000)
        thousand, one_thread = time_rank(folder, runs=2), time_rank(folder, threads=1, runs=2)
        flat = in_one_folder(folder, scratch / "flat")
        against_pcons("1,000 x 300", flat, thousand, pcons if options.pcons_on_1000 else None)
        whole, scoring = (
            one_thread.seconds / thousand.seconds,
            time_scoring(folder, 1) / time_scoring(folder, THREADS),
        )
        print(
            f"{THREADS} threads against one: {scoring:.2f} times in scoring, {whole:.2f} in the whole command"
        )
        if options.large:
            large_pool(scratch, thousand)


if __name__ == "__main__":
    main()
