"""The plain files in archives and compressed files. Nothing is extracted, and no link is followed."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import zstandard

from metaserver.errors import InputError, TooLarge
from metaserver.structures.files import RawFile, Receipt, Status
from metaserver.structures.io.limits import MEBIBYTE, Limits, in_words
from metaserver.structures.io.spool import Read
from metaserver.structures.io.zstd import open_zstd
from metaserver.structures.predictors.naming import tidy_path
from metaserver.wording import printable

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\x28\xb5\x2f\xfd": open_zstd,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
# The standard library unpacks a zip's other methods without a bound on memory.
_BOUNDED_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError),
    *(OSError, EOFError, ValueError, OverflowError, NotImplementedError, RecursionError),
)
_FAILED_CHECKSUM = ("CRC check failed", "Corrupt input data", "Invalid data stream", "zstd decompress error")
_MAIL_HEADER = re.compile(rb"From |[A-Za-z-]+: ")
_ENCODED_MAIL = re.compile(
    rb"(?im)^content-(type: *multipart/|transfer-encoding: *(base64|quoted-printable))"
)
_ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")
_ZIP_MEMBER_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extra field
_TAR_BLOCK = 512
_LONGEST_TAR_HEADER = MEBIBYTE
_LINK = "a link or special file, which is never followed"

Open = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Member:
    """One plain file, decompressed. Its path continues that of the archive that holds it."""

    path: str
    content: bytes  # empty for a file that is read on demand
    is_archived: bool = False
    reread: Read | None = None  # where the source can give it again


class CorruptArchive(Receipt):
    """An archive that fails its checksum. Any of the members that it has yielded may be wrong."""


def _skipped(path: str, status: Status, reason: str) -> Receipt:
    return Receipt(path, "", status, reason)


def unpack(
    file: RawFile,
    limits: Limits,
    why_unread: Callable[[str], str | None] = lambda _: None,
    is_read_on_demand: Callable[[str], bool] = lambda _: False,
) -> Iterator[Member | Receipt]:
    """The plain files in one file, within the limits. `why_unread` spares it those that can't matter.

    A damaged or oversized member is skipped. TooLarge means that the file as a whole is past a limit.
    """
    size = file.size
    unpacker = _Unpacker(limits, limits.unpacked_allowance(size), why_unread, is_read_on_demand)
    reread = partial(_read_again, file.path, file.open, _all) if size else None
    return unpacker.unpack(file.path, file.open, 0, reread)


@dataclass
class _Unpacker:
    _limits: Limits
    _allowance: int
    _why_unread: Callable[[str], str | None]
    _is_read_on_demand: Callable[[str], bool]
    _unpacked_bytes: int = 0
    _members: int = 0

    def unpack(
        self, path: str, open_stream: Open, depth: int, reread: Read | None = None
    ) -> Iterator[Member | Receipt]:
        if reason := self._why_unread(path):
            yield _skipped(path, "set aside", reason)
            return
        try:
            with open_stream() as stream:
                reopen = open_stream if reread and depth == 0 else None
                yield from self._contents(path, stream, depth, reread, reopen)
        except _DAMAGE as error:
            kind = CorruptArchive if str(error).startswith(_FAILED_CHECKSUM) else Receipt
            yield kind(path, "", "refused", _in_words(error))

    def count(self, size: int) -> None:
        self._unpacked_bytes += size
        if self._unpacked_bytes > self._allowance:
            raise TooLarge(f"unpacks to more than {in_words(self._allowance)}, the limit for its size")

    def _contents(
        self,
        path: str,
        stream: IO[bytes],
        depth: int,
        reread: Read | None,
        reopen: Open | None,
        layers: int = 0,
    ) -> Iterator[Member | Receipt]:
        """`reread` gives these very bytes again, and `reopen` a stream that can seek in them."""
        head = stream.read(_TAR_BLOCK)
        is_zip = head.startswith(_ZIP_MAGIC) and not path.endswith(".npz")
        if decompress := _decompressor(head):
            self._check_nesting(layers)
            inner = _stream(b"", decompress(_stream(head, stream)), self.count)
            reread = reread and partial(_read_again, path, partial(_decompressed, reread), _all)
            yield from self._contents(path, inner, depth, reread, None, layers + 1)
        elif reread and not layers and self._is_read_on_demand(path):
            yield Member(path, b"", depth > 0, reread)
        elif head[257:262] == b"ustar" or (path.lower().endswith(".tar") and b"\0" in head):
            yield from self._tar_members(path, _stream(head, stream), depth, reopen)
        elif is_zip and reopen:
            yield from self._zip_members(path, stream, depth, reopen)
        elif (content := self._whole(head, stream, is_file=reopen is not None)) is None:
            yield _skipped(path, "refused", f"larger than the limit of {in_words(self._limits.file_bytes)}")
        elif is_zip:
            yield from self._zip_members(path, io.BytesIO(content), depth, None)
        elif _MAIL_HEADER.match(head) and _ENCODED_MAIL.search(content):
            yield from self._mail_parts(path, content, depth)
        else:
            yield Member(path, content, depth > 0, reread)

    def _whole(self, head: bytes, stream: IO[bytes], is_file: bool) -> bytes | None:
        if is_file and len(head) <= (size := stream.seek(0, os.SEEK_END)):
            stream.seek(0)  # in one piece, which spares a copy
            return stream.read(size) if size <= self._limits.file_bytes else None
        chunks, size = [head], len(head)
        while size <= self._limits.file_bytes and (chunk := stream.read(MEBIBYTE // 4)):
            chunks.append(chunk)
            size += len(chunk)
        return b"".join(chunks) if size <= self._limits.file_bytes else None

    def _check_nesting(self, depth: int) -> None:
        if depth >= self._limits.nesting:
            raise TooLarge(f"archives are nested deeper than the limit of {self._limits.nesting}")

    def _member_path(self, archive: str, name: str) -> str:
        self._members += 1
        if self._members > self._limits.members:
            raise TooLarge(f"holds more than the limit of {self._limits.members:,} files")
        return f"{archive}/{tidy_path(name)}"

    def _tar_members(
        self, archive: str, stream: IO[bytes], depth: int, reopen: Open | None
    ) -> Iterator[Member | Receipt]:
        self._check_nesting(depth)
        position = end_of_member = 0

        def check_header(size: int) -> None:
            """tarfile would hold a header of any length in memory."""
            nonlocal position
            position += size
            if position > end_of_member + _LONGEST_TAR_HEADER:
                raise TooLarge(f"has a tar header of more than {in_words(_LONGEST_TAR_HEADER)}")

        with tarfile.open(fileobj=_stream(b"", stream, check_header), mode="r|", bufsize=1 << 16) as members:
            for member in members:
                end_of_member = member.offset_data + member.size
                path = self._member_path(archive, member.name)
                if member.isreg() and not member.issparse():
                    extract = partial(_span, member.offset_data, member.size)
                    reread = self._rereader(path, member.size, reopen, extract)
                    yield from self.unpack(path, partial(members.extractfile, member), depth + 1, reread)  # type: ignore[arg-type]
                elif not member.isdir():
                    yield _skipped(path, "set aside", _LINK)
        while stream.read(MEBIBYTE):  # a compressed stream's checksum comes last
            pass

    def _zip_members(
        self, archive: str, stream: IO[bytes], depth: int, reopen: Open | None
    ) -> Iterator[Member | Receipt]:
        self._check_nesting(depth)
        with zipfile.ZipFile(stream) as members:
            # A member never yields more than its declared size, so a bomb is refused unopened.
            self.count(sum(member.file_size for member in members.infolist()))
            for member in members.infolist():
                path = self._member_path(archive, member.filename)
                if stat.S_ISLNK(member.external_attr >> 16):
                    yield _skipped(path, "set aside", _LINK)
                elif member.flag_bits & 1:
                    yield _skipped(path, "refused", "encrypted")
                elif member.compress_type not in _BOUNDED_ZIP_METHODS:
                    yield _skipped(path, "refused", "zipped with a method other than deflate")
                elif not member.filename.endswith("/"):
                    reread = self._rereader(path, member.file_size, reopen, partial(_zip_member, member))
                    yield from self.unpack(path, partial(members.open, member), depth + 1, reread)

    def _rereader(
        self, path: str, size: int, reopen: Open | None, extract: Callable[[IO[bytes]], bytes]
    ) -> Read | None:
        is_allowed = size <= self._limits.file_bytes
        return partial(_read_again, path, reopen, extract) if reopen and is_allowed else None

    def _mail_parts(self, archive: str, content: bytes, depth: int) -> Iterator[Member | Receipt]:
        import email

        self._check_nesting(depth)
        for part in email.message_from_bytes(content).walk():
            body = part.get_payload(decode=True)
            if isinstance(body, bytes) and part.get_content_type() != "text/html":
                name = part.get_filename() or f"{Path(archive).stem}.txt"
                yield from self.unpack(self._member_path(archive, name), partial(io.BytesIO, body), depth + 1)


def _decompressor(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)


def _in_words(damage: Exception) -> str:
    return getattr(damage, "strerror", None) or f"damaged or cut off ({printable(str(damage))})"


def _read_again(path: str, reopen: Open, extract: Callable[[IO[bytes]], bytes]) -> bytes:
    try:
        with reopen() as stream:
            return extract(stream)
    except (*_DAMAGE, struct.error) as error:
        raise InputError(f"{path}: {_in_words(error)}") from error


def _all(stream: IO[bytes]) -> bytes:
    return stream.read()


def _decompressed(read: Read) -> IO[bytes]:
    if not (decompress := _decompressor(packed := read())):
        raise ValueError("it has changed since it was read")
    return decompress(io.BytesIO(packed))


def _span(start: int, size: int, archive: IO[bytes]) -> bytes:
    archive.seek(start)
    return archive.read(size)


def _zip_member(member: zipfile.ZipInfo, archive: IO[bytes]) -> bytes:
    """Without `ZipFile`, which would read the index of all members again for each."""
    archive.seek(member.header_offset)
    archive.seek(sum(_ZIP_MEMBER_HEADER.unpack(archive.read(_ZIP_MEMBER_HEADER.size))), os.SEEK_CUR)
    return zipfile.ZipExtFile(archive, "r", member).read()


class _Resumed(io.RawIOBase):
    """A stream with its first bytes put back, which reports how much is read from it."""

    def __init__(self, head: bytes, rest: IO[bytes], count: Callable[[int], None] | None) -> None:
        self._head, self._rest, self._count = io.BytesIO(head), rest, count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        window = memoryview(buffer)[:MEBIBYTE]
        size = self._head.readinto(window) or self._rest.readinto(window)  # type: ignore[attr-defined]
        if self._count:
            self._count(size)
        return size


def _stream(head: bytes, rest: IO[bytes], count: Callable[[int], None] | None = None) -> IO[bytes]:
    return io.BufferedReader(_Resumed(head, rest, count))
