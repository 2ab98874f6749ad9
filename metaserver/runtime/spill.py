"""Takes in a stream of any size in little memory."""

from __future__ import annotations

import uuid
from collections.abc import AsyncIterable
from pathlib import Path

from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread

WRITE_BYTES = 4 << 20


async def spilled(chunks: AsyncIterable[bytes], folder: Path, in_memory: int) -> bytes | Path:
    """The bytes, or if they exceed `in_memory`, a new file in a folder that the caller later removes."""
    buffer, file, size = bytearray(), folder / uuid.uuid4().hex, 0
    async for chunk in chunks:
        buffer += chunk
        size += len(chunk)
        if size > in_memory and len(buffer) >= WRITE_BYTES:
            await in_own_thread(_append, file, buffer)
            buffer = bytearray()
    if size <= in_memory:
        return bytes(buffer)
    await in_own_thread(_append, file, buffer)
    return file


def _append(file: Path, content: bytearray) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab") as stream:
            stream.write(content)
    except OSError as error:
        raise StoreError(f"the disk is full or failing ({error.strerror}), so nothing was stored") from error
