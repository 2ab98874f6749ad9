"""Finds the models in a mail: in its text, attached, or behind links."""

from __future__ import annotations

import hashlib
import html
import re
from collections.abc import Iterator
from email.message import EmailMessage
from urllib.parse import unquote

from metaserver.hookspecs import RawFile, is_score_file

ATOM_RECORD = re.compile(rb"^ATOM +\d", re.MULTILINE)
MODEL_NUMBER = re.compile(rb"^MODEL +(\d{1,4})\b", re.MULTILINE)
ARCHIVE_STARTS = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
LINK = re.compile(r"https?://[^\s<>\"']+")
MAX_LINKS = 100


def models_in(mail: EmailMessage, server: str) -> list[RawFile]:
    """Logos, signatures and accompanying text are left out."""
    files: dict[str, bytes] = {}
    for part, content in _parts(mail):
        name = (part.get_filename() or "").replace("\\", "/").rpartition("/")[2]
        if not name and part.get_content_type() == "text/html":
            if mail.get_body(("plain",)):
                continue
            content = _without_markup(content)
        if ATOM_RECORD.search(content) or _is_archive(content) or is_score_file(name):
            choices = (_casp_name(content, server), name, f"{server}-{_digest(content)}")
            files[next((each for each in choices if each and each not in files), choices[-1])] = content
    return [RawFile(name, content) for name, content in files.items()]


def links_in(mail: EmailMessage, wanted: re.Pattern[str]) -> dict[str, str]:
    """File name -> address."""
    links: dict[str, str] = {}
    for part, content in _parts(mail):
        if part.get_content_maintype() != "text" or part.get_filename() or ATOM_RECORD.search(content):
            continue  # a model's remarks may link to its templates
        for found in LINK.findall(content.decode(errors="replace")):
            url = found.replace("&amp;", "&").rstrip(".,;:)]")
            if wanted.search(url) and url not in links.values() and len(links) < MAX_LINKS:
                name = unquote(url.partition("?")[0].rpartition("/")[2])
                links[f"{_digest(url.encode())}-{name}" if name in links or "?" in url else name] = url
    return links


def _parts(mail: EmailMessage) -> Iterator[tuple[EmailMessage, bytes]]:
    for part in mail.walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            yield part, content


def _without_markup(page: bytes) -> bytes:
    text = re.sub(r"(?i)<(br|/p|/div|pre)\b[^<>]*>", "\n", page.decode(errors="replace"))
    return html.unescape(re.sub(r"<[^<>]*>", "", text)).replace("\xa0", " ").encode()


def _casp_name(content: bytes, server: str) -> str | None:
    """As in CASP, a TS model is known by its number, whatever its file is called."""
    numbers = MODEL_NUMBER.findall(content) if b"PFRMAT TS" in content and not _is_archive(content) else []
    if len(numbers) == 1:
        return f"{server}_TS{int(numbers[0])}"
    return server if numbers else None


def _is_archive(content: bytes) -> bool:
    return content.startswith(ARCHIVE_STARTS) or content[257:262] == b"ustar"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
