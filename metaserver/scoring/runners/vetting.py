"""Tries added plugins in a process of their own before the daemon imports them."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np

from metaserver.config.scoring import ScoringConfig
from metaserver.errors import MetaserverError, PluginFailed
from metaserver.registry import BUILT_IN, Registry
from metaserver.scoring.context import RankingContext
from metaserver.scoring.evidence import as_similarity
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.runners import Task
from metaserver.scoring.runners.process import Worker, allowance
from metaserver.structures.target import Subunit, Target

LONGEST_IMPORT = 20.0  # seconds; the daemon serves nothing until it knows its plugins
PROBE = Target("probe", (Subunit("A" * 20, 1),))


def vetted_registry(folder: Path | None, config: ScoringConfig) -> Registry:
    """A registry that bars every provider that hangs, crashes or eats memory in what the daemon calls."""
    added = sorted({source.provider for source in Registry(folder).sources()} - {BUILT_IN})
    with ThreadPool(8) as trials:  # unlike an executor's, its threads don't delay an exit
        objections = zip(added, trials.map(partial(_objection, Registry(folder), config), added), strict=True)
        registry = Registry(folder, {provider: reason for provider, reason in objections if reason})
    registry.tables()
    return registry


def _objection(registry: Registry, config: ScoringConfig, provider: str) -> str | None:
    worker = Worker("quick")
    try:
        trial = Task(partial(_rehearse, registry, provider), provider, provider)
        timeout, memory = allowance(config, provider)
        worker.run(trial, min(timeout, LONGEST_IMPORT), memory)
    except PluginFailed as failure:
        return f"while it was loaded, {failure.reason}"
    finally:
        worker.stop()
    return None


def _rehearse(registry: Registry, provider: str) -> None:
    """Make each call that the daemon makes in its own process. One that merely raises is no danger there."""
    registry.tables()
    for name in registry.methods:
        if registry.methods.providers[name] == provider:
            with suppress(MetaserverError):
                resolve_method(registry, RankingContext(), PROBE, name)
    for name, measure in registry.measures.items():
        if registry.measures.providers[name] == provider:
            with suppress(MetaserverError):
                values = np.full((1, 1), measure.low, np.float32)
                as_similarity(measure, values, np.ones((1, PROBE.length), bool), np.arange(1))
