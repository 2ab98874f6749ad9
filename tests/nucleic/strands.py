"""Strands of sugar atoms on a helix, for the readers' tests."""

import numpy as np

from tests.structures.files import Residue

RNA = "GGACUUCGGUCCAUAGCGAAUGCUAGGCAAUCCGUAGA"


def strand(sequence=RNA, id="A", phase=0, name="{}", first=1, atoms=("P", "OP1", "C3'")):
    """`phase` turns it about the axis, and `name` makes each residue's name of its letter."""
    angles = np.radians(33 * np.arange(len(sequence)) + phase)
    points = np.column_stack([9 * np.cos(angles), 9 * np.sin(angles), 2.8 * np.arange(len(sequence))])
    return [
        Residue(name.format(letter), first + row, tuple(point.round(3)), id, atoms=atoms)
        for row, (letter, point) in enumerate(zip(sequence, points, strict=True))
    ]


def duplex(first, second, ids="AB", name="D{}"):
    return strand(first, ids[0], name=name), strand(second, ids[1], 140, name)
