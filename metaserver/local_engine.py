"""The settings and plugins of a command or a notebook, run in its own process."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from metaserver.config.root import Config, load_config
from metaserver.errors import InputError
from metaserver.registry import Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.method_spec import check_methods
from metaserver.scoring.runners import Runner, Threads
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.target import Target

PathLike = str | os.PathLike[str]
Plugins = object  # a folder, a plugin object, a module with hooks, or a list of these


def as_config(config: PathLike | Config | None) -> Config:
    return config if isinstance(config, Config) else load_config(Path(config) if config else None)


def given_target(sequence: PathLike | None, stoichiometry: str | None) -> Target | None:
    """It has no id yet: the pool's files tell that."""
    if sequence is None:
        if stoichiometry:
            raise InputError("a stoichiometry needs the sequence too, to say which subunit is which")
        return None
    if isinstance(sequence, str):
        return parse_target("", sequence, stoichiometry, with_models=True)
    try:
        text = Path(sequence).read_text("utf-8", errors="replace")
        return parse_target("", text, stoichiometry, with_models=True)
    except InputError as error:
        raise InputError(f"{sequence}: {error}") from error


def local_engine(config: Config, threads: int | None = None, plugins: Plugins = None) -> Engine:
    """Plugins that run in this process, and on the cluster if one is configured."""
    registry = Registry(config.plugins) if plugins is None else _registry_with(plugins, config)
    check_methods(config, registry)
    runner: Runner = Threads(threads or config.scoring.threads)
    if config.scoring.cluster:
        from metaserver.scoring.runners.dask_cluster import DaskCluster

        runner = DaskCluster(config.scoring.cluster, runner)
    return Engine(registry, runner)


@contextmanager
def engine_for(
    config: Config, threads: int | None = None, plugins: Plugins = None, engine: Engine | None = None
) -> Iterator[Engine]:
    """The caller's own engine, or else one that is closed afterwards."""
    if engine:
        yield engine
    else:
        engine = local_engine(config, threads, plugins)
        with closing(engine.runner):
            yield engine


def _registry_with(plugins: Plugins, config: Config) -> Registry:
    """A plugin that was asked for by hand and can't be loaded is an error, where others are left out."""
    given = list(plugins) if isinstance(plugins, list | tuple) else [plugins]
    folders = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    if len(folders) > 1:
        raise InputError("plugins: give one folder at most")
    objects = [each for each in given if not isinstance(each, str | os.PathLike)]
    registry = Registry(folders[0] if folders else config.plugins, objects=objects)
    others = {source.provider for source in Registry(None if folders else config.plugins).sources()}
    for table in ("measures", "quality_measures", "methods"):
        getattr(registry, table)  # runs the hooks, which is when most failures show
    for provider, reason in registry.failures.items():
        if provider not in others:
            raise InputError(f"plugins: {provider}: {reason}")
    return registry
