"""Tries added plugins in a process of their own before the daemon imports them."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from metaserver.config.scoring import ScoringConfig
from metaserver.errors import PluginFailed
from metaserver.registry import BUILT_IN, Registry
from metaserver.scoring.runners import Task
from metaserver.scoring.workers import Worker

LONGEST_IMPORT = 20.0  # seconds; the daemon serves nothing until it knows its plugins


def vetted_registry(folder: Path | None, config: ScoringConfig) -> Registry:
    """A registry that bars every provider whose import hangs, crashes or eats memory."""
    added = {source.provider for source in Registry(folder).sources()} - {BUILT_IN}

    def objection(provider: str) -> str | None:
        alone = Registry(folder, dict.fromkeys(added - {provider}, "not on trial"))
        worker = Worker("quick")
        try:
            task = Task(partial(_load_everything, alone), provider)
            worker.run(task, min(config.plugin_timeout, LONGEST_IMPORT), config.plugin_memory_mb << 20)
        except PluginFailed as failure:
            return f"while it was imported, {failure.reason}"
        finally:
            worker.stop()
        return None

    with ThreadPoolExecutor(8) as trials:
        objections = dict(zip(added, trials.map(objection, added), strict=True))
    return Registry(folder, {provider: reason for provider, reason in objections.items() if reason})


def _load_everything(registry: Registry) -> None:
    registry.shelves()
