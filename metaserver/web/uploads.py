"""Reads uploaded files."""

from __future__ import annotations

from aiohttp import BodyPartReader, web

from metaserver.errors import InputError
from metaserver.structures.model import RawFile


async def uploaded_files(request: web.Request) -> list[RawFile]:
    """Every multipart field called `file`."""
    files = []
    if request.content_type == "multipart/form-data":
        async for part in await request.multipart():
            if isinstance(part, BodyPartReader) and part.name == "file":
                files.append(RawFile(part.filename or "model", bytes(await part.read())))
    if not files:
        raise InputError("send each model as a multipart field called `file`")
    return files
