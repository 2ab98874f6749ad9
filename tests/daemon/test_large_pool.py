from functools import partial

import numpy as np
import pytest

from metaserver.config.scoring import ScoringConfig
from metaserver.scoring.runners import Task
from metaserver.scoring.runners.workers import Workers
from metaserver.season.summary import LARGE_POOL
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import Daemon, eventually
from tests.support.kills import rows


def test_all_pairs_of_a_large_pool_are_compared_only_on_request(tmp_path):
    pool = simulated_pool(LARGE_POOL + 1, 6, residues=20)
    with Daemon(tmp_path) as daemon:
        daemon.add_target("T1", pool.sequence)
        daemon.upload("T1", pool.files)
        leader = daemon.ranking("T1", "page=1", 50)["models"][0]["model"]
        eventually(lambda: leader.encode() in daemon.get("/targets/T1"))
        assert b"sort=-refall" not in daemon.get("/targets/T1")
        estimate = eventually(lambda: daemon.get("/api/targets/T1")["summary"]["mean_pair_gdt_ts"])
        assert rows(daemon.data / "targets/T1.db", "SELECT count(*) FROM blocks") == [(0,)]

        exact = daemon.ranking("T1", "method=refall", len(pool.files))
        assert exact["sample"] is None
        assert np.mean([row["score"] for row in exact["models"]]) == pytest.approx(estimate, abs=0.05)
        best = exact["models"][0]["model"].encode()
        eventually(lambda: best in daemon.get("/targets/T1?sort=-refall&per_page=1").partition(b"<tbody>")[2])


def test_large_arrays_reach_a_worker_whole_and_writable():
    first, second = np.random.default_rng(0).random((2, 600, 500))
    workers = Workers(ScoringConfig())
    try:
        added = workers.submit(
            Task(partial(np.add, first, second.T.copy().T, out=first.copy()), "add")
        ).result()
    finally:
        workers.close()
    assert np.array_equal(added, first + second)
