"""PDB and CASP TS text: cut into models, and tidied so that gemmi reads each one rightly.

gemmi stops at the first END, takes prose for records, reads `********` as zero and merges residues
whose numbers repeat. So it is handed only checked atom lines, with a TER wherever a chain may end.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

import gemmi
import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.residues import FOUR_LETTER_NAMES

Rows = NDArray[np.uint8]

_WIDTH = 80
_ATOM_NAME, _RESIDUE_NAME, _NUMBER, _SEGMENT = 12, 17, 22, 72  # where these four-byte fields start
_DECIMAL_POINTS = np.array([34, 42, 50])
_COORDINATES_END, _B_FACTOR_END, _ELEMENT_END = 54, 66, 78
_SPACE, _NEWLINE, _POINT = b" \n."
_TER_ROW = np.frombuffer(b"TER".ljust(_WIDTH), np.uint8)
# Row n has ones in its first n columns: it blanks what follows a line's end.
_WITHIN_LINE = np.tri(_WIDTH + 1, _WIDTH, -1, dtype=np.uint8)

_BOUNDARY = re.compile(rb"MODEL(?:\s*(\d{1,9})\b|\s*$)|(END(?:MDL)?)\s*\d*\s*$")
_QUOTING = re.compile(rb"(?m)^[> \t]{1,40}(?=ATOM |HETATM|TER|END|MODEL|PFRMAT|TARGET)")
_NUMBER_TEXT = rb"[-+]?\d{1,8}\.\d{1,3}(?:\d{1,9}(?![\d.]))?"
_LOOSE_ATOM = re.compile(
    rb"(ATOM|HETATM)\s*[\w*]+\s+(\S{1,4})\s+(\w{1,4})\s+(?:(\w{1,2}?)\s*)??(-?\d{1,4})([A-Za-z]?)"
    rb"(?=[\s-])\s*(%b)\s*(%b)\s*(%b)(?:\s+(\d\.\d\d?)0*\s*(%b))?" % ((_NUMBER_TEXT,) * 4)
)


def _code(text: bytes) -> int:
    """Four characters as one number, which sorts as they do."""
    return int.from_bytes(text)


_ATOM, _HETATM = _code(b"ATOM"), _code(b"HETA")
_TRACE_NAMES = [b" CA ", b"CA  ", b"  CA", b" CB ", b"CB  ", b"  CB", b" C1'", b" P  "]
_TRACE_CODES = np.array([_code(name) for name in _TRACE_NAMES], np.uint32)[:, None]


class PdbText:
    """A file's lines, indexed once, so that any column of them all is one array look-up."""

    def __init__(self, text: bytes) -> None:
        self._index(text)
        if not self._is_atom.any():
            self._index(_QUOTING.sub(b"", text))

    def _index(self, text: bytes) -> None:
        self.text = text
        padded = text + b"\n".ljust(_WIDTH + 1)
        self._bytes = np.frombuffer(padded, np.uint8)
        self._words = np.ndarray((len(padded) - 3,), ">u4", padded, strides=(1,))
        self._windows = np.ndarray((len(text) + 1, _WIDTH), np.uint8, padded, strides=(1, 1))
        is_newline = self._bytes == _NEWLINE
        if np.count_nonzero(is_newline) > 100_000 + len(text) // 16:
            raise InputError("not a structure: its lines are too short")
        self._ends = is_newline.nonzero()[0]
        self._starts = np.concatenate(([0], self._ends[:-1] + 1))
        self._records = self._words[self._starts].astype(np.uint32)
        self._is_atom = (self._records == _ATOM) | (self._records == _HETATM)

    def _line(self, index: int) -> bytes:
        return self.text[self._starts[index] : self._ends[index]]

    @cached_property
    def header(self) -> bytes:
        """All that precedes the first atom."""
        return self.text[: self._starts[self._is_atom.argmax()]]

    def blocks(self) -> Iterator[tuple[int | None, slice]]:
        """Each model's MODEL number, if any, and its span of the text with the remarks that precede it."""
        is_boundary = (self._records == _code(b"MODE")) | (self._records >> 8 == _code(b"END"))
        number, start, first_line = None, 0, 0
        for line in is_boundary.nonzero()[0].tolist():
            if not (boundary := _BOUNDARY.match(self._line(line))):
                continue
            if self._is_atom[first_line:line].any() and not self._only_ends_a_chain(first_line, line):
                stop = self._ends[line] + 1 if boundary[2] else self._starts[line]
                yield number, slice(start, stop)
                number, start, first_line = None, stop, line
            if boundary[1]:
                number = int(boundary[1])
        if self._is_atom[first_line:].any() and re.search(rb"\d\.\d", self.text[start:]):
            yield number, slice(start, None)

    def _only_ends_a_chain(self, first_line: int, line: int) -> bool:
        """Whether an END is followed by a new chain, as when one file per chain has been concatenated."""
        if self._records[line] >> 8 != _code(b"END") or self._records[line] == _code(b"ENDM"):
            return False
        following = line + self._is_atom[line:].argmax()
        if following == line or (self._records[line:following] == _code(b"MODE")).any():
            return False
        earlier = self._starts[first_line:line][self._is_atom[first_line:line]]
        return self._bytes[self._starts[following] + 21] not in self._bytes[earlier + 21]

    def structure(self, *, all_atoms: bool) -> gemmi.Structure:
        """One model. By default only the atoms that trace chains and the hetero groups are parsed."""
        self._check_ending()
        irregular = self._irregular_lines()
        return (self._realigned(irregular) if irregular else self)._parse(all_atoms)

    def _check_ending(self) -> None:
        last = len(self._starts) - 1
        if last and self._is_atom[last - 1] and (line := self._line(last)):
            is_short = self._is_atom[last] and len(line) < len(self._line(last - 1).rstrip())
            if is_short or b"ATOM".startswith(line):
                raise InputError(f"cut off in the middle of line {last + 1}")

    def _irregular_lines(self) -> list[int]:
        """The atom lines whose coordinates are not in their columns."""
        lines = self._is_atom.nonzero()[0]
        starts = self._starts[lines]
        is_regular = self._ends[lines] - starts >= _COORDINATES_END
        for column in _DECIMAL_POINTS:
            is_regular &= self._bytes[starts + column] == _POINT
        return lines[~is_regular].tolist()

    def _realigned(self, irregular: list[int]) -> PdbText:
        lines = self.text.split(b"\n")
        for index in irregular:
            lines[index] = _realign(lines[index], index + 1)
        return PdbText(b"\n".join(lines))

    def _parse(self, all_atoms: bool) -> gemmi.Structure:
        is_wanted = self._is_atom
        if not all_atoms:
            names = self._words[self._starts + _ATOM_NAME].astype(np.uint32)
            is_wanted = is_wanted & ((names == _TRACE_CODES).any(0) | (self._records == _HETATM))
        lines = is_wanted.nonzero()[0]
        starts = self._starts[lines]
        within = _WITHIN_LINE[np.minimum(self._ends[lines] - starts, _WIDTH)]
        rows = (self._windows[starts] - _SPACE) * within + _SPACE
        if len(rows) and rows.max() > ord("~"):
            rows[rows > ord("~")] = _SPACE
        _shorten_residue_names(rows)
        if len(breaks := self._chain_breaks(lines, rows)):
            rows = np.insert(rows, breaks, _TER_ROW, axis=0)
        rows[:, _B_FACTOR_END : _ELEMENT_END - 2] = _SPACE
        rows[:, _ELEMENT_END:] = _SPACE, _NEWLINE
        return gemmi.read_pdb_string(rows.tobytes(), split_chain_on_ter=True)

    def _chain_breaks(self, lines: NDArray[np.intp], rows: Rows) -> NDArray[np.intp]:
        """The rows that follow a TER, or where the numbering restarts or the segment changes."""
        ters_before = np.searchsorted((self._records >> 8 == _code(b"TER")).nonzero()[0], lines)
        numbers, segments = _field(rows, _NUMBER), _field(rows, _SEGMENT)
        is_break = (ters_before[1:] != ters_before[:-1]) | (numbers[1:] < numbers[:-1])
        is_break |= (segments[1:] != segments[:-1]) & (numbers[1:] != numbers[:-1])
        return is_break.nonzero()[0] + 1


def _field(rows: Rows, column: int) -> NDArray[np.uint32]:
    return rows[:, column : column + 4].view(">u4")[:, 0].astype(np.uint32)


def _shorten_residue_names(rows: Rows) -> None:
    """Force fields' four-letter names spill into the column that gemmi reads as part of the chain id."""
    if (rows[:, _RESIDUE_NAME + 3] != _SPACE).any():
        names = _field(rows, _RESIDUE_NAME)
        for long, short in FOUR_LETTER_NAMES.items():
            rows[names == _code(long), _RESIDUE_NAME : _RESIDUE_NAME + 4] = list(short.ljust(4))


def _realign(line: bytes, line_number: int) -> bytes:
    """An atom line with its fields back in their columns. Prose that starts like one becomes blank."""
    if not re.match(rb"(ATOM|HETATM)\s*([\d*]|$)", line):
        return b""
    if not (atom := _LOOSE_ATOM.match(line)):
        if re.search(rb"(?i)nan|inf|\*\*\*", line[26:]):
            raise InputError(f"line {line_number} has coordinates that are not numbers")
        raise InputError(f"line {line_number} is cut off or has no readable coordinates")
    record, name, residue, chain, number, insertion, *coordinates, occupancy, b_factor = atom.groups(b"")
    position = b"".join((b"%8.3f" % float(value))[:8] for value in coordinates)
    identity = (record, name.center(4), residue[-3:], chain, number, insertion)
    return b"%-6b    0 %b %3b%2b%4b%1b   " % identity + position + b"%6b%6b" % (occupancy, b_factor[:6])
