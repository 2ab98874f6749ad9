"""Telling PDB from mmCIF by content, and cutting a file into one text per model."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from metaserver.errors import InputError, TooLarge
from metaserver.structures.io.atom_table import AtomTable
from metaserver.structures.io.limits import Limits
from metaserver.structures.io.mmcif_text import MmcifText
from metaserver.structures.io.pdb_text import PdbText
from metaserver.wording import printable

StructureText = PdbText | MmcifText

_HTML = re.compile(rb"(?i)<(!doctype html|html|head|body|h1|title)\b")
_COORDINATE_TAG = re.compile(rb"_(?i:atom_site\.cartn_x)")
_COLOUR_CODE = re.compile(rb"\x1b\[[\d;?]*[A-Za-z]")
_LONGEST_SHARED_HEADER = 2048


class NoAtoms(InputError):
    """The file is something other than a structure."""


@contextmanager
def parsing() -> Iterator[None]:
    """Turns gemmi's complaints into a reason for a receipt."""
    try:
        yield
    except (RuntimeError, ValueError, IndexError) as error:
        raise InputError(f"can't be parsed ({printable(' '.join(str(error).split())[:200])})") from error


def open_text(text: bytes) -> StructureText:
    if b"\0" in text[:1024]:
        raise NoAtoms("not plain text: a binary file, or text saved as UTF-16")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\x1b" in text:  # saved from a terminal
        text = _COLOUR_CODE.sub(b"", text)
    if not text.isascii():  # joined files keep their byte-order marks, and mail has no-break spaces
        text = text.replace(codecs.BOM_UTF8, b"").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    return MmcifText(text) if _is_mmcif(text) else PdbText(text)


def same_atoms(first: bytes, second: bytes) -> bool:
    """Whether two models' texts differ only in what surrounds their coordinates."""
    with parsing():
        structures = [open_text(text).structure(all_atoms=True) for text in (first, second)]
    one, other = map(AtomTable, structures)
    return np.array_equal(one.atoms.pos, other.atoms.pos)


def _is_mmcif(text: bytes) -> bool:
    last = text.rfind(b"_")  # a PDB file's underscores are all in its header
    return last >= 0 and bool(_COORDINATE_TAG.search(text, 0, last + 2))


def split_models(content: bytes, limits: Limits) -> tuple[StructureText, list[tuple[int | None, bytes]]]:
    """The opened file, and each model's MODEL number and self-contained text."""
    with parsing():
        text = open_text(content)
        blocks = _pdb_blocks(text, content) if isinstance(text, PdbText) else _mmcif_blocks(text, content)
        models = list(islice(blocks, limits.members + 1))
    if not models:
        raise NoAtoms(_what_it_is_instead(content))
    if len(models) > limits.members:
        raise TooLarge(f"holds more than the limit of {limits.members:,} models")
    return text, models


def _mmcif_blocks(text: MmcifText, content: bytes) -> Iterator[tuple[int | None, bytes]]:
    return iter([(None, content)]) if text.model_count == 1 else text.blocks()


def _pdb_blocks(text: PdbText, content: bytes) -> Iterator[tuple[int | None, bytes]]:
    blocks = text.blocks()
    first_two = list(islice(blocks, 2))
    if len(first_two) < 2:
        yield from ((number, content) for number, _ in first_two)
        return
    shared = re.split(rb"(?m)^MODEL", text.header)[0]
    shared = shared[: shared.rfind(b"\n", 0, _LONGEST_SHARED_HEADER) + 1]
    for part in (first_two, blocks):
        for number, span in part:
            block = text.text[span]
            has_header = span.start == 0 or b"PFRMAT" in block
            yield number, block if has_header else shared + block


def _what_it_is_instead(content: bytes) -> str:
    if not content.removeprefix(codecs.BOM_UTF8).strip():
        return "an empty file"
    if _HTML.search(content[:4096]):
        return "an HTML page, not a structure"
    if content.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the file itself"
    if (kind := re.search(rb"PFRMAT +(\w{2})", content[:4096])) and kind[1] != b"TS":
        return f"a CASP {kind[1].decode()} file, which has no coordinates"
    return "no atoms found"
