"""A file as it arrives, and the receipt that says what became of it."""

from __future__ import annotations

import io
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

Status = Literal["accepted", "duplicate", "set aside", "refused"]


@dataclass(frozen=True, init=False)
class RawFile:
    """A model, an archive or a predictor's score file: bytes in memory, or a file on disk."""

    path: str  # its name, which may tell its server and its rank
    source: bytes | Path = field(repr=False)
    self_score: float | None  # the score of a single model, where its sender states one

    def __init__(
        self,
        path: str,
        content: bytes | None = None,
        self_score: float | None = None,
        *,
        source: bytes | Path = b"",  # lets `dataclasses.replace` change a file without reading it
    ) -> None:
        vars(self).update(path=path, source=source if content is None else content, self_score=self_score)

    @classmethod
    def on_disk(cls, path: str, file: Path, self_score: float | None = None) -> RawFile:
        """A file that is read as a stream. It must stay as it is until it has been stored."""
        return cls(path, None, self_score, source=file)

    @property
    def content(self) -> bytes:
        """All its bytes."""
        return self.source.read_bytes() if isinstance(self.source, Path) else self.source

    @property
    def size(self) -> int:
        """Zero for a pipe, which can be read only once, and for a file that will fail to open."""
        if not isinstance(self.source, Path):
            return len(self.source)
        try:
            status = self.source.stat()
        except OSError:
            return 0
        return status.st_size if stat.S_ISREG(status.st_mode) else 0

    def open(self) -> IO[bytes]:
        return self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.source)


@dataclass(frozen=True)
class Receipt:
    """What became of one file, or of one MODEL block in it."""

    path: str
    server: str
    status: Status
    detail: str  # the reason, or for an accepted model its coverage and what was left out
    duplicate_of: str | None = None  # the path of the model that stands for it
