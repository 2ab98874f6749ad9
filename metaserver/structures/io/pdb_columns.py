"""Mending the atom lines of PDB files whose fields are not where gemmi looks for them."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from metaserver.errors import InputError
from metaserver.structures.arrays import Indexes
from metaserver.structures.residues import FOUR_LETTER_NAMES, letter_of

Rows = NDArray[np.uint8]

# Where these fields start.
ATOM_NAME, ALTLOC, RESIDUE_NAME, CHAIN, NUMBER, SEGMENT = 12, 16, 17, 21, 22, 72
COORDINATES_END, B_FACTOR_END, ELEMENT_END = 54, 66, 78
_SPACE = ord(" ")
_NUMBER_TEXT = rb"[-+]?\d{1,8}\.\d{1,3}(?:\d{1,9}(?![\d.]))?"
_LOOSE_ATOM = re.compile(
    rb"(ATOM|HETATM)\s*[\w*]+\s+(\S{1,4})\s+(\w{1,4})\s+(?:(\w{1,2}?)\s*)??(-?\d{1,4})([A-Za-z]?)"
    rb"(?=[\s-])\s*(%b)\s*(%b)\s*(%b)(?:\s+(\d\.\d\d?)0*\s*(%b))?" % ((_NUMBER_TEXT,) * 4)
)


def as_code(text: bytes) -> int:
    """Four characters as one number, which sorts as they do."""
    return int.from_bytes(text)


def field(rows: Rows, column: int) -> NDArray[np.uint32]:
    return rows[:, column : column + 4].view(">u4")[:, 0].astype(np.uint32)


def keep_only_elements(rows: Rows) -> None:
    """Of what follows the B column, a symbol that the atom's name bears out. It tells calcium from Cα."""
    elements = rows[:, ELEMENT_END - 2 : ELEMENT_END]
    columns = np.hstack((rows[:, ATOM_NAME : RESIDUE_NAME + 3], elements)).view("S10")[:, 0]
    kinds, kind_of_row = np.unique(columns, return_inverse=True)
    symbols = np.array([_element(kind[:4], kind[5:8], kind[8:]) for kind in kinds.tolist()], "S2")
    rows[:, B_FACTOR_END:] = _SPACE
    elements[:] = symbols[kind_of_row, None].view(np.uint8)


@lru_cache(maxsize=4096)
def _element(name: bytes, residue: bytes, symbol: bytes) -> bytes:
    """In a known residue the name tells the element, and the column is often wrong or missing."""
    name, symbol = name.strip().lstrip(b"0123456789").upper(), symbol.strip().upper()
    if letter_of(residue.strip().decode()).isalpha() and not name.startswith((b"BR", b"CL")):
        return b"SE" if name == b"SE" else name[:1].rjust(2)
    return symbol.rjust(2) if symbol.isalpha() and name.startswith(symbol) else b"  "


def shorten_residue_names(rows: Rows) -> None:
    """Force fields' four-letter names spill into the column that a two-character chain id starts in.

    `HISA` could be either. It is an id where a plain residue, as in `GLYA`, has the same one.
    """
    if not rows[:, CHAIN - 1].tobytes().strip():
        return
    names, ids = field(rows, RESIDUE_NAME), field(rows, CHAIN - 1) >> 16
    plain = [
        code
        for code in np.unique(names).tolist()
        if (name := code.to_bytes(4)) not in FOUR_LETTER_NAMES
        and letter_of(name[:3].strip().decode()).isalpha()
    ]
    is_name = ~np.isin(ids, ids[np.isin(names, plain)])
    for long, short in FOUR_LETTER_NAMES.items():
        rows[is_name & (names == as_code(long)), RESIDUE_NAME : RESIDUE_NAME + 4] = list(short.ljust(4))


def move_long_chain_ids(rows: Rows, ends: Indexes) -> None:
    """Some programs let a two-character id run into the number's first column, and gemmi wants it before.

    `A1100` is residue 1100 of chain A, unless something else in the file shows an id A1.
    `ends` are the rows that follow a TER or an END.
    """
    if not rows[:, NUMBER].tobytes().strip():
        return
    ids, first = field(rows, CHAIN) >> 16, rows[:, NUMBER]
    may_be_id = (first >= ord("0")) & (rows[:, CHAIN] != _SPACE)
    is_id = (rows[:, NUMBER + 1] == _SPACE) & (rows[:, NUMBER + 3] != _SPACE)
    is_id |= field(rows, SEGMENT) == ids << 16 | as_code(b"  ")
    if as_code(b"9999") not in field(rows, NUMBER):  # after which numbers go on in letters
        is_id |= first >= ord("A")
    # No other number would begin with a zero, and a chain's letter would have no digit.
    is_number = np.isin(ids, ids[rows[:, NUMBER + 1] == ord("0")])
    is_number |= np.isin(rows[:, CHAIN], rows[~may_be_id, CHAIN])
    ends = ends[(ends > 0) & (ends < len(rows))]
    is_id[ends] |= ~is_number[ends] & (ids[ends] >> 8 == ids[ends - 1] >> 8) & (ids[ends] != ids[ends - 1])
    if (is_id := is_id & may_be_id).any():  # then the numbers have three columns throughout
        is_id |= may_be_id & ~is_number
    moved = np.isin(ids, ids[is_id]) & (rows[:, CHAIN - 1] == _SPACE)
    rows[moved, CHAIN - 1 : NUMBER] = rows[moved, CHAIN : NUMBER + 1]
    rows[moved, NUMBER] = _SPACE


def realign(line: bytes, line_number: int) -> bytes:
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
