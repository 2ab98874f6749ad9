"""Keeps a screen's finished rows, so that a second run ranks only what is new or has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from metaserver.scoring.context import load_context
from metaserver.screening.ranker import Outcome, Ranker
from metaserver.store.records import ScreenRow

_STORED = TypeAdapter(Outcome[ScreenRow])


class Checkpoint:
    """A small file for each row, named after the settings and its files' paths, sizes and times."""

    def __init__(self, folder: Path, ranker: Ranker, root: Path, *settings: object) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        registry, config = ranker.registry, ranker.config
        tables = registry.similarities, registry.qualities, registry.methods
        plugins = [(name, plugin.version) for table in tables for name, plugin in table.items()]
        context = load_context(config, "")
        basis = version("metaserver"), plugins, config.scoring.method, context, ranker.interface, settings
        self._folder, self._root, self._settings = folder, root, repr(basis)

    def file_for(self, name: str, paths: Iterable[str]) -> Path:
        stamps = [(path, self._stamp(path)) for path in sorted(paths)]
        digest = hashlib.sha256(repr((self._settings, name, stamps)).encode()).hexdigest()
        return self._folder / f"row-{digest[:32]}.json"

    def _stamp(self, path: str) -> tuple[int, int] | None:
        """Of the file, or of the archive that holds it."""
        for file in (self._root / path, *(self._root / path).parents):
            with suppress(OSError):
                status = file.stat()
                return status.st_size, status.st_mtime_ns
        return None


def recall(file: Path) -> Outcome[ScreenRow] | None:
    try:
        return _STORED.validate_json(file.read_bytes())
    except (OSError, ValueError):  # not there yet, or cut off by a crash
        return None


def keep(file: Path, outcome: Outcome[ScreenRow]) -> None:
    file.write_bytes(_STORED.dump_json(outcome))
