"""Keeping the text of files that can't be read again, such as a compressed tar's members."""

from __future__ import annotations

import io
import os
import tempfile
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Self

import zstandard

from metaserver.errors import MetaserverError
from metaserver.structures.io.limits import MEBIBYTE

Read = Callable[[], bytes]  # gives a text again

_BYTES_IN_MEMORY = 64 * MEBIBYTE


@dataclass(frozen=True, slots=True)
class Compressed:
    data: bytes

    @classmethod
    def of(cls, content: bytes) -> Compressed:
        return cls(zstandard.compress(content, 1))

    def __call__(self) -> bytes:
        return zstandard.decompress(self.data)


class Spool:
    """The first texts stay in memory. The rest go to a nameless file that lasts as long as they do."""

    def __init__(self) -> None:
        self._kept_bytes = 0

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, content: bytes) -> Read:
        self._kept_bytes += len(content)
        if self._kept_bytes <= _BYTES_IN_MEMORY:
            return partial(bytes, content)
        return self.take(Compressed.of(content))

    def take(self, text: Compressed) -> Read:
        return _Spooled(self, *self._write(text))

    def _write(self, text: Compressed) -> tuple[int, int]:
        try:
            start, size = self.file.tell(), self.file.write(text.data)
            self.file.flush()
        except OSError as error:
            raise MetaserverError(
                f"can't keep models in {tempfile.gettempdir()}: {error.strerror}"
            ) from error
        return start, size


class NamedSpool(Spool):
    """All its texts go to a file in a folder, from which other processes can read them too."""

    def __init__(self, folder: Path) -> None:
        self._path = str(folder / uuid.uuid4().hex)

    @cached_property
    def file(self) -> IO[bytes]:
        return Path(self._path).open("xb")

    def keep(self, content: bytes) -> Read:
        return self.take(Compressed.of(content))

    def take(self, text: Compressed) -> Read:
        return _InFile(self._path, *self._write(text))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "file" in vars(self):
            self.file.close()


@dataclass(frozen=True, slots=True)
class _InFile:
    path: str
    start: int
    size: int

    def __call__(self) -> bytes:
        with io.FileIO(self.path) as file:
            return zstandard.decompress(os.pread(file.fileno(), self.size, self.start))


@dataclass(frozen=True)
class _Spooled:
    spool: Spool
    start: int
    size: int

    def __call__(self) -> bytes:
        return zstandard.decompress(os.pread(self.spool.file.fileno(), self.size, self.start))
