"""Every HTTP route that reads, on a small and a large pool of bent models of a real complex.

    python -m benchmarks.routes [--models 50 2000] [--only TEXT] [--keep FOLDER]

Each is asked for twice, since most answers are cached. The CPU time is that of the daemon and its workers
until they are idle again, and so includes the parts that follow a page.
"""

import argparse
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.perturbed import SHARED, Parent, parents_in
from metaserver.structures.files import RawFile
from tests.support.daemon import Daemon

SOURCE = SHARED / "complexes" / "H1140.tar.xz"
UPLOAD_BATCH, SERVERS = 100, 4
IDLE_SECONDS = 0.25
PAGE, API = "/targets/{id}", "/api/targets/{id}"
ROUTES = [
    *(PAGE + rest for rest in ("", "?sort=-confidence&page=2", "?sort=-ipsae", "?q=12", "?cluster=1")),
    *(PAGE + rest for rest in ("?interface=A:B", "?range=A", "/models/7", "/edit")),
    *(API + rest for rest in ("", "/receipts", "/sources", "/history", "/ranking", "/ranking?page=1")),
    *(
        f"{API}/ranking?format=csv{rest}"
        for rest in ("", "&by=interface", "&by=residue&page=1", "&by=residue")
    ),
    *(f"{API}/ranking?{rest}" for rest in ("clusters=true", "score=pdockq,clashes&page=1")),
    *(API + rest for rest in ("/lead", "/domains", "/agreement", "/similarity", "/backbones")),
    *(API + rest for rest in ("/backbones?interface=A:B", "/ts", "/superposed", "/report")),
    *(f"{API}/qa?qmode={mode}" for mode in (1, 2)),
    *(f"{API}/models/7{rest}" for rest in ("", "/pae", "/file", "/with-confidence")),
    f"POST {API}/score",
    f"POST {API}/truth",
    f"{API}/ranking?native=true&page=1",
    *("/evaluation", "/api/evaluation", "/api/evaluation/report", "/api/evaluation/track-records"),
    *("/", "/api/targets", "/api/status", "/metrics", "/partners", "/outbox"),
]


def cpu_when_idle(daemon: Daemon) -> float:
    def cpu() -> float:
        process = psutil.Process(daemon.process.pid)
        return sum(sum(each.cpu_times()) for each in [process, *process.children()])

    before, now = -1.0, cpu()
    while now - before > 0.015:
        time.sleep(IDLE_SECONDS)
        before, now = now, cpu()
    return now


def fill(daemon: Daemon, parents: list[Parent], models: int) -> None:
    with tarfile.open(SOURCE) as tar:
        daemon.add_target("T", tar.extractfile("H1140/sequence.fasta").read().decode())
    random = np.random.default_rng(0)
    for start in range(0, models, UPLOAD_BATCH):
        drawn = random.integers(len(parents), size=min(UPLOAD_BATCH, models - start))
        files = [
            RawFile(f"server{choice % SERVERS}/sample_{index}.pdb", parents[choice].bent(random))
            for index, choice in enumerate(drawn, start)
        ]
        daemon.upload("T", files)


def measure(daemon: Daemon, route: str, upload: bytes) -> str:
    method, _, path = route.format(id="T").rpartition(" ")
    cells = []
    for _ in range(2):
        cpu, start = cpu_when_idle(daemon), time.perf_counter()
        status, _ = (
            daemon.post_files(path, [RawFile("other.pdb", upload)]) if method else daemon.request(path)
        )
        cells += [time.perf_counter() - start, cpu_when_idle(daemon) - cpu]
    return "".join(f"{1000 * each:10.0f}" for each in cells) + (f"  status {status}" if status != 200 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, nargs="+", default=[50, 2000])
    parser.add_argument("--only", nargs="+", default=[""], help="the routes that contain one of these texts")
    parser.add_argument("--keep", type=Path, help="where the scored pools stay for the next run")
    options = parser.parse_args()
    parents = list(parents_in(SOURCE, "/models/").values())
    upload = parents[0].bent(np.random.default_rng(1))  # to score, and to stand in for the native
    with tempfile.TemporaryDirectory() as scratch:
        for models in options.models:
            daemon = Daemon((options.keep or Path(scratch)) / str(models)).start()
            try:
                if daemon.request("/api/targets/T")[0] == 404:
                    fill(daemon, parents, models)
                while daemon.get("/api/targets/T/ranking?page=1")["pending_pairs"]:
                    time.sleep(1)
                print(f"{f'{models:,} models':60}{'ms':>10}{'CPU ms':>10}{'again':>10}{'CPU ms':>10}")
                for route in ROUTES:
                    if any(text in route for text in options.only):
                        print(f"{route:60}{measure(daemon, route, upload)}", flush=True)
            finally:
                daemon.stop()


if __name__ == "__main__":
    main()
