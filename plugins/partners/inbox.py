"""The inbox: a folder for each target, into which people and programs put models.

Files stay where they are put. The store tells which have been collected, so each is read once.
"""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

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
    LINK,
    Stamp,
    files_in,
    is_ignored,
    is_open_for_writing,
    list_files,
    looks_cut_off,
    name_of,
    warn_once,
)

RETRY = 5  # seconds before a folder that couldn't be collected is tried again
LOGS = (".txt",)  # a program may keep one open for days, and no one waits for it
LOOSE = "move it into a folder named after its target"
CHANGING = "is still changing"
# Only a file overwritten in place leaves its folder's time stamp alone. A folder is searched for those at
# every sweep for some time after its last new file, and then at a longer interval.
ACTIVE_SECONDS, QUIET_INTERVAL = 120, 30


class InboxSettings(PartnerSettings):
    folder: ConfigPath | None = Field(None, description="Where to look; by default `<data>/inbox`.")
    settle: NonNegativeFloat = Field(1, description="How long a file must stay unchanged before it is read.")
    settle_cut_off: NonNegativeFloat = Field(
        10,
        description="The same for a file that stops among its atoms. A predictor's finished files wait at "
        "most this long for the rest of their run.",
    )
    poll_interval: PositiveFloat = 1
    concurrency: PositiveInt = 4  # targets at once, so that a large delivery holds up no other
    many_servers: bool = True


class Inbox(Feed):
    name = "inbox"
    description = "A folder that models are put into"
    Settings = InboxSettings
    settings: InboxSettings

    def __init__(self, settings: InboxSettings, tools: Tools) -> None:
        super().__init__(settings, tools)
        self.root = settings.folder or tools.data_folder / tools.partner
        self._folders: dict[str, TargetFolder] = {}
        self._loose_files: list[str] = []
        self._collecting: dict[str, asyncio.Task[None]] = {}
        self._deliveries = asyncio.Semaphore(settings.concurrency)
        with suppress(OSError):  # the first sweep will say why
            self.root.mkdir(parents=True, exist_ok=True)

    async def sweep(self, deliver: Deliver) -> None:
        """A long delivery goes on after the sweep that began it."""
        self._collecting = {name: task for name, task in self._collecting.items() if not task.done()}
        earlier = {*self._folders, *self._loose_files}
        self._folders, self._loose_files = await asyncio.to_thread(self._list_folders)
        for name in earlier.difference(self._folders, self._loose_files):
            self.tools.held_up(name_of(name), None)
        for name in self._loose_files:
            self.tools.held_up(name_of(name), LOOSE)
        idle = [folder for name, folder in self._folders.items() if name not in self._collecting]
        for folder in idle:
            await self._load_collected(folder)
        for folder, paths in await asyncio.to_thread(lambda: [(each, each.ready()) for each in idle]):
            self.tools.held_up(folder.target_id, folder.obstacle)
            if paths:
                self._collecting[folder.path.name] = asyncio.create_task(
                    self._collect(folder, paths, deliver)
                )
        if self._collecting:
            await asyncio.wait(self._collecting.values(), timeout=self.settings.poll_interval)

    def _list_folders(self) -> tuple[dict[str, TargetFolder], list[str]]:
        """And the names of the files that lie beside them."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            entries = sorted(entry for entry in self.root.iterdir() if not entry.name.startswith("."))
        except OSError as error:
            raise TryLater(f"{self.root}: {error.strerror}") from None
        folders = {
            each.name: self._folders.get(each.name) or TargetFolder(each, self.settings)
            for each in entries
            if each.is_dir()
        }
        loose = [each.name for each in entries if each.name not in folders and not is_ignored(each.name)]
        for name in loose:
            warn_once(f"{str(self.root / name)!r} is left: {LOOSE}")
        return folders, loose

    async def _load_collected(self, folder: TargetFolder) -> None:
        if folder.collected is None and not folder.awaits_retry:
            try:
                folder.collected = dict(await self.tools.collected(folder.target_id))
            except MetaserverError as error:
                folder.failed(error)

    async def _collect(self, folder: TargetFolder, paths: list[str], deliver: Deliver) -> None:
        # A file that changes from here on has another version, and so comes again.
        versions = {name_of(path): folder.version(path) for path in paths}
        offer = Offer(target_id=folder.target_id, files=files_in(folder.path, paths), versions=versions)
        try:
            async with self._deliveries:
                await deliver(offer)
        except Exception as error:  # it costs only this target
            folder.failed(error)
        else:
            folder.delivered(versions)


class TargetFolder:
    """One target's folder."""

    def __init__(self, path: Path, settings: InboxSettings) -> None:
        self.path, self.settings = path, settings
        self.target_id = name_of(path.name)
        self.collected: dict[str, str] | None = None  # versions by name, once the store has told them
        self._failure: str | None = None
        self._unfinished: str | None = None  # why a file has to wait
        self._link: str | None = None
        self._seen: dict[str, tuple[Stamp, float]] = {}  # and since when
        self._folder_times: dict[str, int] = {}
        self._listed = self._retry_at = 0.0
        self._active_until = time.monotonic() + ACTIVE_SECONDS

    @property
    def obstacle(self) -> str | None:
        return self._failure or self._unfinished or self._link

    @property
    def awaits_retry(self) -> bool:
        return time.monotonic() < self._retry_at

    def version(self, path: str) -> str:
        return "{} {}".format(*self._seen[path][0])

    def ready(self) -> list[str]:
        """The new and changed files that can be collected now."""
        try:
            return self._finished_files() if self.collected is not None and self._list_again() else []
        except OSError as error:
            self.failed(error)
            return []

    def delivered(self, versions: dict[str, str]) -> None:
        self.collected, self._failure = (self.collected or {}) | versions, None

    def failed(self, error: Exception) -> None:
        """The store is asked again, since the operator may put another file in a damaged one's place."""
        self.collected, self._failure = None, str(error) or type(error).__name__
        self._retry_at = time.monotonic() + RETRY
        self._active_until = self._retry_at + ACTIVE_SECONDS
        warn_once(f"files in {str(self.path)!r} are left for now: {self._failure}")

    def _list_again(self) -> bool:
        moment = time.monotonic()
        if self._active_until < moment < self._listed + QUIET_INTERVAL and not self._a_folder_changed():
            return False
        stamps, self._folder_times, links = list_files(self.path)
        self._link = f"{name_of(min(links))} {LINK}" if links else None
        self._seen = {
            path: self._seen[path] if self._seen.get(path, [None])[0] == found else (found, moment)
            for path, found in stamps.items()
        }
        self._listed = moment
        return True

    def _a_folder_changed(self) -> bool:
        try:
            return any(
                (self.path / path).stat().st_mtime_ns != was for path, was in self._folder_times.items()
            )
        except FileNotFoundError:
            return True

    def _finished_files(self) -> list[str]:
        collected = self.collected or {}
        new = sorted(path for path in self._seen if collected.get(name_of(path)) != self.version(path))
        waits = {path: why for path in new if (why := self._why_wait(path))}
        awaited = [path for path in waits if not path.lower().endswith(LOGS)]
        finished = [path for path in new if path not in waits]
        if new:
            self._active_until = time.monotonic() + ACTIVE_SECONDS
        if not finished:
            self._failure = None
        # While files flow in, one or another is always new. That holds nothing up.
        self._unfinished = f"{name_of(awaited[0])} {waits[awaited[0]]}" if awaited and not finished else None
        # A run's files tell how to read each other, so those that are copied together are taken together.
        runs = {_top_folder(path) for path in self._seen if is_score_file(path)}
        arriving = runs.intersection(_top_folder(path) for path in awaited if waits[path] == CHANGING)
        longest_wait = self.settings.settle_cut_off
        return [
            path
            for path in finished
            if arriving.isdisjoint(("", _top_folder(path))) or self._unchanged_for(path) >= longest_wait
        ]

    def _unchanged_for(self, path: str) -> float:
        return self._listed - self._seen[path][1]

    def _why_wait(self, path: str) -> str | None:
        unchanged_for, file = self._unchanged_for(path), self.path / path
        try:
            if unchanged_for < self.settings.settle:
                return CHANGING
            if is_open_for_writing(file):
                return "is still open for writing"
            if unchanged_for < self.settings.settle_cut_off and looks_cut_off(file):
                return "looks cut off"
        except OSError as error:
            warn_once(f"{str(file)!r} is left for now: {error.strerror}")
            return f"can't be read: {error.strerror}"
        return None


def _top_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""
