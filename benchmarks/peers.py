"""Finding, running and timing the outside programs that the superposition search is measured against."""

import os
import re
import resource
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metaserver.structures.arrays import Floats

_TMSCORE_LABELS = {
    "gdt-ts": "GDT-TS-score",
    "gdt-ha": "GDT-HA-score",
    "tm-score": "TM-score",
    "maxsub": "MaxSub-score",
}


class Run(NamedTuple):
    output: str
    cpu_seconds: float


def find(name: str) -> str | None:
    """The program's path. A missing one is said to be, so that no comparison vanishes unseen."""
    path = shutil.which(name)
    if path is None:
        print(f"{name} is not on PATH, so it is left out")
    return path


def run(command: Sequence[str | Path], threads: int = 1) -> Run:
    before = _children_cpu_seconds()
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    output = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout
    return Run(output, _children_cpu_seconds() - before)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_pcons(program: str, folder: Path, threads: int = 1) -> tuple[Run, int]:
    """All pairs of a folder's models, and how many Pcons says that it compared."""
    # Pcons keeps its tables on the stack, and its manual asks for no limit.
    _, highest = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (highest, highest))
    result = run([program, "-d", f"{folder}/", "-A"], threads)
    return result, int(_number_after("Total number of comparisons:", result.output))


def run_tmscore(
    program: str, first: Floats, second: Floats, folder: Path, d0: str = ""
) -> tuple[Run, dict[str, float]]:
    """One pair of (L, 3) arrays, written into `folder`, and its scores under our names, divided by L."""
    options = ["-d", d0] if d0 else ["-l", str(len(first))]
    result = run([program, *_written(first, second, folder, "CA  ALA"), *options])
    scores = {name: _number_after(f"\n{label} *=", result.output) for name, label in _TMSCORE_LABELS.items()}
    return result, scores


def run_usalign(program: str, first: Floats, second: Floats, folder: Path) -> tuple[Run, float]:
    """The same for two traces of RNA, and their TM-score over the second's residues."""
    result = run([program, *_written(first, second, folder, "C3'   A"), "-TMscore", "1"])
    return result, float(re.findall(r"TM-score= ([\d.]+)", result.output)[1])


def _written(first: Floats, second: Floats, folder: Path, atom_and_residue: str) -> list[Path]:
    files = [folder / "first.pdb", folder / "second.pdb"]
    for file, ca in zip(files, (first, second), strict=True):
        file.write_text(_trace_as_pdb(ca, atom_and_residue))
    return files


def _trace_as_pdb(ca: Floats, atom_and_residue: str) -> str:
    return "".join(
        f"ATOM  {number:5d}  {atom_and_residue} A{number:4d}    {x:8.3f}{y:8.3f}{z:8.3f}\n"
        for number, (x, y, z) in enumerate(ca.tolist(), 1)
        if not np.isnan(x)
    )


def _number_after(pattern: str, output: str) -> float:
    (number,) = re.findall(pattern + r" *([\d.]+)", output)
    return float(number)
