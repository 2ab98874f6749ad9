"""Copies a data folder while it is in use, and puts such a copy back."""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from metaserver.backup.verification import JSON_FILES, verify
from metaserver.errors import InputError
from metaserver.runtime.clock import now
from metaserver.store.database import DamagedFile, NewerFile, explaining
from metaserver.store.layout import CATALOGUE, TARGETS, flush, target_path, target_paths
from metaserver.store.records import TARGET_ID

NAME = re.compile(r"metaserver-\d{8}T\d{6}\.\d{3}Z")
UNFINISHED = ".unfinished"
DAMAGED = "damaged"  # a backup's folder for what failed its check. It marks the backup as incomplete.
UNUSABLE = (DamagedFile, NewerFile)


@dataclass
class Copy:
    folder: Path
    problems: list[str] = field(default_factory=list)  # with the files that are left out
    from_older: dict[str, Path] = field(default_factory=dict)  # file name -> the backup that had it intact

    @property
    def targets(self) -> int:
        return len(target_paths(self.folder))


def back_up(data: Path, destination: Path, keep: int | None = None) -> Copy:
    """Make a dated folder in `destination`. It gets its name only when it is checked and on disk."""
    if not (data / CATALOGUE).is_file():
        raise InputError(f"{data} holds no metaserver data")
    destination.mkdir(parents=True, exist_ok=True)
    with _locked(destination):
        for left_over in destination.glob(f"*{UNFINISHED}"):
            if NAME.fullmatch(left_over.stem):
                shutil.rmtree(left_over)
        folder = destination / f"metaserver-{f'{now():%Y%m%dT%H%M%S.%f}'[:-3]}Z"
        draft = folder.with_name(folder.name + UNFINISHED)
        draft.mkdir(mode=0o700)
        try:
            problems = _copy_all(data, draft)
            draft.rename(folder)
            flush(destination)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        if keep and not problems:
            _prune(destination, keep, folder)
    return Copy(folder, problems)


def find_backups(path: Path) -> list[Path]:
    """The backup itself, or those in a destination, the newest first."""
    if (path / TARGETS).is_dir() and path.suffix != UNFINISHED:
        return [path]
    if found := sorted((each for each in path.iterdir() if NAME.fullmatch(each.name)), reverse=True):
        return found
    raise InputError(f"{path} is not a finished backup, and holds none")


def restore(backups: Sequence[Path], data: Path) -> Copy:
    """Fill a data folder that holds no season from the first backup. No daemon may be using it."""
    if (data / CATALOGUE).exists() or target_paths(data):
        raise InputError(f"{data} holds a season already; move it away, or restore into another folder")
    restored, newest = Copy(data), backups[0]
    (data / TARGETS).mkdir(exist_ok=True)
    for name in dict.fromkeys([*_files_of(newest), *_files_of(newest / DAMAGED), Path(CATALOGUE)]):
        try:
            if (source := _copy_newest_intact(backups, name, data / name)) != newest:
                restored.from_older[name.name] = source
        except UNUSABLE as error:
            restored.problems.append(str(error))
    flush(data / TARGETS)
    flush(data)
    return restored


def restore_target(backups: Sequence[Path], data: Path, target_id: str) -> tuple[Path, Path | None]:
    """Returns the backup that had it intact, and where its present file has been moved to, if it had one."""
    name, file = target_path(Path(), target_id), target_path(data, target_id)
    if not TARGET_ID.fullmatch(target_id) or not any((backup / name).exists() for backup in backups):
        raise InputError(f"{backups[0]} has no intact target {target_id!r}")
    draft = file.with_suffix(UNFINISHED)
    source = _copy_newest_intact(backups, name, draft)
    aside = data / "replaced" / f"{now():%Y%m%dT%H%M%S.%f}"
    for part in (file.with_name(file.name + ending) for ending in ("", "-wal", "-shm")):
        if part.exists():
            aside.mkdir(parents=True, exist_ok=True)
            part.rename(aside / part.name)
    draft.rename(file)
    flush(file.parent)
    return source, aside if aside.exists() else None


@contextmanager
def _locked(destination: Path) -> Iterator[None]:
    """Backups take turns, so an unfinished folder that one finds is no other's work in progress."""
    descriptor = os.open(destination, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _copy_all(data: Path, draft: Path) -> list[str]:
    """A damaged file doesn't stop the copying, and is kept in a folder of its own.

    The catalogue goes first: models are stored before their job is marked as done, so every job that the
    copy calls done has its models in the copy too.
    """
    problems = []

    def copy_or_set_aside(name: Path) -> None:
        try:
            _copy_checked(data / name, draft / name)
        except UNUSABLE as error:
            problems.append(str(error))
            (draft / DAMAGED / TARGETS).mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                (draft / name).rename(draft / DAMAGED / name)

    (draft / TARGETS).mkdir()
    copy_or_set_aside(Path(CATALOGUE))
    for name in _files_of(data):
        copy_or_set_aside(name)
    flush(draft / TARGETS)
    flush(draft)
    return problems


def _files_of(folder: Path) -> list[Path]:
    """Besides the catalogue. The token and the sign-ins are left out, since backups are kept elsewhere."""
    files = {*target_paths(folder), *(folder / name for name in JSON_FILES if (folder / name).exists())}
    catalogue = folder / CATALOGUE
    with suppress(DamagedFile), explaining(catalogue), closing(_open_existing(catalogue)) as db:
        listed = [
            name.decode(errors="replace") for (name,) in db.execute("SELECT CAST(id AS BLOB) FROM targets")
        ]
        files |= {target_path(folder, name) for name in listed if TARGET_ID.fullmatch(name)}
    return sorted(file.relative_to(folder) for file in files)


def _copy_newest_intact(backups: Sequence[Path], name: Path, copy: Path) -> Path:
    failures = []
    for backup in backups:
        try:
            _copy_checked(backup / name, copy)
        except BaseException as error:
            copy.unlink(missing_ok=True)
            if not isinstance(error, UNUSABLE):
                raise
            failures.append(error)
        else:
            return backup
    raise failures[0]


def _copy_checked(source: Path, copy: Path) -> None:
    """A database's copy is one moment's state in a single file, and making it holds up no writer."""
    copy.unlink(missing_ok=True)
    if not source.exists():
        raise DamagedFile.missing(source)
    with explaining(source):
        if source.name in JSON_FILES:
            shutil.copyfile(source, copy)
        else:
            with closing(_open_existing(source)) as ours, closing(sqlite3.connect(copy)) as new:
                new.execute("PRAGMA synchronous = OFF")  # it is flushed once, below
                ours.backup(new)
                new.execute("PRAGMA journal_mode = DELETE")
        verify(copy, source)
    flush(copy)


def _open_existing(file: Path) -> sqlite3.Connection:
    if not file.exists():
        raise DamagedFile.missing(file)
    return sqlite3.connect(file, timeout=30)


def _prune(destination: Path, keep: int, just_made: Path) -> None:
    """Only complete backups count. The one just made stays even if the clock has been set back."""
    others = [each for each in find_backups(destination) if each != just_made]
    wanted = keep - 1
    for backup in others:
        if wanted:
            wanted -= not (backup / DAMAGED).exists()
        else:  # renamed first, so that one which is half deleted never passes for a backup
            shutil.rmtree(backup.rename(backup.with_name(backup.name + UNFINISHED)))
