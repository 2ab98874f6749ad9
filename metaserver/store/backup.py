"""Copies a data folder while it is in use, and puts such a copy back."""

from __future__ import annotations

import os
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from metaserver.errors import InputError, StoreError
from metaserver.store.database import DamagedFile, explaining
from metaserver.store.layout import CATALOGUE, PROFILE, TARGETS, TRACK_RECORDS, target_path, target_paths
from metaserver.store.records import now

# Not the token, since a backup travels; nor the inbox and the partners' folders, which are working space.
LEARNT_FILES = (PROFILE, TRACK_RECORDS)
NAME = re.compile(r"metaserver-\d{8}T\d{6}\.\d{3}Z")
UNFINISHED = ".unfinished"


@dataclass(frozen=True)
class Backup:
    folder: Path
    targets: int
    problems: list[str]  # with the targets that are left out


def back_up(data: Path, destination: Path) -> Backup:
    """Make a dated folder in `destination`. It gets its name only when it is complete and on disk.

    The catalogue goes first: models are stored before their job is marked as done, so every job that the
    copy calls done has its models in the copy too.
    """
    if not (data / CATALOGUE).is_file():
        raise InputError(f"{data} holds no metaserver data")
    folder = destination / f"metaserver-{f'{now():%Y%m%dT%H%M%S.%f}'[:-3]}Z"
    draft = folder.with_name(folder.name + UNFINISHED)
    draft.mkdir(mode=0o700, parents=True)
    try:
        _copy_database(data / CATALOGUE, draft / CATALOGUE)
        problems = _copy_targets(data, draft)
        _copy_learnt(data, draft)
        draft.rename(folder)
        _flush(destination)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return Backup(folder, len(target_paths(folder)), problems)


def backups_in(destination: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder for folder in destination.iterdir() if NAME.fullmatch(folder.name))


def find_backup(path: Path) -> Path:
    """The backup itself, or the newest one in a destination."""
    if (path / CATALOGUE).is_file() and path.suffix != UNFINISHED:
        return path
    if found := backups_in(path):
        return found[-1]
    raise InputError(f"{path} is not a finished backup, and holds none")


def restore(backup: Path, data: Path) -> Backup:
    """Fill a data folder that holds no season. No daemon may be using it."""
    if (data / CATALOGUE).exists() or target_paths(data):
        raise InputError(f"{data} holds a season already; move it away, or restore into another folder")
    problems = _copy_targets(backup, data)
    _copy_learnt(backup, data)
    _copy_database(backup / CATALOGUE, data / CATALOGUE)
    _flush(data)
    return Backup(data, len(target_paths(data)), problems)


def restore_target(backup: Path, data: Path, target_id: str) -> Path | None:
    """Put one target back. Returns the folder that its present file has been moved to, if it had one."""
    source, file = target_path(backup, target_id), target_path(data, target_id)
    if source not in target_paths(backup):
        raise InputError(f"{backup} has no target {target_id!r}")
    draft = file.with_suffix(UNFINISHED)
    _copy_database(source, draft)
    aside = data / "replaced" / f"{now():%Y%m%dT%H%M%S.%f}"
    for part in (file.with_name(file.name + ending) for ending in ("", "-wal", "-shm")):
        if part.exists():
            aside.mkdir(parents=True, exist_ok=True)
            part.rename(aside / part.name)
    draft.rename(file)
    _flush(file.parent)
    return aside if aside.exists() else None


def _copy_targets(source: Path, copy: Path) -> list[str]:
    """A damaged target must not cost the others their copy."""
    with explaining(source / CATALOGUE), closing(_open_existing(source / CATALOGUE)) as catalogue:
        listed = {target_path(source, name) for (name,) in catalogue.execute("SELECT id FROM targets")}
    (copy / TARGETS).mkdir(exist_ok=True)
    problems = []
    for file in sorted(listed.union(target_paths(source))):
        try:
            _copy_database(file, target_path(copy, file.stem))
        except DamagedFile as error:
            problems.append(str(error))
    _flush(copy / TARGETS)
    return problems


def _copy_database(source: Path, copy: Path) -> None:
    """One moment's state, which holds up no writer. The copy is a single file, and is checked."""
    try:
        with (
            explaining(source),
            closing(_open_existing(source)) as ours,
            closing(sqlite3.connect(copy)) as new,
        ):
            ours.backup(new)
            new.execute("PRAGMA journal_mode = DELETE")
            (verdict,) = new.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok" or not new.execute("PRAGMA user_version").fetchone()[0]:
                raise DamagedFile.at(source, "it fails its integrity check")
    except StoreError:
        copy.unlink(missing_ok=True)
        raise


def _open_existing(file: Path) -> sqlite3.Connection:
    if not file.exists():
        raise DamagedFile.missing(file)
    return sqlite3.connect(file, timeout=30)


def _copy_learnt(source: Path, copy: Path) -> None:
    for name in LEARNT_FILES:
        if (source / name).exists():
            _flush(shutil.copyfile(source / name, copy / name))
    _flush(copy)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
