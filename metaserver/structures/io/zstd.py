"""Zstandard as a stream. The library's own reader takes a cut-off file for a whole one."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO, Any

import zstandard

_STEP = 1024  # packed bytes, which unpack to at most 32 MiB


def open_zstd(packed: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Reader(_chunks(packed)))


def _chunks(packed: IO[bytes]) -> Iterator[bytes]:
    decompressor = zstandard.ZstdDecompressor()
    while data := packed.read(_STEP):
        frame = decompressor.decompressobj()
        while data:
            yield frame.decompress(data)
            if frame.eof:
                data = frame.unused_data
                frame = decompressor.decompressobj()
            elif not (data := packed.read(_STEP)):
                raise EOFError("the compressed data ends early")


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = filter(None, chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._chunk.readinto(buffer):
            return size
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)
