"""How fast pages and API answer with a crowd watching and scoring under way.

    python -m benchmarks.pages [--viewers 200] [--seconds 20] [--large 5000] [--targets 1000] [--finish]

Viewers do what a browser does: they hold an event stream and fetch the page after each event. Meanwhile
a model joins their target every second, and all pairs of a large target are compared.
All run on the daemon's machine.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import aiohttp
import numpy as np

from metaserver.testing.pools import server_name, simulated_pool
from tests.support.daemon import TOKEN, Daemon

MODELS, SERVERS, RESIDUES = 300, 60, 174
LARGE_RESIDUES, LATE_MODELS = 60, 30
LARGE_BY_REFALL = "/api/targets/LARGE/ranking?method=refall&page=1"
UPLOAD_BATCH, PAGES = 500, 30
THINKING = 0.2  # seconds between one reader's requests
LIMITS_MS = {"ranking, API": 50, "ranking, page": 50, "changed jury, API": 100, "changed jury, page": 100}


class Stopwatch:
    def __init__(self, session):
        self.session, self.milliseconds = session, defaultdict(list)

    async def get(self, label, path, **options):
        start = time.perf_counter()
        async with self.session.get(path, raise_for_status=True, **options) as reply:
            await reply.read()
        self.milliseconds[label].append(1000 * (time.perf_counter() - start))

    def report(self):
        print(f"{'':44}{'requests':>9}{'median ms':>11}{'95th ms':>9}{'of limit':>10}")
        for label, times in self.milliseconds.items():
            median, slow = np.percentile(times, [50, 95])
            share = f"{slow / LIMITS_MS[label]:.2f}" if label in LIMITS_MS else ""
            print(f"{label:44}{len(times):9}{median:11.1f}{slow:9.1f}{share:>10}")


async def watch(stopwatch):
    async with stopwatch.session.get("/api/events?target=LIVE") as stream:
        async for line in stream.content:
            if line.startswith(b"data:"):
                revision = str(json.loads(line[5:])["revision"])
                await stopwatch.get("a viewer's refresh", "/targets/LIVE", headers={"X-Revision": revision})


async def feed(daemon, target, files):
    for file in files:
        await asyncio.gather(asyncio.to_thread(daemon.upload, target, [file]), asyncio.sleep(1))


async def read(stopwatch, seconds):
    choices, end = random.Random(0), time.monotonic() + seconds

    def new_jury():
        servers = ",".join(map(server_name, choices.sample(range(SERVERS), SERVERS // 2)))
        return {"method": "jury", "servers": servers}

    while time.monotonic() < end:
        for kind, path in (("API", "/api/targets/LIVE/ranking"), ("page", "/targets/LIVE")):
            await stopwatch.get(f"ranking, {kind}", path)
            await stopwatch.get(f"changed jury, {kind}", path, params=new_jury())
            await asyncio.sleep(THINKING)


async def page_through(stopwatch, label, path, sort, **more):
    for page in range(1, PAGES + 1):
        await stopwatch.get(label, path, params={"page": page, "sort": sort} | more)
        await asyncio.sleep(THINKING)


def start_large(daemon, models):
    """Returns the files that are still to arrive. A paper's method keeps all its pairs being compared."""
    pool = simulated_pool(models + LATE_MODELS, SERVERS, LARGE_RESIDUES)
    daemon.add_target("LARGE", pool.sequence)
    for start in range(0, models, UPLOAD_BATCH):
        daemon.upload("LARGE", pool.files[start : min(start + UPLOAD_BATCH, models)])
    daemon.get(LARGE_BY_REFALL)
    return pool.files[models:]


async def measure(daemon, options):
    pool = simulated_pool(MODELS + options.seconds, SERVERS, RESIDUES)
    for index in range(options.targets - 2):
        daemon.add_target(f"T{index:04}", pool.sequence)
    daemon.add_target("LIVE", pool.sequence)
    daemon.upload("LIVE", pool.files[:MODELS])
    for query in ("", "method=jury", "method=pcons"):
        daemon.ranking("LIVE", query, MODELS)
    late = start_large(daemon, options.large)

    session = aiohttp.ClientSession(
        daemon.url, headers={"Authorization": f"Bearer {TOKEN}"}, connector=aiohttp.TCPConnector(limit=0)
    )
    async with session:
        stopwatch = Stopwatch(session)
        await stopwatch.get("first view of the page", "/targets/LIVE")
        viewers = [asyncio.create_task(watch(stopwatch)) for _ in range(options.viewers)]
        await asyncio.sleep(2)
        await asyncio.gather(feed(daemon, "LIVE", pool.files[MODELS:]), read(stopwatch, options.seconds))
        assert all(viewer.cancel() for viewer in viewers), "a viewer lost its stream"
        await page_through(stopwatch, f"a page of {options.targets:,} targets", "/", "-id")
        await page_through(stopwatch, f"a page of {options.large:,} models", "/targets/LARGE", "model")
        await page_through(
            stopwatch, "the same, by a paper's method", "/targets/LARGE", "model", method="refall"
        )
        feeding = asyncio.create_task(feed(daemon, "LARGE", late))
        await page_through(stopwatch, "the same, gaining a model every second", "/targets/LARGE", "-model")
        feeding.cancel()
        pending = daemon.get(LARGE_BY_REFALL)["pending_pairs"]
        if options.finish:
            await asyncio.to_thread(daemon.ranking, "LARGE", "method=refall&page=1")
            await page_through(stopwatch, "the same, all scored", "/targets/LARGE", "-refall")
    print(
        f"{MODELS} models, {options.viewers} viewers; {pending:,} of the large target's pairs left at the end"
    )
    stopwatch.report()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("viewers", 200), ("seconds", 20), ("large", 5000), ("targets", 1000)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--finish", action="store_true", help="also wait until the large target is scored")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder)).start()
        try:
            asyncio.run(measure(daemon, options))
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
