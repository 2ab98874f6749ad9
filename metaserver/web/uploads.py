"""Reads uploaded files, and stops reading at the limit."""

from __future__ import annotations

import asyncio
import shutil
import uuid
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import BadHttpMessage

from metaserver.errors import InputError, TooLarge
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.spill import spilled
from metaserver.store.layout import UPLOADS
from metaserver.structures.files import RawFile
from metaserver.structures.io.limits import MEBIBYTE, Limits, in_words
from metaserver.web.access import is_signed_in
from metaserver.web.keys import SEASON
from metaserver.web.origins import server_config

CHUNK_BYTES = 256 * 1024
BYTES_IN_MEMORY = 16 * MEBIBYTE  # of one upload; the rest waits on disk
ANONYMOUS_EXPANSION = 8
ANONYMOUS_FILES = 200


async def uploaded_files(request: web.Request) -> list[RawFile]:
    """Every multipart field called `file`. They can be read until the request has been answered."""
    _require_within_limit(request, request.content_length or 0)
    try:
        files = await _file_fields(request) if request.content_type == "multipart/form-data" else []
    except (ValueError, BadHttpMessage, web.RequestPayloadError, ConnectionError) as error:
        raise InputError("the upload is cut short, or is not valid multipart/form-data") from error
    if not files:
        raise InputError("send each model as a multipart field called `file`")
    return files


def reading_limits(request: web.Request) -> Limits:
    """How far this sender's archives are unpacked."""
    limits = request.app[SEASON].config.limits
    if is_signed_in(request):
        return limits
    return replace(
        limits,
        file_bytes=min(limits.file_bytes, _largest_upload(request)),
        unpacked_bytes=min(limits.unpacked_bytes, ANONYMOUS_EXPANSION * _largest_upload(request)),
        members=min(limits.members, ANONYMOUS_FILES),
    )


async def _file_fields(request: web.Request) -> list[RawFile]:
    files: list[RawFile] = []
    most, folder, room = reading_limits(request).members, _folder_for(request), BYTES_IN_MEMORY
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader):
            raise ValueError("nested multipart")
        source = await spilled(_chunks(request, part), folder, room)
        room -= len(source) if isinstance(source, bytes) else 0
        if part.name == "file":
            files.append(RawFile(_printable(part.filename or "model"), source=source))
        if len(files) > most:
            raise TooLarge(f"the upload has more than {most:,} files")
    return files


async def _chunks(request: web.Request, part: BodyPartReader) -> AsyncIterator[bytes]:
    while not part.at_eof():
        chunk = await part.read_chunk(CHUNK_BYTES)
        _require_within_limit(request, request.content.total_bytes)
        yield chunk


def _folder_for(request: web.Request) -> Path:
    """In the data folder, since the system's temporary one may be in memory."""
    folder = request.app[SEASON].config.data / UPLOADS / uuid.uuid4().hex
    loop, handler = asyncio.get_running_loop(), asyncio.current_task()  # each request has its own task
    assert handler
    handler.add_done_callback(lambda _: loop.create_task(in_own_thread(shutil.rmtree, folder, True)))
    return folder


def _printable(file_name: str) -> str:
    """A name that is not UTF-8 arrives with lone surrogates, which can be neither stored nor shown."""
    return file_name.encode(errors="replace").decode()


def _largest_upload(request: web.Request) -> int:
    server = server_config(request)
    return int(MEBIBYTE * (server.max_upload_mb if is_signed_in(request) else server.anonymous_upload_mb))


def _require_within_limit(request: web.Request, size: int) -> None:
    if size > (limit := _largest_upload(request)):
        setting = "max_upload_mb" if is_signed_in(request) else "anonymous_upload_mb"
        raise TooLarge(f"the upload is larger than {in_words(limit)} (server.{setting})")
