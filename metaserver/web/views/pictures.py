"""What the browser draws: the heat map, and models in 3D."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np

from metaserver.export.chain_names import unused_name
from metaserver.export.structures import as_file, superpose_on_first
from metaserver.scoring.analysis.clusters import MEASURE, cluster
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.model import Model
from metaserver.structures.target import Target
from metaserver.web.views.rows import stable_number

HEAT_MAP_MODELS = 300
LEADERS_SHOWN, MOST_SUPERPOSED = 3, 6
CARTOON_ATOMS = "N,CA,C,O,P,OP1,OP2,O5',C3',O3',N1,N3"  # the last two end a base's rung


def picture_versions(ranking: Ranking | None) -> dict[str, int]:
    """Part of each picture's address, so that the browser draws it again only when it would differ."""
    positions = [entry.position for entry in ranking.scored[:HEAT_MAP_MODELS]] if ranking else []
    return {"leaders": hash(tuple(positions[:LEADERS_SHOWN])), "heat": hash(frozenset(positions))}


@dataclass(frozen=True)
class HeatMap:
    """The best models, with similar ones side by side. Cluster 1 holds the leader."""

    similarity: str
    models: list[str]
    clusters: list[int]
    values: list[list[float]]


def heat_map(ranking: Ranking) -> HeatMap:
    found = cluster(ranking, HEAT_MAP_MODELS)
    if not found.entries:
        return HeatMap(found.measure, [], [], [])
    order = list(found.order)
    if order.index(0) > len(order) / 2:  # the leader belongs near the top left
        order.reverse()
    return HeatMap(
        found.measure,
        [found.entries[index].name for index in order],
        [found.labels[index] for index in order],
        found.similarity[np.ix_(order, order)].astype(float).round(3).tolist(),
    )


@dataclass(frozen=True)
class BackboneFile:
    """The atoms that a cartoon needs, named and numbered as the target, and then the ligands."""

    model: str
    number: int
    gdt_ts: float  # to the first of those drawn together
    format: str
    text: str


def backbones(ranking: Ranking, entries: Sequence[Entry]) -> list[BackboneFile]:
    """Each superposed on the first."""
    whole = ranking.pool.whole
    models = [whole.models[entry.position] for entry in entries]
    structures = [_to_draw(model, whole.target) for model in models]
    superpose_on_first(ranking, entries, structures)
    likeness = (
        [1.0, *ranking.matrix(MEASURE, entries[1:], entries[:1])[:, 0].tolist()] if entries[1:] else [1.0]
    )
    drawn = []
    for entry, structure, gdt_ts in zip(entries, structures, likeness, strict=True):
        suffix, text = as_file([structure])
        drawn.append(
            BackboneFile(entry.name, stable_number(entry), round(gdt_ts, 3), suffix.lstrip("."), text)
        )
    return drawn


def _to_draw(model: Model, target: Target) -> gemmi.Structure:
    structure = all_atoms(model, target)
    gemmi.Selection(f"//*/*/{CARTOON_ATOMS}").remove_not_selected(structure)
    if model.ligands:
        chain = structure[0].add_chain(gemmi.Chain(unused_name({chain.id for chain in target.chains})))
        for number, ligand in enumerate(model.ligands, 1):
            residue = gemmi.Residue()
            # Cut to what a PDB file has room for.
            residue.name, residue.seqid, residue.het_flag = ligand.name[:3], gemmi.SeqId(number, " "), "H"
            for name, element, position in zip(
                ligand.atom_names, ligand.elements, ligand.positions.tolist(), strict=True
            ):
                atom = gemmi.Atom()
                atom.name, atom.element, atom.pos = (
                    name[:4],
                    gemmi.Element(element),
                    gemmi.Position(*position),
                )
                residue.add_atom(atom)
            chain.add_residue(residue)
    return structure
