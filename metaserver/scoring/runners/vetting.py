"""Tries added plugins in a process of their own before the daemon imports them."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

from metaserver.config.scoring import ScoringConfig
from metaserver.errors import PluginFailed
from metaserver.registry import BUILT_IN, Registry
from metaserver.scoring.runners import Task
from metaserver.scoring.runners.process import Worker, allowance

LONGEST_IMPORT = 20.0  # seconds; the daemon serves nothing until it knows its plugins


def vetted_registry(folder: Path | None, config: ScoringConfig) -> Registry:
    """A registry that bars every provider that hangs, crashes or eats memory while it is loaded."""
    added = sorted({source.provider for source in Registry(folder).sources()} - {BUILT_IN})
    with ThreadPool(8) as trials:  # unlike an executor's, its threads don't delay an exit
        failures = zip(added, trials.map(partial(_failure_of, Registry(folder), config), added), strict=True)
        registry = Registry(folder, {provider: reason for provider, reason in failures if reason})
    registry.tables()
    return registry


def _failure_of(registry: Registry, config: ScoringConfig, provider: str) -> str | None:
    worker = Worker("quick")
    try:
        trial = Task(partial(_load, registry), provider, provider)
        timeout, memory = allowance(config, provider)
        worker.run(trial, min(timeout, LONGEST_IMPORT), memory)
    except PluginFailed as failure:
        return f"while it was loaded, {failure.reason}"
    finally:
        worker.stop()
    return None


def _load(registry: Registry) -> None:
    """All that the daemon's own process does with a scoring plugin: import it and read its declarations."""
    registry.tables()
    for method in registry.methods.values():
        with suppress(Exception):  # only a hang or a crash is a danger there
            method.parameters.model_json_schema()
