"""Time all PAE scores of a further model, reading included, beside the ipsae program, on one thread.

    python -m benchmarks.pae

Ours reads the model and its score files from disk, and computes ipSAE, pDockQ, pDockQ2, LIS and interface
pLDDT for every pair of chains. The program is timed as a command, and as a function without Python's start.
Times are CPU time, the best of a few runs.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import microseconds
from metaserver.structures.reading import read_paths
from tests.support import ipsae_program
from tests.support.outside import unpacked

OUTPUTS = "data/other/predictor-outputs.tar.xz"
RUNS = {
    "AlphaFold Server": ("data/suites/nanobody-screen.tar.xz", "seed-1/fold_nbgfp*_gfp_seed_1"),
    "AlphaFold Server, ligands": (OUTPUTS, "*/alphafold_server/aurka_tpx2"),
    "ColabFold": (OUTPUTS, "*/colabfold/5b8c"),
    "Boltz, ligands": (OUTPUTS, "*/boltz/6BJ9"),
}


def command_milliseconds(model: Path, pae: Path) -> float:
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = so_far()
    subprocess.run(
        [sys.executable, "-m", "ipsae.cli", pae, model, "10", "10"], check=True, capture_output=True
    )
    return 1e3 * (so_far() - before)


def report(name: str, folder: Path) -> None:
    reading = read_paths([folder])
    prediction = reading.models[0].prediction
    model, pae = folder / prediction.path, folder / prediction.pae_file.path
    files = [model, pae, *(folder / file.path for file in prediction.score_files)]

    def score() -> None:
        assert "ipsae" in ipsae_program.judged(read_paths(files, reading.target).models[0])

    ours = microseconds(score, 1, 15) / 1e3
    function = microseconds(lambda: ipsae_program.theirs(model, pae), 1, 3) / 1e3
    command = min(command_milliseconds(model, pae) for _ in range(3))
    print(
        f"{name}, {reading.target.length} residues: {ours:.1f} ms. "
        f"The command: {command:.0f} ms, {command / ours:.1f} times. "
        f"The function: {function:.0f} ms, {function / ours:.1f} times."
    )


def main() -> None:
    for name, (archive, pattern) in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:  # the program writes beside its input
            report(name, shutil.copytree(min(unpacked(archive).glob(pattern)), Path(folder) / "run"))


if __name__ == "__main__":
    main()
