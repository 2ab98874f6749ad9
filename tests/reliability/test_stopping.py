"""The daemon ends itself after four seconds in any case; these tests ask that it did not need to."""

import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil

from metaserver.testing.pools import simulated_pool
from tests.support.daemon import Daemon, eventually
from tests.support.kills import have_ended
from tests.support.visits import BEARER


def test_sigterm_with_live_viewers_in_the_middle_of_scoring(tmp_path):
    large = simulated_pool(models=400, servers=10, residues=200)
    with Daemon(tmp_path) as daemon, ThreadPoolExecutor() as visitors:
        daemon.add_target("SIM1", large.sequence)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        viewers = [
            opener.open(urllib.request.Request(f"{daemon.url}/api/events", None, BEARER)) for _ in range(20)
        ]
        daemon.upload("SIM1", large.files)
        assert daemon.get("/api/targets/SIM1/ranking")["pending_pairs"]
        visitors.submit(daemon.upload, "SIM1", large.files, "again")
        workers = psutil.Process(daemon.process.pid).children(recursive=True)
        assert daemon.stop() == 0
        assert "Traceback" not in daemon.log and "unfinished" not in daemon.log
        eventually(lambda: have_ended(workers), timeout=30)
        for viewer in viewers:
            viewer.close()


def test_sigterm_ends_a_start_that_waits_for_a_plugin(tmp_path):
    (tmp_path / "slow.py").write_text("import time; print('importing', flush=True); time.sleep(600)")
    command = [sys.executable, "-m", "metaserver", "serve", "--port", "0", "--plugins", "."]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout.readline() == b"importing\n"
        process.terminate()
        output = process.stdout.read()  # it ends when the plugin's process has gone too
        assert process.wait() == 0 and output == b""
