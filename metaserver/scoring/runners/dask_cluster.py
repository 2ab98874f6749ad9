"""Sends blocks of pairs to a Dask cluster. Its workers need the same metaserver and plugins installed."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import Future
from functools import partial
from typing import Any

from metaserver.errors import InputError, PluginFailed, describe
from metaserver.scoring.runners import Priority, Result, Runner, Task

CONNECT_SECONDS = 20


class DaskCluster:
    """Dask hands a lost worker's blocks to another. All other tasks stay with the local runner."""

    def __init__(
        self, address: str, local: Runner, priorities: Collection[Priority] = ("quick", "bulk")
    ) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError("scoring.cluster: install metaserver with its [dask] extra") from error
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            self._client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"scoring.cluster: found no scheduler with workers at {address}") from error
        self.local, self._priorities = local, priorities
        # Twice the threads, so that each has its next block at hand.
        self.width = 2 * sum(self._client.nthreads().values())

    def submit(self, task: Task[Result]) -> Future[Result]:
        if not task.is_block or task.priority not in self._priorities:
            return self.local.submit(task)
        result: Future[Result] = Future()
        result.set_running_or_notify_cancel()
        remote = self._client.submit(task.call, pure=False)
        remote.add_done_callback(partial(_pass_on, result, task.plugin))
        return result

    def close(self) -> None:
        self._client.close(timeout=1)
        self.local.close()


def _pass_on(result: Future[Any], plugin: str, remote: Any) -> None:
    from distributed import KilledWorker

    try:
        result.set_result(remote.result())
    except KilledWorker:
        result.set_exception(PluginFailed(plugin, "it killed the cluster's workers"))
    except PluginFailed as failure:
        result.set_exception(failure)
    except BaseException as error:
        result.set_exception(InputError(f"scoring.cluster: {describe(error)}"))
