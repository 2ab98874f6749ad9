"""Reading and mapping a pool, as a multiple of gemmi's bare parse of the same files.

    python benchmarks/reading.py [FOLDER...]

Each folder holds one pool's model files. By default the pools come from ../shared/data.
The two ratios are with the target's sequence given, and with it derived from the models.
"""

import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gemmi

from metaserver.structures.io import atom_table
from metaserver.structures.mapping import alignment
from metaserver.structures.predictors import naming, siblings
from metaserver.structures.predictors.known import built_in_predictors
from metaserver.structures.reading import read_paths

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
POOLS = [
    *((f"casp/{target}/models.tar.gz", "models", target) for target in ("T0865", "T1006", "T0644", "T0951")),
    ("complexes/T1119o.tar.xz", "T1119o/models", "T1119o"),
    ("complexes/H1140.tar.xz", "H1140/models", "H1140"),
    ("other/two-states-ASCT2.tar.xz", "ASCT2/models", "ASCT2"),
    ("other/predictor-outputs.tar.xz", "predictor-outputs/alphafold_server/7roa", "7roa (mmCIF)"),
]
ROUNDS = 7


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def forget_sequences() -> None:
    """Each round pays for its own alignments and names."""
    for module in (alignment, atom_table, naming, siblings, built_in_predictors()):
        for function in vars(module).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()


def parse_only(files: list[Path]) -> None:
    for file in files:
        gemmi.read_structure(str(file), format=gemmi.CoorFormat.Detect)


def measure(name: str, folder: Path) -> None:
    reading = read_paths([folder])
    files = [folder / model.prediction.path for model in reading.models]
    bare, given, derived = [], [], []
    for _ in range(ROUNDS):
        bare.append(cpu_seconds(lambda: parse_only(files)))
        forget_sequences()
        given.append(cpu_seconds(lambda: read_paths([folder], reading.target)))
        forget_sequences()
        derived.append(cpu_seconds(lambda: read_paths([folder])))
    print(
        f"{name:14}{len(files):7}{reading.target.length:10}{min(bare) / len(files) * 1e6:11.0f}"
        f"{min(given) / min(bare):8.2f}{min(derived) / min(bare):9.2f}"
    )


def main() -> None:
    print(f"{'pool':14}{'models':>7}{'residues':>10}{'gemmi µs':>11}{'given':>8}{'derived':>9}")
    for folder in map(Path, sys.argv[1:]):
        measure(folder.name, folder)
    for archive, folder, name in [] if sys.argv[1:] else POOLS:
        with tempfile.TemporaryDirectory() as scratch, tarfile.open(DATA / archive) as members:
            members.extractall(scratch, filter="data")
            measure(name, Path(scratch, folder))


if __name__ == "__main__":
    main()
