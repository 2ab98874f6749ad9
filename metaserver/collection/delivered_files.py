"""Prepares a partner's files for the store: without secrets, and watched for changes while they are read."""

from __future__ import annotations

import errno
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, cast

from metaserver.contract.secrets import scrubbed_data
from metaserver.structures.files import RawFile

CHUNK_BYTES = 4 << 20
LONGEST_SECRET = 16_384

Stamp = tuple[int, int]  # a file's size, and when it was changed


def ready_to_store(files: Sequence[RawFile]) -> list[RawFile]:
    return [_watched(_without_secrets(file)) for file in files]


@dataclass(frozen=True)
class _WatchedFile(RawFile):
    """A file on disk is read twice, to parse it and to store it. Both times it must be the same."""

    stamp: Stamp

    @property
    def content(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def open(self) -> IO[bytes]:
        return _WatchedStream(cast(Path, self.source), self.stamp)


class _WatchedStream(io.BufferedReader):
    def __init__(self, file: Path, stamp: Stamp) -> None:
        super().__init__(io.FileIO(file))
        self._file, self._stamp = file, stamp

    def __exit__(self, *_: object) -> None:
        self.close()
        if _stamp(self._file) != self._stamp:
            raise OSError(errno.EAGAIN, "it changed while it was read")


def _watched(file: RawFile) -> RawFile:
    if not isinstance(file.source, Path):
        return file
    return _WatchedFile(file.path, file.source, file.self_score, _stamp(file.source))


def _stamp(file: Path) -> Stamp:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _without_secrets(file: RawFile) -> RawFile:
    """An error page may quote the request, token and all."""
    file = replace(file, path=scrubbed_data(file.path))
    return replace(file, source=scrubbed_data(file.content)) if _holds_a_secret(file) else file


def _holds_a_secret(file: RawFile) -> bool:
    with file.open() as stream:
        window = b""
        while chunk := stream.read(CHUNK_BYTES):
            window = window[-LONGEST_SECRET:] + chunk
            if scrubbed_data(window) != window:
                return True
    return False
