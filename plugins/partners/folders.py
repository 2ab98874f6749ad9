"""Reading a folder that another program may still be writing to."""

from __future__ import annotations

import fcntl
import logging
import os
import signal
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from metaserver.hookspecs import RawFile

Stamp = tuple[int, int]  # a file's size, and when it was changed in nanoseconds

IN_TRANSIT = (".part", ".partial", ".tmp", ".temp", ".crdownload", ".download", ".filepart", ".swp", "~")
# Predictors leave gigabytes of these beside their models.
BY_PRODUCTS = (".pkl", ".pickle", ".pt", ".a3m", ".sto", ".hhr", ".m8", ".png", ".log", ".out", ".err")


def survey(folder: Path) -> tuple[dict[str, Stamp], dict[str, int]]:
    """The files that are worth reading and when each folder changed, by relative path."""
    files, folder_times, folders = {}, {}, [""]
    for relative in folders:
        try:
            folder_times[relative] = (folder / relative).stat().st_mtime_ns
            with os.scandir(folder / relative) as entries:
                for entry in entries:
                    if entry.name.startswith(".") or entry.name.lower().endswith(IN_TRANSIT + BY_PRODUCTS):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{relative}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False):
                        files[relative + entry.name] = stamp(entry.stat())
                    else:
                        warn_once(f"{entry.path!r} is left: links aren't followed, so copy the file")
        except (FileNotFoundError, NotADirectoryError):  # moved away meanwhile; the next survey will tell
            continue
    return files, folder_times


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
