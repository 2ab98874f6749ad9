"""How a daemon's time and memory for one archive grow with its size: python -m benchmarks.uploads [MODELS]

The usual size is a CASP target's 300 models of 300 residues. Each size gets a fresh daemon.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from tests.support.archives import tar
from tests.support.daemon import Daemon

USUAL_MODELS, USUAL_RESIDUES = 300, 300
MEGABYTE = 1e6


def measure(models: int, residues: int) -> tuple[float, float, float, float, float]:
    """MB of text; seconds, CPU seconds and added MB until the receipts; seconds to stop while scoring."""
    pool = simulated_pool(1 + models, servers=50, residues=residues)
    first, *files = pool.files
    archive = RawFile("models.tar.gz", tar({file.path: file.content for file in files}, compresslevel=1))
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon(Path(scratch)).start()
        try:
            daemon.add_target("SIM1", pool.sequence)
            daemon.upload("SIM1", [first], "first")
            daemon.ranking("SIM1", models=1)
            process = psutil.Process(daemon.process.pid)
            sizes = [process.memory_info().rss]
            started, cpu = time.monotonic(), sum(process.cpu_times()[:2])
            receipts = []
            sender = threading.Thread(target=lambda: receipts.extend(daemon.upload("SIM1", [archive])))
            sender.start()
            while sender.is_alive():
                sizes.append(process.memory_info().rss)
                sender.join(0.01)
            seconds, cpu = time.monotonic() - started, sum(process.cpu_times()[:2]) - cpu
        finally:
            stopping = time.monotonic()
            daemon.stop()
    assert [receipt["status"] for receipt in receipts] == ["accepted"] * models
    text = sum(len(file.content) for file in files) / MEGABYTE
    return text, seconds, cpu, (max(sizes) - sizes[0]) / MEGABYTE, time.monotonic() - stopping


def main(models: int) -> None:
    print("models  residues  text MB  seconds  CPU s  added MB  CPU ratio  memory ratio  SIGTERM s")
    usual = None
    for shape in ((models, USUAL_RESIDUES), (10 * models, USUAL_RESIDUES), (models, 10 * USUAL_RESIDUES)):
        text, seconds, cpu, memory, stop = measure(*shape)
        usual = usual or (cpu, memory)
        print(
            f"{shape[0]:6}{shape[1]:10}{text:9.0f}{seconds:9.1f}{cpu:7.1f}{memory:10.0f}"
            f"{cpu / usual[0]:11.1f}{memory / usual[1]:14.1f}{stop:11.1f}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else USUAL_MODELS)
