"""A real scheduler and worker processes on loopback."""

import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster

import metaserver
from metaserver.config.root import Config
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import Daemon
from tests.support.pools import command


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


def blocks_run(cluster):
    return sum(prefix.state_counts["memory"] for prefix in cluster.scheduler.task_prefixes.values())


def test_scores_equal_the_local_ones_though_a_worker_is_killed(cluster, tmp_path):
    folder = simulated_pool(models=200).write(tmp_path)
    with Client(cluster, set_as_default=False) as client:
        victim = next(iter(client.run(os.getpid).values()))
    finished = []

    def kill_midway(pairs):
        finished.append(pairs)
        if len(finished) == 3:
            os.kill(victim, signal.SIGKILL)

    remote = metaserver.load_pool(folder, config=Config(scoring={"cluster": cluster.scheduler_address}))
    try:
        matrix = remote.matrix("gdt-ts", progress=kill_midway)
    finally:
        remote.pool.engine.runner.close()
    assert blocks_run(cluster) >= len(finished) > 10
    np.testing.assert_array_equal(matrix, metaserver.load_pool(folder).matrix("gdt-ts"))


def test_one_flag_sends_a_command_there(cluster, tmp_path):
    folder, before = simulated_pool().write(tmp_path), blocks_run(cluster)
    assert (
        command("rank", folder, "--cluster", cluster.scheduler_address).stdout
        == command("rank", folder).stdout
    )
    assert blocks_run(cluster) > before


def test_one_key_sends_the_daemons_large_targets_there(cluster, tmp_path):
    large, before = simulated_pool(models=320), blocks_run(cluster)
    with Daemon(tmp_path, f'[scoring]\ncluster = "{cluster.scheduler_address}"') as daemon:
        daemon.add_target("large", large.sequence)
        daemon.upload("large", large.files)
        ranking = daemon.ranking("large", "method=refall", models=320)
    assert blocks_run(cluster) > before
    local = metaserver.load_pool(large.write(tmp_path / "models")).rank("refall")
    assert [row["score"] for row in ranking["models"]] == [entry.score for entry in local.entries]
