"""How long after its upload a model stands in the ranking of a live pool of 300 models of 300 residues.

python -m benchmarks.arrival
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.perturbed import write_perturbed_pool
from metaserver.structures.model import RawFile
from metaserver.structures.reading import read_paths
from tests.support.daemon import Daemon

POOL, ARRIVALS = 300, 30


def seconds_until_ranked(daemon: Daemon, file: RawFile, models: int) -> float:
    start = time.perf_counter()
    daemon.upload("live", [file])
    while len(daemon.get("/api/targets/live/ranking")["models"]) < models:
        time.sleep(0.005)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Daemon(Path(name) / "daemon") as daemon:
        folder = write_perturbed_pool(Path(name) / "models", POOL + ARRIVALS)
        paths = sorted(folder.rglob("*.pdb"), key=lambda path: path.name)
        files = [RawFile(str(path.relative_to(folder)), path.read_bytes()) for path in paths]
        daemon.add_target("live", read_paths(paths[:1]).target.sequence)
        daemon.upload("live", files[:POOL])
        daemon.ranking("live", models=POOL)
        seconds = [
            seconds_until_ranked(daemon, file, count) for count, file in enumerate(files[POOL:], POOL + 1)
        ]
    median, slowest = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"From upload to ranking: median {median:.0f} ms, slowest {slowest:.0f} ms of {ARRIVALS}")


if __name__ == "__main__":
    main()
