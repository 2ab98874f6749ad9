"""Protein-like backbones of any length, and distorted copies of them, from one crystal structure."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gemmi
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

BACKBONE = ("N", "CA", "C", "O")
AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
LINKER = slice(40, 45)  # a piece of the crystal that joins one domain to the next without a clash


@dataclass(frozen=True)
class Backbone:
    sequence: str
    atoms: Array  # (residues, 4, 3): N, Cα, C, O
    flexibility: Array  # (residues,): 1 in helices and strands, more in loops and at the ends


def backbone(residues: int | None = None) -> Backbone:
    """The crystal structure, cut short or repeated as a row of domains with different sequences."""
    sequence, atoms, regular = _crystal()
    residues = residues or len(sequence)
    if residues > len(sequence):
        sequence, atoms, regular = _repeated(residues)
    position = np.arange(residues)
    to_an_end = np.minimum(position, position[::-1])
    in_loops = smoothed(np.where(regular[:residues], 1.0, 2.2)[:, None], 2)[:, 0]
    flexibility = in_loops + 3 * np.exp(-to_an_end / 4)
    return Backbone(sequence[:residues], atoms[:residues], flexibility)


def moved(atoms: Array, shifts: Array) -> Array:
    """Copies of a backbone whose Cα atoms follow `shifts` (copies, residues, 3), bond lengths kept."""
    trace = atoms[:, 1]
    new_trace = trace + shifts
    _restore_spacing(new_trace, trace)
    result = atoms + (new_trace - trace)[:, :, None]
    # Each peptide plane turns as a whole with the line between its two Cα atoms.
    before, after = unit(np.diff(trace, axis=0)), unit(np.diff(new_trace, axis=1))
    for atom in (2, 3):
        result[:, :-1, atom] = new_trace[:, :-1] + _turned(atoms[:-1, atom] - trace[:-1], before, after)
    result[:, 1:, 0] = new_trace[:, 1:] + _turned(atoms[1:, 0] - trace[1:], before, after)
    return result


def with_beta_carbons(atoms: Array) -> Array:
    """Add an ideal Cβ to each residue: (..., 4, 3) becomes (..., 5, 3)."""
    alpha = atoms[..., 1, :]
    to_nitrogen, to_carbon = unit(atoms[..., 0, :] - alpha), unit(atoms[..., 2, :] - alpha)
    outward, upward = -unit(to_nitrogen + to_carbon), unit(np.cross(to_nitrogen, to_carbon))
    beta = alpha + 0.94 * outward + 1.21 * upward
    return np.concatenate([atoms, beta[..., None, :]], axis=-2)


def smoothed(values: Array, reach: int) -> Array:
    """A running mean along the chain, the last axis but one."""
    padding = [(0, 0)] * (values.ndim - 2) + [(reach + 1, reach), (0, 0)]
    totals = np.pad(values, padding, mode="symmetric").cumsum(axis=-2)
    width = 2 * reach + 1
    return (totals[..., width:, :] - totals[..., :-width, :]) / width


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def unit(vectors: Array) -> Array:
    return vectors / lengths(vectors)[..., None]


@cache
def _crystal() -> tuple[str, Array, NDArray[np.bool_]]:
    structure = gemmi.read_pdb(str(Path(__file__).with_name("3eiy.pdb")))
    chain = structure[0][0]
    elements: list[gemmi.Helix | gemmi.Sheet.Strand] = [*structure.helices]
    elements += [strand for sheet in structure.sheets for strand in sheet.strands]
    regular = {
        number
        for element in elements
        for number in range(element.start.res_id.seqid.num or 0, (element.end.res_id.seqid.num or 0) + 1)
    }
    return (
        gemmi.one_letter_code([residue.name for residue in chain]),
        np.array([[residue[name][0].pos.tolist() for name in BACKBONE] for residue in chain]),
        np.array([residue.seqid.num in regular for residue in chain]),
    )


def _repeated(residues: int) -> tuple[str, Array, NDArray[np.bool_]]:
    sequence, atoms, regular = _crystal()
    chain, pattern = atoms, regular
    while len(chain) < residues:
        for piece in (LINKER, slice(None)):
            # The piece's first residue takes the place of the chain's last.
            turn = _axes(atoms[piece][0]).T @ _axes(chain[-1])
            chain = np.concatenate([chain[:-1], (atoms[piece] - atoms[piece][0, 1]) @ turn + chain[-1, 1]])
            pattern = np.concatenate([pattern[:-1], regular[piece]])
    invented = np.random.default_rng(0).choice(list(AMINO_ACIDS), residues)
    return sequence + "".join(invented), chain, pattern


def _axes(residue: Array) -> Array:
    along = unit(residue[2] - residue[1])
    normal = unit(np.cross(along, residue[0] - residue[1]))
    return np.array([along, normal, np.cross(along, normal)])


def _restore_spacing(traces: Array, native: Array) -> None:
    """Pull first and second neighbours back to their native distances, in place."""
    for gap in (2, 1) * 6 + (1,) * 4:
        for start in range(gap + 1):
            left, right = slice(start, -gap, gap + 1), slice(start + gap, None, gap + 1)
            link = traces[:, right] - traces[:, left]
            link *= (0.5 - 0.5 * lengths(native[right] - native[left]) / lengths(link))[..., None]
            traces[:, left] += link
            traces[:, right] -= link


def _turned(vectors: Array, before: Array, after: Array) -> Array:
    """Apply the shortest rotation from one direction to another, as two reflections."""
    for normal in (before, unit(before + after)):
        vectors = vectors - 2 * normal * np.einsum("...i,...i", vectors, normal)[..., None]
    return vectors
