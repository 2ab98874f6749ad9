"""A pool of a short RNA duplex, with idealised bases and no more of the backbone than C3'."""

from __future__ import annotations

import numpy as np

from metaserver.structures.files import RawFile
from metaserver.structures.target import Subunit, Target
from metaserver.testing.pools import SimulatedPool, server_name

STRAND = "GGCGCCGGGCCCGCGG"
TWIST, RISE, FROM_AXIS = np.radians(33), 2.8, 4  # of the A form, in Å
# x and y in the plane of a base pair. The other strand has the opposite y.
_SUGAR = {"C3'": (-3.9, 7.4), "C1'": (-2.5, 5.4)}
_ATOMS = {
    "G": _SUGAR
    | {"N1": (-0.7, 0.6), "C2": (-2.0, 1.1), "N3": (-2.3, 2.4), "C4": (-1.3, 3.2), "C5": (0.1, 2.8)}
    | {
        "C6": (0.4, 1.5),
        "O6": (1.6, 1.0),
        "N2": (-2.9, 0.1),
        "N7": (0.9, 4.0),
        "C8": (0, 5.0),
        "N9": (-1.3, 4.6),
    },
    "C": _SUGAR
    | {"N1": (-1.3, 4.5), "C2": (-1.5, 3.2), "N3": (-0.4, 2.3), "C4": (0.8, 2.9), "C5": (1.1, 4.3)}
    | {"C6": (0, 5.1), "O2": (-2.6, 2.7), "N4": (1.9, 2.0)},
}


def duplex_pool(models: int = 6) -> SimulatedPool:
    """Each model has one more pair pulled open than the last."""
    strands = STRAND, STRAND[::-1].translate(str.maketrans("GC", "CG"))
    target = Target("DUPLEX", tuple(Subunit(strand, 1, "rna") for strand in strands))
    files = [RawFile(f"{server_name(index)}_TS1", _text(strands, index)) for index in range(models)]
    return SimulatedPool(":".join(strands), target, RawFile("native.pdb", _text(strands, 0)), files)


def _text(strands: tuple[str, str], open_pairs: int) -> bytes:
    lines: list[str] = []
    for chain, strand, side in zip("AB", strands, (1, -1), strict=True):
        for number, base in enumerate(strand, 1):
            level = number - 1 if side == 1 else len(strand) - number
            for name, (x, y) in _ATOMS[base].items():
                point = complex(x - FROM_AXIS, side * (y + (level < open_pairs))) * np.exp(1j * TWIST * level)
                lines.append(
                    f"ATOM  {len(lines) + 1:5}  {name:3} {base:>3} {chain}{number:4}    "
                    f"{point.real:8.3f}{point.imag:8.3f}{RISE * level:8.3f}  1.00{60 + 2 * level:6.2f}"
                )
        lines.append("TER")
    return "\n".join([*lines, "END", ""]).encode()
