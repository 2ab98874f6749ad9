"""PDB and CASP TS text: cut into models, and tidied so that gemmi reads each one rightly.

gemmi stops at the first END, takes prose for records, reads `********` as zero and merges residues
whose numbers repeat. So it is handed only checked atom lines, with a TER wherever a chain may end.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, pairwise

import gemmi
import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.arrays import Indexes
from metaserver.structures.io.alternatives import with_alternatives_in_place
from metaserver.structures.residues import FOUR_LETTER_NAMES, letter_of

Rows = NDArray[np.uint8]

_WIDTH = 80
_PADDING = b"\n".ljust(_WIDTH + 1)
_SMALL_FILE = 1 << 20
_ATOM_NAME, _ALTLOC, _RESIDUE_NAME, _CHAIN, _NUMBER, _SEGMENT = (
    12,
    16,
    17,
    21,
    22,
    72,
)  # where these fields start
_DECIMAL_POINTS = (34, 42, 50)
_COORDINATES_END, _B_FACTOR_END, _ELEMENT_END = 54, 66, 78
_SPACE, _NEWLINE, _POINT = b" \n."
# Row n marks the columns past the end of a line of n characters.
_BEYOND_LINE = ~np.tri(_WIDTH + 1, _WIDTH, -1, dtype=bool)

_COORDINATE = re.compile(rb"\d[.,]\d|(?i:nan)")  # prose can start with ATOM too
_BOUNDARY = re.compile(rb"MODEL(?:\s*(\d{1,9})\b|\s*$)|(END(?:MDL)?)\s*\d*\s*$")
_QUOTING = re.compile(rb"(?m)^[> \t]{1,40}(?=ATOM |HETATM|TER|END|MODEL|PFRMAT|TARGET)")
_INDENT = re.compile(rb"(?m)^[ \t]+(?=(?:ATOM |HETATM) *\d)")
_NUMBER_TEXT = rb"[-+]?\d{1,8}\.\d{1,3}(?:\d{1,9}(?![\d.]))?"
_LOOSE_ATOM = re.compile(
    rb"(ATOM|HETATM)\s*[\w*]+\s+(\S{1,4})\s+(\w{1,4})\s+(?:(\w{1,2}?)\s*)??(-?\d{1,4})([A-Za-z]?)"
    rb"(?=[\s-])\s*(%b)\s*(%b)\s*(%b)(?:\s+(\d\.\d\d?)0*\s*(%b))?" % ((_NUMBER_TEXT,) * 4)
)


def _code(text: bytes) -> int:
    """Four characters as one number, which sorts as they do."""
    return int.from_bytes(text)


_ATOM, _HETATM, _MODEL, _END, _TER = map(_code, (b"ATOM", b"HETA", b"MODE", b"END", b"TER"))
_TRACE_NAMES = [b" CA ", b"CA  ", b"  CA", b" CB ", b"CB  ", b"  CB", b" C3'", b"C3' ", b" C3*", b"C3* "]
# Each of those names by its remainder, which no two of them share: one look-up then tests for all.
_SLOTS = next(
    size for size in count(2) if len({_code(one) % size for one in _TRACE_NAMES}) == len(_TRACE_NAMES)
)
_TRACE_CODES = np.ones(_SLOTS, np.uint32)
_TRACE_CODES[[_code(name) % _SLOTS for name in _TRACE_NAMES]] = list(map(_code, _TRACE_NAMES))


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
        chain_ids, spilled = self._words[starts + _CHAIN - 1] >> 8, self._bytes[starts + _NUMBER]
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
        numbers = self._words[starts + _NUMBER]
        firsts = np.concatenate(([0], (numbers[1:] != numbers[:-1]).nonzero()[0] + 1))
        is_oxygen = self._words[starts + _ATOM_NAME] == _code(b" O  ")
        if is_oxygen.any() and not is_oxygen[firsts[-1] :].any():
            return True
        sizes, names = np.diff(firsts, append=len(starts)), self._words[starts[firsts] + _RESIDUE_NAME]
        namesakes = sizes[:-1][names[:-1] == names[-1]]
        return bool(len(namesakes) and sizes[-1] < namesakes.min())

    def structure(self, *, all_atoms: bool) -> gemmi.Structure:
        """One model. By default only the atoms that trace chains and the hetero groups are parsed."""
        self._check_last_line()
        is_regular = self._atom_lengths >= _COORDINATES_END
        for column in _DECIMAL_POINTS:
            is_regular &= self._bytes[column:].take(self._atom_starts) == _POINT
        if np.count_nonzero(is_regular) == len(is_regular):
            return self._parse(all_atoms)
        lines = self.text.split(b"\n")
        for index in self._atoms[~is_regular].tolist():
            lines[index] = _realign(lines[index][: 2 * _WIDTH], index + 1)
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
        line, expected = self._line(last), min(len(self._line(last - 1).rstrip()), _ELEMENT_END)
        if b"ATOM".startswith(line) or (self._atoms[-1] == last and len(line) < expected):
            raise InputError(f"cut off in the middle of line {last + 1}")

    def _parse(self, all_atoms: bool) -> gemmi.Structure:
        chosen = np.arange(len(self._atoms)) if all_atoms else self._trace_atoms()
        windows = np.ndarray((len(self.text) + 1, _WIDTH), np.uint8, self._padded, strides=(1, 1))
        rows = windows[self._atom_starts[chosen]]
        is_beyond = _BEYOND_LINE.take(self._atom_lengths[chosen], 0, mode="clip")
        rows[is_beyond | (rows > ord("~"))] = _SPACE
        _shorten_residue_names(rows)
        ends = chosen.searchsorted(
            [atoms for _, record, atoms in self._marks() if record >> 8 in (_TER, _END)]
        )
        _move_long_chain_ids(rows, ends)
        breaks = self._chain_breaks(chosen, rows)
        # What follows the B column is often not the segment, element and charge that belong there.
        end = _ELEMENT_END if all_atoms else _B_FACTOR_END
        if all_atoms:
            _keep_only_elements(rows)
        rows[:, end] = _NEWLINE
        stretches = (rows[start:stop, : end + 1].tobytes() for start, stop in pairwise([0, *breaks, None]))
        structure = gemmi.read_pdb_string(b"TER\n".join(stretches), split_chain_on_ter=True)
        has_alternatives = rows[:, _ALTLOC].tobytes().strip()
        return with_alternatives_in_place(structure) if has_alternatives else structure

    def _trace_atoms(self) -> Indexes:
        names = self._words[_ATOM_NAME:][self._atom_starts].astype(np.uint32)
        return (
            (_TRACE_CODES.take(names % _SLOTS) == names) | (self._records[self._atoms] == _HETATM)
        ).nonzero()[0]

    def _chain_breaks(self, chosen: Indexes, rows: Rows) -> list[int]:
        """The rows that follow a TER, or where the numbering restarts or the segment changes."""
        numbers, segments = _field(rows, _NUMBER), _field(rows, _SEGMENT)
        changes = (numbers[1:] < numbers[:-1]) | (segments[1:] != segments[:-1])
        breaks = {row + 1 for row in changes.nonzero()[0].tolist() if _may_start_chain(rows[row : row + 3])}
        ters = [atoms for _, record, atoms in self._marks() if record >> 8 == _TER]
        return sorted(breaks.union(chosen.searchsorted(ters).tolist()) - {0, len(rows)})


def _field(rows: Rows, column: int) -> NDArray[np.uint32]:
    return rows[:, column : column + 4].view(">u4")[:, 0].astype(np.uint32)


def _may_start_chain(rows: Rows) -> bool:
    """Of three rows, the second. Side chains and alternative locations may be listed after their chain."""
    names = rows[1:, _ATOM_NAME:_ALTLOC].tobytes().split()
    is_late = rows[1, _ALTLOC] not in b" A1" or set(names) == {b"CB"}
    before, number = (row[_NUMBER : _NUMBER + 4].tobytes() for row in rows[:2])
    return not is_late and number != before and b"-" not in before  # negative numbers sort backwards


def _keep_only_elements(rows: Rows) -> None:
    """Of what follows the B column, a symbol that the atom's name bears out. It tells calcium from Cα."""
    elements = rows[:, _ELEMENT_END - 2 : _ELEMENT_END]
    columns = np.hstack((rows[:, _ATOM_NAME : _RESIDUE_NAME + 3], elements)).view("S10")[:, 0]
    kinds, kind_of_row = np.unique(columns, return_inverse=True)
    symbols = np.array([_element(kind[:4], kind[5:8], kind[8:]) for kind in kinds.tolist()], "S2")
    rows[:, _B_FACTOR_END:] = _SPACE
    elements[:] = symbols[kind_of_row, None].view(np.uint8)


@lru_cache(maxsize=4096)
def _element(name: bytes, residue: bytes, symbol: bytes) -> bytes:
    """In a known residue the name tells the element, and the column is often wrong or missing."""
    name, symbol = name.strip().lstrip(b"0123456789").upper(), symbol.strip().upper()
    if letter_of(residue.strip().decode()).isalpha() and not name.startswith((b"BR", b"CL")):
        return b"SE" if name == b"SE" else name[:1].rjust(2)
    return symbol.rjust(2) if symbol.isalpha() and name.startswith(symbol) else b"  "


def _shorten_residue_names(rows: Rows) -> None:
    """Force fields' four-letter names spill into the column that a two-character chain id starts in.

    `HISA` could be either. It is an id where a plain residue, as in `GLYA`, has the same one.
    """
    if not rows[:, _CHAIN - 1].tobytes().strip():
        return
    names, ids = _field(rows, _RESIDUE_NAME), _field(rows, _CHAIN - 1) >> 16
    plain = [
        code
        for code in np.unique(names).tolist()
        if (name := code.to_bytes(4)) not in FOUR_LETTER_NAMES
        and letter_of(name[:3].strip().decode()).isalpha()
    ]
    is_name = ~np.isin(ids, ids[np.isin(names, plain)])
    for long, short in FOUR_LETTER_NAMES.items():
        rows[is_name & (names == _code(long)), _RESIDUE_NAME : _RESIDUE_NAME + 4] = list(short.ljust(4))


def _move_long_chain_ids(rows: Rows, ends: Indexes) -> None:
    """Some programs let a two-character id run into the number's first column, and gemmi wants it before.

    `A1100` is residue 1100 of chain A, unless something else in the file shows an id A1.
    `ends` are the rows that follow a TER or an END.
    """
    if not rows[:, _NUMBER].tobytes().strip():
        return
    ids, first = _field(rows, _CHAIN) >> 16, rows[:, _NUMBER]
    may_be_id = (first >= ord("0")) & (rows[:, _CHAIN] != _SPACE)
    is_id = (rows[:, _NUMBER + 1] == _SPACE) & (rows[:, _NUMBER + 3] != _SPACE)
    is_id |= _field(rows, _SEGMENT) == ids << 16 | _code(b"  ")
    if _code(b"9999") not in _field(rows, _NUMBER):  # after which numbers go on in letters
        is_id |= first >= ord("A")
    # No other number would begin with a zero, and a chain's letter would have no digit.
    is_number = np.isin(ids, ids[rows[:, _NUMBER + 1] == ord("0")])
    is_number |= np.isin(rows[:, _CHAIN], rows[~may_be_id, _CHAIN])
    ends = ends[(ends > 0) & (ends < len(rows))]
    is_id[ends] |= ~is_number[ends] & (ids[ends] >> 8 == ids[ends - 1] >> 8) & (ids[ends] != ids[ends - 1])
    if (is_id := is_id & may_be_id).any():  # then the numbers have three columns throughout
        is_id |= may_be_id & ~is_number
    moved = np.isin(ids, ids[is_id]) & (rows[:, _CHAIN - 1] == _SPACE)
    rows[moved, _CHAIN - 1 : _NUMBER] = rows[moved, _CHAIN : _NUMBER + 1]
    rows[moved, _NUMBER] = _SPACE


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
