"""PDB and CASP TS text: cut into models, and tidied so that gemmi reads each one rightly.

gemmi stops at the first END, takes prose for records, reads `********` as zero and merges residues
whose numbers repeat. So it is handed only checked atom lines, with a TER wherever a chain may end.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count, pairwise

import gemmi
import numpy as np

from metaserver.errors import InputError
from metaserver.structures.arrays import Indexes
from metaserver.structures.io.alternatives import with_alternatives_in_place
from metaserver.structures.io.pdb_columns import (
    ALTLOC,
    ATOM_NAME,
    B_FACTOR_END,
    CHAIN,
    COORDINATES_END,
    ELEMENT_END,
    NUMBER,
    RESIDUE_NAME,
    SEGMENT,
    Rows,
    as_code,
    field,
    keep_only_elements,
    move_long_chain_ids,
    realign,
    shorten_residue_names,
)

_WIDTH = 80
_PADDING = b"\n".ljust(_WIDTH + 1)
_SMALL_FILE = 1 << 20
_DECIMAL_POINTS = (34, 42, 50)
_SPACE, _NEWLINE, _POINT = b" \n."
# Row n marks the columns past the end of a line of n characters.
_BEYOND_LINE = ~np.tri(_WIDTH + 1, _WIDTH, -1, dtype=bool)

_COORDINATE = re.compile(rb"\d[.,]\d|(?i:nan)")  # prose can start with ATOM too
_BOUNDARY = re.compile(rb"MODEL(?:\s*(\d{1,9})\b|\s*$)|(END(?:MDL)?)\s*\d*\s*$")
_QUOTING = re.compile(rb"(?m)^[> \t]{1,40}(?=ATOM |HETATM|TER|END|MODEL|PFRMAT|TARGET)")
_INDENT = re.compile(rb"(?m)^[ \t]+(?=(?:ATOM |HETATM) *\d)")
_ATOM, _HETATM, _MODEL, _END, _TER = map(as_code, (b"ATOM", b"HETA", b"MODE", b"END", b"TER"))
_TRACE_NAMES = [b" CA ", b"CA  ", b"  CA", b" CB ", b"CB  ", b"  CB", b" C3'", b"C3' ", b" C3*", b"C3* "]
# Each of those names by its remainder, which no two of them share: one look-up then tests for all.
_SLOTS = next(
    size for size in count(2) if len({as_code(one) % size for one in _TRACE_NAMES}) == len(_TRACE_NAMES)
)
_TRACE_CODES = np.ones(_SLOTS, np.uint32)
_TRACE_CODES[[as_code(name) % _SLOTS for name in _TRACE_NAMES]] = list(map(as_code, _TRACE_NAMES))


class PdbText:
    """A file's lines, indexed once, so that any column of them all is one array look-up."""

    def __init__(self, text: bytes) -> None:
        self._index(text)
        if not len(self._atoms):
            self._index(_QUOTING.sub(b"", text))
        elif any(_INDENT.match(text, start) for start in self._starts[self._others].tolist()):
            self._index(_INDENT.sub(b"", text))
        self.header = self.text[: self._atom_starts[0]] if len(self._atoms) else b""

    def _index(self, text: bytes) -> None:
        self.text = text
        self._padded = padded = text + _PADDING
        self._bytes = np.frombuffer(padded, np.uint8)
        self._words = np.ndarray((len(padded) - 3,), ">u4", padded, strides=(1,))
        is_newline = self._bytes == _NEWLINE
        if len(text) > _SMALL_FILE and np.count_nonzero(is_newline) > len(text) // 16:
            raise InputError("not a structure: its lines are too short")
        self._ends = is_newline.nonzero()[0]
        self._starts = np.zeros_like(self._ends)
        self._starts[1:] = self._ends[:-1] + 1
        self._records = self._words[self._starts].astype(np.uint32)
        is_atom = (self._records == _ATOM) | (self._records == _HETATM)
        self._atoms, self._others = is_atom.nonzero()[0], (~is_atom).nonzero()[0]
        self._atom_starts = self._starts[self._atoms]
        self._atom_lengths = self._ends[self._atoms] - self._atom_starts

    def _line(self, index: int) -> bytes:
        return self.text[self._starts[index] : self._ends[index]]

    def _marks(self) -> Iterator[tuple[int, int, int]]:
        """Each line that is not an atom: its index, its first four characters, and the atoms before it."""
        lines = zip(self._others.tolist(), self._records[self._others].tolist(), strict=True)
        return ((line, record, line - marks) for marks, (line, record) in enumerate(lines))

    def blocks(self) -> Iterator[tuple[int | None, slice]]:
        """Each model's MODEL number, if any, and its span of the text with the remarks that precede it."""
        number, start, first_atom = None, 0, 0
        for line, record, atoms in self._marks():
            is_candidate = record == _MODEL or record >> 8 == _END
            if not is_candidate or not (boundary := _BOUNDARY.match(self._line(line)[:_WIDTH])):
                continue
            if atoms > first_atom and not (boundary[2] == b"END" and self._chain_follows(first_atom, atoms)):
                stop = self._ends[line] + 1 if boundary[2] else self._starts[line]
                if _COORDINATE.search(self.text, self._atom_starts[first_atom], stop):
                    yield number, slice(start, stop)
                number, start, first_atom = None, stop, atoms
            if boundary[1]:
                number = int(boundary[1])
        if first_atom < len(self._atoms) and _COORDINATE.search(self.text, self._atom_starts[first_atom]):
            yield number, slice(start, None)

    def _chain_follows(self, first_atom: int, next_atom: int) -> bool:
        """Whether an END only leads to a new chain, as when one file per chain has been concatenated."""
        if next_atom == len(self._atoms):
            return False
        between = self._records[self._atoms[next_atom - 1] : self._atoms[next_atom]]
        starts = self._atom_starts[first_atom : next_atom + 1]
        # An id may spill into the column on either side. A digit there counts only if the new line has one.
        chain_ids, spilled = self._words[starts + CHAIN - 1] >> 8, self._bytes[starts + NUMBER]
        if spilled[-1] < ord("0"):
            chain_ids[spilled < ord("A")] &= 0xFFFF00
        return _MODEL not in between and chain_ids[-1] not in chain_ids[:-1]

    @property
    def stops_abruptly(self) -> bool:
        """Whether nothing follows the last atom, though TS requires END or its residue is unfinished."""
        if self.text[self._ends[self._atoms[-1]] :].strip():
            return False
        return b"PFRMAT" in self.header or self._ends_within_residue()

    def _ends_within_residue(self) -> bool:
        """Whether the last residue lacks an oxygen, or atoms that all others of its kind have."""
        starts = self._atom_starts
        numbers = self._words[starts + NUMBER]
        firsts = np.concatenate(([0], (numbers[1:] != numbers[:-1]).nonzero()[0] + 1))
        is_oxygen = self._words[starts + ATOM_NAME] == as_code(b" O  ")
        if is_oxygen.any() and not is_oxygen[firsts[-1] :].any():
            return True
        sizes, names = np.diff(firsts, append=len(starts)), self._words[starts[firsts] + RESIDUE_NAME]
        namesakes = sizes[:-1][names[:-1] == names[-1]]
        return bool(len(namesakes) and sizes[-1] < namesakes.min())

    def structure(self, *, all_atoms: bool) -> gemmi.Structure:
        """One model. By default only the atoms that trace chains and the hetero groups are parsed."""
        self._check_last_line()
        is_regular = self._atom_lengths >= COORDINATES_END
        for column in _DECIMAL_POINTS:
            is_regular &= self._bytes[column:].take(self._atom_starts) == _POINT
        if np.count_nonzero(is_regular) == len(is_regular):
            return self._parse(all_atoms)
        lines = self.text.split(b"\n")
        for index in self._atoms[~is_regular].tolist():
            lines[index] = realign(lines[index][: 2 * _WIDTH], index + 1)
        self._index(b"\n".join(lines))
        return self._parse(all_atoms)

    def symmetry(self) -> gemmi.Structure:
        """A structure with the file's assemblies and unit cell."""
        records = re.findall(rb"(?m)^(?:REMARK 350|CRYST1|SCALE[123]).*\n", self.header)
        return gemmi.read_pdb_string(b"".join(records))

    def _check_last_line(self) -> None:
        last = len(self._starts) - 1
        if self.text.endswith(b"\n") or last - 1 not in self._atoms[-2:]:
            return
        line, expected = self._line(last), min(len(self._line(last - 1).rstrip()), ELEMENT_END)
        if b"ATOM".startswith(line) or (self._atoms[-1] == last and len(line) < expected):
            raise InputError(f"cut off in the middle of line {last + 1}")

    def _parse(self, all_atoms: bool) -> gemmi.Structure:
        chosen = np.arange(len(self._atoms)) if all_atoms else self._trace_atoms()
        windows = np.ndarray((len(self.text) + 1, _WIDTH), np.uint8, self._padded, strides=(1, 1))
        rows = windows[self._atom_starts[chosen]]
        is_beyond = _BEYOND_LINE.take(self._atom_lengths[chosen], 0, mode="clip")
        rows[is_beyond | (rows > ord("~"))] = _SPACE
        shorten_residue_names(rows)
        ends = chosen.searchsorted(
            [atoms for _, record, atoms in self._marks() if record >> 8 in (_TER, _END)]
        )
        move_long_chain_ids(rows, ends)
        breaks = self._chain_breaks(chosen, rows)
        # What follows the B column is often not the segment, element and charge that belong there.
        end = ELEMENT_END if all_atoms else B_FACTOR_END
        if all_atoms:
            keep_only_elements(rows)
        rows[:, end] = _NEWLINE
        stretches = (rows[start:stop, : end + 1].tobytes() for start, stop in pairwise([0, *breaks, None]))
        structure = gemmi.read_pdb_string(b"TER\n".join(stretches), split_chain_on_ter=True)
        has_alternatives = rows[:, ALTLOC].tobytes().strip()
        return with_alternatives_in_place(structure) if has_alternatives else structure

    def _trace_atoms(self) -> Indexes:
        names = self._words[ATOM_NAME:][self._atom_starts].astype(np.uint32)
        return (
            (_TRACE_CODES.take(names % _SLOTS) == names) | (self._records[self._atoms] == _HETATM)
        ).nonzero()[0]

    def _chain_breaks(self, chosen: Indexes, rows: Rows) -> list[int]:
        """The rows that follow a TER, or where the numbering restarts or the segment changes."""
        numbers, segments = field(rows, NUMBER), field(rows, SEGMENT)
        changes = (numbers[1:] < numbers[:-1]) | (segments[1:] != segments[:-1])
        breaks = {row + 1 for row in changes.nonzero()[0].tolist() if _may_start_chain(rows[row : row + 3])}
        ters = [atoms for _, record, atoms in self._marks() if record >> 8 == _TER]
        return sorted(breaks.union(chosen.searchsorted(ters).tolist()) - {0, len(rows)})


def _may_start_chain(rows: Rows) -> bool:
    """Of three rows, the second. Side chains and alternative locations may be listed after their chain."""
    names = rows[1:, ATOM_NAME:ALTLOC].tobytes().split()
    is_late = rows[1, ALTLOC] not in b" A1" or set(names) == {b"CB"}
    before, number = (row[NUMBER : NUMBER + 4].tobytes() for row in rows[:2])
    return not is_late and number != before and b"-" not in before  # negative numbers sort backwards
