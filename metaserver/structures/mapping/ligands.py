"""Telling a screen's ligands apart. Each predictor has its own names for them and their atoms."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import gemmi
import numpy as np

from metaserver.errors import InputError
from metaserver.structures.io.formats import open_text, parsing
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import is_casp_model
from metaserver.structures.predictors.siblings import grouped
from metaserver.structures.residues import WATERS

_SIZES = range(6, 1000)  # atoms; fewer make an ion or a salt
_BOND_SLACK = 0.45  # Å beyond the sum of the covalent radii
_BONDS_FOLLOWED = 8  # from each atom
_RARE = 0.25  # of an isomer's models; so few with other bonds are only distorted


class Ligands(NamedTuple):
    """Of one model, as hashes."""

    formula: str = ""
    bonds: str = ""


def ligands_of(prediction: Prediction, predictors: KnownPredictors) -> Ligands:
    """Of one that still has its trace. CASP's models and SWISS-MODEL's have their templates', and so none."""
    assert prediction.trace
    names, predictor = prediction.trace.residues.other_residues - WATERS, prediction.facts.signature
    if not names or is_casp_model(prediction) or (predictor and not predictors.by_name[predictor].layouts):
        return Ligands()
    try:
        with parsing():
            structure = open_text(prediction.read()).structure(all_atoms=True)
    except InputError:  # it is still a model, by its trace
        return Ligands()
    structure.remove_hydrogens()
    structure.remove_alternative_conformations()
    residues = (residue for chain in structure[0] for residue in chain if residue.name in names)
    if not (molecules := [list(residue) for residue in residues if len(residue) in _SIZES]):
        return Ligands()
    formulas = sorted(sorted(atom.element.name for atom in atoms) for atoms in molecules)
    return Ligands(_digest(formulas), _digest(sorted(map(_surroundings, molecules))))


def by_ligands(models: Sequence[Ligands]) -> list[list[int]]:
    """The indexes of the models of each target. A lone ligand that some models lack makes no second one."""
    counts, commonest_of, targets = Counter(models), dict[str, Ligands](), {}
    for ligands, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        commonest = commonest_of.setdefault(ligands.formula, ligands)
        targets[ligands] = commonest if count <= _RARE * counts[commonest] else ligands
    if len(set(targets.values()) - {Ligands()}) < 2:
        return [list(range(len(models)))]
    return grouped(range(len(models)), lambda index: targets[models[index]])


def commonest_ligands(models: Iterable[Ligands]) -> Ligands:
    """Of one target's models, without those that lack any."""
    counts = Counter(one for one in models if one.formula)
    return max(sorted(counts), key=counts.__getitem__, default=Ligands())


def _surroundings(atoms: Sequence[gemmi.Atom]) -> list[int]:
    """A hash for each atom of all that it is bonded to, whatever the atoms' order (Weisfeiler-Lehman)."""
    points = np.array([atom.pos.tolist() for atom in atoms])
    radii = np.array([atom.element.covalent_r for atom in atoms])
    is_bonded = np.linalg.norm(points[:, None] - points, axis=2) < radii[:, None] + radii + _BOND_SLACK
    neighbours = [row.nonzero()[0].tolist() for row in is_bonded]
    labels = [atom.element.atomic_number for atom in atoms]
    for _ in range(_BONDS_FOLLOWED):
        labels = [
            hash((label, *sorted(labels[other] for other in own)))
            for label, own in zip(labels, neighbours, strict=True)
        ]
    return sorted(labels)


def _digest(values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
