"""Reading a pool for a command or a notebook, on as many cores as its engine has threads."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from metaserver.scoring.engine import Engine
from metaserver.scoring.runners.dask_cluster import DaskCluster
from metaserver.scoring.runners.process_pool import ProcessPool
from metaserver.structures.batches import Processes, RunInOrder
from metaserver.structures.io.limits import MEBIBYTE, Limits
from metaserver.structures.reading import MappingResult, read_paths
from metaserver.structures.target import Target

_BYTES_PER_PROCESS = 128 * MEBIBYTE  # less is parsed in about the time that a process takes to start
_MOST_PROCESSES = 8  # more would only wait for this one to take their results


def read_pool(
    paths: Iterable[str | os.PathLike[str]],
    target: Target | None,
    engine: Engine,
    limits: Limits,
    server: str | None = None,
    progress: Callable[[int], None] | None = None,
) -> MappingResult:
    """As `read_paths`, with the engine's predictors."""
    return read_paths(
        paths,
        target,
        server=server,
        predictors=engine.registry.known_predictors,
        limits=limits,
        progress=progress,
        processes=processes_for(engine),
    )


def processes_for(engine: Engine) -> Processes:
    runner = engine.runner.local if isinstance(engine.runner, DaskCluster) else engine.runner
    return partial(_processes, runner.width)


def _processes(threads: int, size: int) -> RunInOrder | None:
    width = min(threads, size // _BYTES_PER_PROCESS, _MOST_PROCESSES)
    may_have_children = not multiprocessing.current_process().daemon  # unlike a `multiprocessing.Pool`'s
    return partial(_run_in_order, width) if threads > 1 and width and may_have_children else None


def _run_in_order(width: int, calls: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    with closing(ProcessPool(width)) as processes, ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(_start_numba)
        yield from processes.in_order(calls, "reading")


def _start_numba() -> None:
    """Importing it and loading a first kernel take most of a second, which scoring is then spared."""
    from metaserver.geometry.rmsd import rmsd

    rmsd(np.zeros((1, 3, 3), np.float32), np.zeros(0, np.intp), np.zeros(0, np.intp))
