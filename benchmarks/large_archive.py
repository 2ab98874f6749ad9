"""The daemon's peak memory for one large archive: python -m benchmarks.large_archive [GB]

The archive is an uncompressed tar of a ColabFold run, whose score files hold a PAE of 40 MB each. A fresh
daemon gets it by upload, and another through the inbox. It fails if either needs more than 500 MB.
"""

import asyncio
import io
import json
import re
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np

from metaserver.testing.pools import SimulatedPool, simulated_pool
from tests.support.daemon import TOKEN, Daemon, eventually

RESIDUES = 2450
MODELS_PER_GB = 25
MOST_MB = 500


def write_archive(file: Path, pool: SimulatedPool) -> None:
    errors = json.dumps(np.random.default_rng(0).uniform(1, 31, (RESIDUES, RESIDUES)).round(2).tolist())
    with tarfile.open(file, "w") as archive:
        for seed, model in enumerate(pool.files):
            name = f"job_{{}}_rank_{seed + 1:03}_alphafold2_ptm_model_1_seed_{seed:03}.{{}}"
            scores = f'{{"plddt": {[80.0] * RESIDUES}, "pae": {errors}, "ptm": {0.9 - seed / 1000}}}'.encode()
            for path, content in [
                (name.format("unrelaxed", "pdb"), model.content),
                (name.format("scores", "json"), scores),
            ]:
                member = tarfile.TarInfo(path)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def by_upload(daemon: Daemon, archive: Path) -> None:
    async def send() -> None:
        options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": aiohttp.ClientTimeout()}
        async with aiohttp.ClientSession(raise_for_status=True, **options) as session:
            with archive.open("rb") as stream:
                await session.post(f"{daemon.url}/api/targets/SIM1/models", data={"file": stream})

    asyncio.run(send())


def by_inbox(daemon: Daemon, archive: Path) -> None:
    (folder := daemon.data / "inbox/SIM1").mkdir(parents=True)
    (folder / archive.name).hardlink_to(archive)


def peak_mb(daemon: Daemon) -> float:
    """As Linux has recorded it, so that no moment is missed. Scoring workers are other processes."""
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def measure(send, folder: Path, archive: Path, pool: SimulatedPool) -> tuple[float, float, float]:
    """MB at the start and at the peak, and seconds until every model is in the pool."""
    daemon = Daemon(folder).start()
    try:
        daemon.add_target("SIM1", pool.sequence)
        before, started = peak_mb(daemon), time.monotonic()
        send(daemon, archive)
        eventually(
            lambda: daemon.get("/api/targets/SIM1")["summary"]["models"] == len(pool.files), timeout=3600
        )
        return before, peak_mb(daemon), time.monotonic() - started
    finally:
        daemon.stop()


def main(gigabytes: float) -> None:
    pool = simulated_pool(round(gigabytes * MODELS_PER_GB), servers=1, residues=RESIDUES)
    with tempfile.TemporaryDirectory() as scratch:
        write_archive(archive := Path(scratch, "run.tar"), pool)
        print(f"{archive.stat().st_size / 1e9:.2f} GB, {len(pool.files)} models of {RESIDUES} residues")
        print("way        idle MB  peak MB  seconds")
        peaks = []
        for send in (by_upload, by_inbox):
            before, peak, seconds = measure(send, Path(scratch, send.__name__), archive, pool)
            print(f"{send.__name__:10}{before:8.0f}{peak:9.0f}{seconds:9.0f}", flush=True)
            peaks.append(peak)
    if max(peaks) > MOST_MB:
        sys.exit(f"more than {MOST_MB} MB")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 2)
