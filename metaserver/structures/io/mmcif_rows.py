"""Leaving out the mmCIF rows that a trace has no use for. They are three quarters of gemmi's work."""

from __future__ import annotations

import re

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.residues import standard_name

Words = NDArray[np.uint32]  # the first four characters of each row's field

_TAGS = re.compile(rb"loop_\s+(?:_atom_site\.\w+\s+)+")
_AMINO_ACIDS = np.array(
    [int.from_bytes(f"{standard_name(letter, 'protein')} ".encode()) for letter in "ACDEFGHIKLMNPQRSTVWY"]
)


def without_plain_atoms(text: bytes) -> bytes | None:
    """Without the atoms of standard amino acids, but for Cα, Cβ and any that is unusual.

    None unless the table of atoms is regular: each row starts with ATOM or HETATM, and has all its fields.
    """
    start = text.find(b"\nATOM ")
    last = text.rfind(b"\nATOM ")  # this row is kept, with all that follows it
    if start == last or not (
        tags := _TAGS.fullmatch(text, max(text.rfind(b"loop_", 0, start), 0), start + 1)
    ):
        return None
    names = [tag.removeprefix(b"_atom_site.") for tag in tags[0].lower().split()[1:]]
    characters = np.frombuffer(text, np.uint8, last + 1 - start, start)
    is_space = characters <= ord(" ")
    starts = (is_space[:-1] > is_space[1:]).nonzero()[0]  # where the space before each is
    if len(starts) % len(names):
        return None
    fields = starts.reshape(-1, len(names))
    words = np.ndarray((len(characters),), ">u4", text, start + 1, (1,))

    def column(*choices: bytes) -> Words:
        return words[fields[:, next(names.index(one) for one in choices if one in names)]].astype(np.uint32)

    try:
        records, locations = column(b"group_pdb"), column(b"label_alt_id")
        atoms, residues = column(b"auth_atom_id", b"label_atom_id"), column(b"auth_comp_id", b"label_comp_id")
        coordinates = [column(b"cartn_" + axis) for axis in (b"x", b"y", b"z")]
    except StopIteration:
        return None
    is_atom = _starts_with(records, b"ATOM")
    if not (is_atom | _starts_with(records, b"HETA")).all():
        return None
    is_plain = is_atom & _starts_with(locations, b". ") & np.isin(residues, _AMINO_ACIDS)
    is_plain &= (atoms >> 24 >= ord("C")) & ~_starts_with(atoms, b"CA") & ~_starts_with(atoms, b"CB")
    for values in coordinates:
        is_plain &= _has_early_point(values)
    lengths = np.diff(fields[:, 0], append=len(characters) - 1)
    return b"".join((text[:start], characters[:-1][(~is_plain).repeat(lengths)].data, text[last:]))


def _starts_with(words: Words, text: bytes) -> NDArray[np.bool_]:
    return words >> (32 - 8 * len(text)) == int.from_bytes(text)


def _has_early_point(numbers: Words) -> NDArray[np.bool_]:
    """Which rules out `nan`, and numbers that are absurdly large."""
    return (
        ((numbers >> 16 & 255) == ord("."))
        | ((numbers >> 8 & 255) == ord("."))
        | ((numbers & 255) == ord("."))
    )
