"""Time `metaserver screen` beside the bare cost of parsing its files, and measure its memory.

    python -m benchmarks.screen [JOBS...]

By default 200 jobs and then 2,000, which take 3 GB of disk. Each is a copy of a job in `nanobody-screen`, of
five models with PAE, with three residues of the nanobody changed. The JSON files are hard links.
Times are the CPU time of all processes, with Python's start. Memory is the peak of the largest process.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gemmi
import orjson

from tests.support.outside import unpacked

MUTATED = (100, 102, 104)  # in the nanobody's third loop
NAMES = b"ALA ARG ASN ASP CYS GLN GLU HIS ILE LEU LYS MET PHE SER THR TRP TYR VAL".split()


def mutated(text: bytes, number: int) -> bytes:
    for place, residue in enumerate(MUTATED):
        name = NAMES[number // len(NAMES) ** place % len(NAMES)]
        text = re.sub(rb" [A-Z]{3}(?= A 1 %d )" % residue, b" " + name, text)
    return text


def write_jobs(folder: Path, jobs: int) -> Path:
    originals = shutil.copytree(
        unpacked("data/suites/nanobody-screen.tar.xz") / "seed-1", folder / "originals"
    )
    sources = sorted(originals.iterdir())
    for number in range(jobs):
        source, job = sources[number % len(sources)], folder / "screen" / f"fold_design{number}"
        job.mkdir(parents=True)
        for file in source.glob("fold_*"):
            copy = job / file.name.replace(source.name, job.name)
            if file.suffix == ".cif":
                copy.write_bytes(mutated(file.read_bytes(), number // len(sources)))
            else:
                copy.hardlink_to(file)
    return folder / "screen"


def parsing_seconds(folder: Path, pattern: str, parse) -> float:
    files, start = list(folder.glob(pattern)), time.process_time()
    for file in files:
        parse(file)
    return time.process_time() - start


def screen(folder: Path, jobs: int) -> tuple[float, float]:
    """CPU seconds, and megabytes."""
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "metaserver", "screen", folder, "--format", "tsv"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
        output.seek(0)
        assert status == 0 and len(output.readlines()) == jobs + 1
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(jobs: int) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = write_jobs(Path(temporary), jobs)
        models = parsing_seconds(folder, "*/*.cif", lambda file: gemmi.read_structure(str(file)))
        scores = parsing_seconds(folder, "*/*.json", lambda file: orjson.loads(file.read_bytes()))
        ours, megabytes = screen(folder, jobs)
        print(
            f"{jobs:,} jobs: {ours:.1f} s and {megabytes:.0f} MB. Gemmi takes {models:.1f} s and orjson "
            f"{scores:.1f} s: {ours / (models + scores):.2f} times their sum."
        )
        try:
            import simdjson
        except ImportError:
            return
        parser = simdjson.Parser()
        lazy = parsing_seconds(folder, "*/*.json", lambda file: len(parser.parse(file.read_bytes())))
        print(
            f"  pysimdjson, making no Python objects, takes {lazy:.1f} s: {ours / (models + lazy):.2f} times."
        )


if __name__ == "__main__":
    for amount in map(int, sys.argv[1:] or (200, 2000)):
        report(amount)
