"""How long after its upload a model stands in the ranking of a live pool of 300 models of 300 residues.

python -m benchmarks.arrival
"""

import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.perturbed import write_perturbed_pool
from metaserver.structures.files import RawFile
from metaserver.structures.reading import read_paths
from tests.support.daemon import Daemon, eventually

POOL, ARRIVALS = 300, 30


def seconds_until_ranked(daemon: Daemon, target: str, file: RawFile, models: int) -> float:
    start = time.perf_counter()
    daemon.upload(target, [file])
    while len(daemon.get(f"/api/targets/{target}/ranking")["models"]) < models:
        time.sleep(0.005)
    return time.perf_counter() - start


def main() -> None:
    seconds: dict[str, list[float]] = {"declared": [], "inferred": []}
    with tempfile.TemporaryDirectory() as name, Daemon(Path(name) / "daemon") as daemon:
        folder = write_perturbed_pool(Path(name) / "models", POOL + ARRIVALS)
        paths = sorted(folder.rglob("*.pdb"), key=lambda path: path.name)
        files = [RawFile(str(path.relative_to(folder)), path.read_bytes()) for path in paths]
        daemon.add_target("declared", read_paths(paths[:1]).target.sequence)
        (inbox := daemon.data / "inbox" / "inferred").mkdir(parents=True)
        (inbox / "first.pdb").write_bytes(files[0].content)
        eventually(lambda: daemon.request("/api/targets/inferred")[0] == 200)
        daemon.upload("declared", files[:1])
        for target in seconds:
            daemon.upload(target, files[1:POOL])
            daemon.ranking(target, models=POOL)
        for count, file in enumerate(files[POOL:], POOL + 1):
            for target, times in seconds.items():
                times.append(seconds_until_ranked(daemon, target, file, count))
    for target, times in seconds.items():
        median, slowest = 1000 * statistics.median(times), 1000 * max(times)
        print(f"Sequence {target}: median {median:.0f} ms, slowest {slowest:.0f} ms of {ARRIVALS}")


if __name__ == "__main__":
    main()
