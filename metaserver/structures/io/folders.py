"""The files under the paths that a user gives."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from metaserver.errors import InputError
from metaserver.structures.files import RawFile
from metaserver.structures.predictors.naming import tidy_path


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def list_files(paths: Sequence[Path]) -> tuple[Path, list[RawFile]]:
    """The folder that holds all the paths, and each file once, with its path from there."""
    if not paths:
        raise InputError("no files or folders were given")
    for path in paths:
        if not os.access(path, os.F_OK):
            raise InputError(f"{path}: no such file or folder")
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    files = (file for path in paths for file in (walk(str(path)) if path.is_dir() else [str(path)]))
    return Path(root), [
        RawFile.on_disk(tidy_path(file[len(root) :]), Path(file)) for file in dict.fromkeys(files)
    ]


def walk(folder: str, entered: set[str] | None = None) -> Iterator[str]:
    """Every file below a folder, in a fixed order. Linked folders are entered once; hidden ones are not."""
    entered = set() if entered is None else entered
    entered.add(os.path.realpath(folder))
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError:
        yield folder  # failing to open it again gives it a receipt
        return
    for entry in entries:
        is_broken_link = entry.is_symlink() and not os.access(entry, os.F_OK)
        if is_broken_link or entry.is_file():  # not a pipe, which would never end
            yield entry.path
        elif entry.is_dir() and not entry.name.startswith(".") and os.path.realpath(entry) not in entered:
            yield from walk(entry.path, entered)
