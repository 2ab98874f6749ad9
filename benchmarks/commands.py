"""Whole `rank` commands on single chains: against Pcons, and on one thread and two.

python -m benchmarks.commands [--pcons-on-1000]
"""

import argparse
import csv
import os
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import peers
from benchmarks.perturbed import SHARED, write_perturbed_pool

THREADS = 2


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float  # with the processes that read
    peak_gigabytes: float  # of all those processes together
    rows: list[dict[str, str]]
    notes: str


def time_rank(folder: Path, *options: str, threads: int = THREADS, runs: int = 1) -> Timing:
    """The quickest of some runs, from starting Python to the last row."""
    arguments = ["-m", "metaserver", "rank", str(folder), "--format=tsv", f"--threads={threads}", *options]
    return min((_run([sys.executable, *arguments]) for _ in range(runs)), key=lambda timing: timing.seconds)


def _run(command: list[str]) -> Timing:
    with tempfile.TemporaryFile("w+") as table, tempfile.TemporaryFile("w+") as notes:
        start, before, peak = time.perf_counter(), os.times(), 0
        process = psutil.Popen(command, stdout=table, stderr=notes)
        while True:
            with suppress(psutil.TimeoutExpired):
                assert process.wait(0.1) == 0, command
                break
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
        seconds, after = time.perf_counter() - start, os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        table.seek(0)
        notes.seek(0)
        return Timing(seconds, cpu, peak / 1e9, list(csv.DictReader(table, delimiter="\t")), notes.read())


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pcons-on-1000", action="store_true", help="adds about five minutes")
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
        print(f"{THREADS} threads against one: {one_thread.seconds / thousand.seconds:.2f} times")
        exact = time_rank(folder, "--exact")
        print(f"1,000 x 300, --exact: {exact.seconds:.2f} s, {exact.peak_gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
