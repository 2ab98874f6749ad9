"""How long after its upload a model is stored, and stands in the ranking of a live pool.

python -m benchmarks.arrival [--models 300] [--residues 300]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.perturbed import write_perturbed_pool
from metaserver.structures.files import RawFile
from metaserver.structures.reading import read_paths
from tests.support.daemon import Daemon, eventually

ARRIVALS, UPLOAD_BATCH = 30, 500
MOST_LISTED = 1000


def time_arrival(daemon: Daemon, target: str, file: RawFile, models: int) -> tuple[float, float]:
    """Seconds until the upload is acknowledged, and until the model is ranked."""
    start = time.perf_counter()
    daemon.upload(target, [file])
    stored = time.perf_counter() - start
    while ranked(daemon, target, models) < models:
        time.sleep(0.005)
    return stored, time.perf_counter() - start


def ranked(daemon: Daemon, target: str, models: int) -> int:
    return daemon.get(f"/api/targets/{target}/ranking{'?page=1' * (models > MOST_LISTED)}")["total"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=300)
    parser.add_argument("--residues", type=int, default=300)
    options = parser.parse_args()
    size, seconds = options.models, {"declared": [], "inferred": []}
    with tempfile.TemporaryDirectory() as name, Daemon(Path(name) / "daemon") as daemon:
        folder = write_perturbed_pool(Path(name) / "models", size + ARRIVALS, options.residues)
        paths = sorted(folder.rglob("*.pdb"), key=lambda path: path.name)
        files = [RawFile.on_disk(str(path.relative_to(folder)), path) for path in paths]
        daemon.add_target("declared", read_paths(paths[:1]).target.sequence)
        (inbox := daemon.data / "inbox" / "inferred").mkdir(parents=True)
        (inbox / "first.pdb").write_bytes(files[0].content)
        eventually(lambda: daemon.request("/api/targets/inferred")[0] == 200)
        daemon.upload("declared", files[:1])
        for target in seconds:
            for start in range(1, size, UPLOAD_BATCH):
                daemon.upload(target, files[start : min(start + UPLOAD_BATCH, size)])
            while ranked(daemon, target, size) < size:
                time.sleep(0.5)
        for count, file in enumerate(files[size:], size + 1):
            for target, times in seconds.items():
                times.append(time_arrival(daemon, target, file, count))
    for target, times in seconds.items():
        stored, in_ranking = ([1000 * each for each in column] for column in zip(*times, strict=True))
        print(
            f"Sequence {target}: stored after a median of {statistics.median(stored):.0f} ms; ranked after "
            f"{statistics.median(in_ranking):.0f} ms, slowest {max(in_ranking):.0f} ms of {ARRIVALS}"
        )


if __name__ == "__main__":
    main()
