"""The inbox: a folder for each target, into which people and programs put models.

Files stay where they are put. A record of what has been collected keeps them from being read again.
"""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat

from metaserver.hookspecs import (
    ConfigPath,
    Deliver,
    Feed,
    MetaserverError,
    Offer,
    PartnerSettings,
    Tools,
    TryLater,
    is_score_file,
)

from .folders import (
    Stamp,
    is_open_for_writing,
    looks_cut_off,
    read_files,
    stamp,
    survey,
    warn_once,
)

BATCH_BYTES = 64_000_000
RETRY = 10  # seconds before a folder that couldn't be collected is tried again
# Only a file overwritten in place leaves its folder's time stamp alone. A folder is searched for those at
# every sweep while it is lively, and after that once in a while.
LIVELY, ONCE_IN_A_WHILE = 120, 30


class InboxSettings(PartnerSettings):
    folder: ConfigPath | None = None  # by default, `inbox` in the data folder
    settle: NonNegativeFloat = 1  # seconds for which a file must stay unchanged
    settle_cut_off: NonNegativeFloat = 10  # the same, for one that stops among its atoms
    poll_interval: PositiveFloat = 1
    many_servers: bool = True


class Inbox(Feed):
    name = "inbox"
    description = "A folder that models are put into"
    Settings = InboxSettings
    settings: InboxSettings

    def __init__(self, settings: InboxSettings, tools: Tools) -> None:
        super().__init__(settings, tools)
        self.root = settings.folder or tools.data_folder / tools.partner
        self._trays: dict[str, Tray] = {}
        with suppress(OSError):  # the first sweep will say why
            self.root.mkdir(parents=True, exist_ok=True)

    async def sweep(self, deliver: Deliver) -> None:
        for tray, batches in await asyncio.to_thread(self._ready):
            for paths in batches:
                try:
                    if offer := await asyncio.to_thread(tray.offer, paths):
                        await deliver(offer)
                        await asyncio.to_thread(tray.collected, paths)
                except (MetaserverError, OSError) as error:
                    tray.failed(error)

    def _ready(self) -> list[tuple[Tray, list[list[str]]]]:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            entries = sorted(entry for entry in self.root.iterdir() if not entry.name.startswith("."))
        except OSError as error:
            raise TryLater(f"{self.root}: {error.strerror}") from None
        folders = [entry for entry in entries if entry.is_dir()]
        for stray in set(entries).difference(folders):
            warn_once(f"{str(stray)!r} is left: move it into a folder named after its target")
        self._trays = {
            folder.name: self._trays.get(folder.name) or Tray(folder, self.tools.folder, self.settings)
            for folder in folders
        }
        return [(tray, tray.ready()) for tray in self._trays.values()]


class Tray:
    """One target's folder."""

    def __init__(self, folder: Path, records: Path, settings: InboxSettings) -> None:
        self.folder, self.settings = folder, settings
        self._record = records / f"{folder.name}.json"
        self._collected: dict[str, Stamp] = {}
        with suppress(OSError, ValueError):  # without it, the store still knows a repeat
            self._collected = {
                path: tuple(stamp) for path, stamp in json.loads(self._record.read_text()).items()
            }
        self._seen: dict[str, tuple[Stamp, float]] = {}  # and since when
        self._folder_times: dict[str, int] = {}
        self._surveyed = self._rests_until = 0.0
        self._lively_until = time.monotonic() + LIVELY

    def ready(self) -> list[list[str]]:
        """The files to collect now, in batches that belong together."""
        try:
            return list(self._batches()) if self._resurvey() else []
        except OSError as error:
            self.failed(error)
            return []

    def offer(self, paths: list[str]) -> Offer | None:
        """None if a file changed while it was read."""
        files = read_files(self.folder, paths)
        if any(stamp((self.folder / path).stat()) != self._seen[path][0] for path in paths):
            return None
        return Offer(target_id=self.folder.name, files=files)

    def collected(self, paths: list[str]) -> None:
        self._collected.update({path: self._seen[path][0] for path in paths})
        self._record.parent.mkdir(parents=True, exist_ok=True)
        self._record.write_text(json.dumps(self._collected))

    def failed(self, error: Exception) -> None:
        self._rests_until = time.monotonic() + RETRY
        warn_once(f"files in {str(self.folder)!r} are left for now: {error}")

    def _resurvey(self) -> bool:
        moment = time.monotonic()
        quiet = self._lively_until < moment < self._surveyed + ONCE_IN_A_WHILE
        if moment < self._rests_until or (quiet and not self._a_folder_changed()):
            return False
        stamps, self._folder_times = survey(self.folder)
        self._seen = {
            path: self._seen[path] if self._seen.get(path, [None])[0] == found else (found, moment)
            for path, found in stamps.items()
        }
        self._surveyed = moment
        return True

    def _a_folder_changed(self) -> bool:
        try:
            return any(
                (self.folder / path).stat().st_mtime_ns != was for path, was in self._folder_times.items()
            )
        except FileNotFoundError:
            return True

    def _batches(self) -> Iterator[list[str]]:
        new = {path for path, (found, _) in self._seen.items() if self._collected.get(path) != found}
        if not new:
            return
        self._lively_until = time.monotonic() + LIVELY
        settled = set(filter(self._is_settled, new))
        # Score files at the top make the whole folder one predictor's.
        is_one_run = any("/" not in path and is_score_file(path) for path in self._seen)
        groups = defaultdict(list)
        for path in sorted(self._seen):
            groups[path.partition("/")[0] if "/" in path and not is_one_run else ""].append(path)
        loose = []
        for paths in groups.values():
            if not any(map(is_score_file, paths)):
                loose += [path for path in paths if path in settled]
            elif (changed := new.intersection(paths)) and changed <= settled:
                # A predictor's folder is read whole: its score files say how to read its models.
                yield paths
        yield from self._in_batches(loose)

    def _in_batches(self, paths: list[str]) -> Iterator[list[str]]:
        batches = defaultdict(list)
        total = 0
        for path in paths:
            total += self._seen[path][0][0]
            batches[total // BATCH_BYTES].append(path)
        yield from batches.values()

    def _is_settled(self, path: str) -> bool:
        unchanged_for = self._surveyed - self._seen[path][1]
        file = self.folder / path
        try:
            if unchanged_for < self.settings.settle or is_open_for_writing(file):
                return False
            return unchanged_for >= self.settings.settle_cut_off or not looks_cut_off(file)
        except OSError as error:
            self.failed(error)
            return False
