"""Keeping the text of files that can't be read again, such as an archive's members."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO

import zstandard

from metaserver.errors import MetaserverError
from metaserver.structures.io.limits import MEBIBYTE

_BYTES_IN_MEMORY = 64 * MEBIBYTE


class Spool:
    """The first texts stay in memory. The rest go to a nameless file that lasts as long as they do."""

    def __init__(self) -> None:
        self._kept_bytes = 0

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, content: bytes) -> Callable[[], bytes]:
        """A function that gives the content back."""
        self._kept_bytes += len(content)
        if self._kept_bytes <= _BYTES_IN_MEMORY:
            return partial(bytes, content)
        try:
            start, size = self.file.tell(), self.file.write(zstandard.compress(content, 1))
            self.file.flush()
        except OSError as error:
            raise MetaserverError(
                f"can't keep models in {tempfile.gettempdir()}: {error.strerror}"
            ) from error
        return _Spooled(self, start, size)


@dataclass(frozen=True)
class _Spooled:
    spool: Spool
    start: int
    size: int

    def __call__(self) -> bytes:
        return zstandard.decompress(os.pread(self.spool.file.fileno(), self.size, self.start))
