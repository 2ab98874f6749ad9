"""Stores for the values of a pool that no daemon holds: a checkpoint, and what `evaluate` keeps by itself."""

from __future__ import annotations

import hashlib
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from metaserver.contract.quality import needs_of
from metaserver.errors import StoreError
from metaserver.hookspecs import Quality, Similarity
from metaserver.registry import BUILT_IN, Registry
from metaserver.scoring.plugin_code import code_digest
from metaserver.scoring.pool import Pool
from metaserver.store.checkpoint import forget_changed, open_checkpoint
from metaserver.store.scores import ScoreStore

log = logging.getLogger(__name__)

CACHE_DAYS, CACHE_BYTES = 60, 1 << 30


def use_checkpoint(pool: Pool, folder: Path) -> None:
    store = pool.store = open_checkpoint(folder, pool.target, pool.models)
    pool.store_for = partial(_up_to_date, store)


def quality_keeper(registry: Registry) -> Callable[[Pool], Pool]:
    """Makes a pool keep the quality scores that may be slow in the user's cache folder."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "metaserver", "qualities")
    with suppress(OSError):  # another command may be pruning it too
        _prune(root)
    folders = {
        name: root / digest
        for name, quality in registry.qualities.items()
        if (registry.qualities.providers[name] != BUILT_IN or needs_of(quality))
        and (digest := _digest(quality))
    }

    def keep(pool: Pool) -> Pool:
        pool.store_for = partial(_kept, folders)
        return pool

    return keep


def _prune(root: Path) -> None:
    """Keep the files that were used most recently."""
    files = {file: file.stat() for file in root.glob("*/pool-*.db")}
    size, oldest = 0, time.time() - CACHE_DAYS * 24 * 3600
    for file, status in sorted(files.items(), key=lambda each: -each[1].st_mtime):
        size += status.st_size
        if size > CACHE_BYTES or status.st_mtime < oldest:
            for part in file.parent.glob(f"{file.name}*"):  # with its write-ahead log
                part.unlink()
            if not any(file.parent.iterdir()):
                file.parent.rmdir()


class _WithoutFailures(ScoreStore):
    """What made an outside program fail may be mended by the next run."""

    def add_failed_model(self, plugin: str, version: str, position: int, reason: str) -> None:
        pass


def _kept(folders: Mapping[str, Path], pool: Pool, plugin: Quality | Similarity) -> ScoreStore | None:
    if not isinstance(plugin, Quality) or plugin.name not in folders:
        return pool.store
    if pool.store and pool.store.has_qualities(plugin.name):  # a daemon's
        return pool.store
    try:
        store = open_checkpoint(folders[plugin.name], pool.target, pool.models)
        store.database.path.touch()
        return _up_to_date(_WithoutFailures(store.database, store.mapping), pool, plugin)
    except (OSError, StoreError) as error:
        log.warning("The values of %s can't be kept for the next run: %s", plugin.name, error)
        return pool.store


def _up_to_date(store: ScoreStore, pool: Pool, plugin: Quality | Similarity) -> ScoreStore:
    """PAE files are large, so they are compared only once a plugin is to read them."""
    forget_changed(store, pool.models, pool.engine.registry.similarities.values(), "pae" in plugin.needs)
    return store


def _digest(quality: Quality) -> str | None:
    """Of its code and its attributes."""
    code = code_digest(quality)
    return code and hashlib.sha256(repr((code, quality.name, vars(quality))).encode()).hexdigest()[:16]
