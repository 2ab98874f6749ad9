"""Reading a folder that another program may still be writing to."""

from __future__ import annotations

import fcntl
import logging
import os
import signal
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from metaserver.hookspecs import RawFile

Stamp = tuple[int, int]  # a file's size, and when it was changed in nanoseconds

LINK = "is a link, which is not followed: copy what it leads to, or remove it"
IN_TRANSIT = (".part", ".partial", ".tmp", ".temp", ".crdownload", ".download", ".filepart", ".swp", "~")
# Predictors leave gigabytes of these beside their models.
BY_PRODUCTS = (".pkl", ".pickle", ".pt", ".a3m", ".sto", ".hhr", ".m8", ".png", ".log", ".out", ".err")


class Listing(NamedTuple):
    """All paths are relative to the folder."""

    files: dict[str, Stamp]  # those that are worth reading
    folder_times: dict[str, int]  # when each changed
    links: list[str]  # to something outside the folder. They could lead to any file that the daemon can read.


def list_files(folder: Path) -> Listing:
    files, folder_times, links, folders = {}, {}, [], [""]
    for relative in folders:
        try:
            folder_times[relative] = (folder / relative).stat().st_mtime_ns
            with os.scandir(folder / relative) as entries:
                for entry in entries:
                    if is_ignored(entry.name):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{relative}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False):
                        files[relative + entry.name] = stamp(entry.stat())
                    elif not Path(os.path.realpath(entry)).is_relative_to(folder.resolve()):
                        links.append(relative + entry.name)
                        warn_once(f"{entry.path!r} {LINK}")
        except (FileNotFoundError, NotADirectoryError):  # moved away meanwhile; the next listing will tell
            continue
    return Listing(files, folder_times, links)


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower().endswith(IN_TRANSIT + BY_PRODUCTS)


@lru_cache(maxsize=20_000)
def warn_once(message: str) -> None:
    logging.getLogger(__name__).warning("%s", message)


def stamp(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns


def name_of(path: str) -> str:
    """A name that isn't UTF-8 can be neither stored nor shown."""
    return os.fsencode(path).decode(errors="replace")


def files_in(folder: Path, paths: Iterable[str]) -> list[RawFile]:
    return [RawFile.on_disk(name_of(path), folder / path) for path in paths]


def is_open_for_writing(file: Path) -> bool:
    """Linux refuses a read lease on a file that is being written. Elsewhere we can't tell."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    with file.open("rb") as handle:
        try:
            # A writer that turns up during the lease causes a signal, and the usual one would be fatal.
            fcntl.fcntl(handle, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(handle, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(handle, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


def tail(file: Path, size: int) -> bytes:
    with file.open("rb") as handle:
        handle.seek(max(0, handle.seek(0, os.SEEK_END) - size))
        return handle.read(size)


def looks_cut_off(file: Path) -> bool:
    """Whether it is empty, or stops among its atoms with no closing line."""
    lines = tail(file, 400).strip().splitlines()
    closed = bool(lines) and lines[-1].startswith((b"END", b"TER", b"#"))
    return not lines or (not closed and any(line.startswith((b"ATOM", b"HETATM")) for line in lines[-2:]))
