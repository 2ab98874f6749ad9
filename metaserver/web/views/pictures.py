"""The models that the browser draws in 3D, and when it must draw a picture again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import gemmi
import numpy as np

from metaserver.export.chain_names import unused_name
from metaserver.export.structures import as_file
from metaserver.export.superposing import receptor_and_ligand, superpose_on_first
from metaserver.scoring.analysis.clusters import MEASURE, Cluster, Clustering, cluster
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.web.views.names import named_target, short_names
from metaserver.web.views.rows import HEAT_MAP_MODELS, stable_number

LEADERS_SHOWN, MOST_SUPERPOSED = 3, 6
LARGE_CLUSTER = 0.1  # of the models
CARTOON_ATOMS = "N,CA,C,O,P,OP1,OP2,O5',C3',O3',N1,N3"  # the last two end a base's rung


def picture_versions(ranking: Ranking | None) -> dict[str, int]:
    """Part of each picture's address, so that the browser draws it again only when it would differ."""
    positions = [entry.position for entry in ranking.scored[:HEAT_MAP_MODELS]] if ranking else []
    everyone, leaders = hash((*positions[:1], frozenset(positions))), tuple(positions[:LEADERS_SHOWN])
    is_by_cluster = ranking and (ranking.pool.target.interface or not ranking.sample)
    return {"leaders": hash((everyone, leaders) if is_by_cluster else leaders), "heat": everyone}


@dataclass(frozen=True)
class Pose:
    """How a model is drawn when the ranking is on an interface."""

    receptor: list[str]
    ligand: list[str]
    cluster: Cluster | None  # None past the models of the heat map
    poses: int  # how many clusters there are


@dataclass(frozen=True)
class BackboneFile:
    """The atoms that a cartoon needs, with the page's letters and counted along each chain; then ligands."""

    model: str
    number: int
    gdt_ts: float  # to the first of those drawn together
    format: str
    text: str
    short_name: str
    pose: Pose | None
    best_of: Cluster | None = None  # the heat map's cluster that it was chosen to stand for


def backbones(ranking: Ranking, entries: Sequence[Entry] = ()) -> list[BackboneFile]:
    """Each superposed on the first. By default the best of each large cluster or pose, else the leaders."""
    is_on_interface = ranking.pool.target.interface is not None
    clusters: dict[int, Cluster] = {}
    best_of: dict[str, Cluster] = {}
    if is_on_interface:
        found = cluster(ranking, HEAT_MAP_MODELS)
        members = zip(found.entries, found.labels, strict=True)
        clusters = {entry.position: found.clusters[label - 1] for entry, label in members}
        entries = entries or _one_of_each_pose(found)
    elif not entries and not ranking.sample:  # or else the pairs among the leaders would have to be computed
        best_of = {each.best: each for each in _rival_clusters(cluster(ranking, HEAT_MAP_MODELS))}
        entries = [entry for entry in ranking.scored[:HEAT_MAP_MODELS] if entry.name in best_of]
    entries = entries or ranking.scored[:LEADERS_SHOWN]
    structures = [_to_draw(ranking.pool, entry) for entry in entries]
    mappings = superpose_on_first(ranking, entries, structures)
    _turn_to_principal_axes(structures, entries[0])
    to_first = ranking.matrix(MEASURE, entries[1:], entries[:1])[:, 0].tolist() if entries[1:] else []
    gdt_ts = [round(value, 3) for value in (1.0, *to_first)]
    short = short_names(ranking.pool)
    drawn = []
    for row, (entry, structure) in enumerate(zip(entries, structures, strict=True)):
        suffix, text = as_file([structure])
        pose = _pose(ranking, entry, mappings[row].tolist(), clusters) if is_on_interface else None
        name, number = entry.name, stable_number(entry)
        drawn.append(
            BackboneFile(
                name, number, gdt_ts[row], suffix[1:], text, short.get(name, name), pose, best_of.get(name)
            )
        )
    return drawn


def backbone_of(ranking: Ranking, entry: Entry) -> BackboneFile:
    """One model, whole and alone."""
    structures = [_to_draw(ranking.pool, entry)]
    _turn_to_principal_axes(structures, entry)
    suffix, text = as_file(structures)
    return BackboneFile(entry.name, stable_number(entry), 1.0, suffix[1:], text, entry.name, None)


def _rival_clusters(found: Clustering) -> list[Cluster]:
    """The leader's cluster and the largest others, or none if it has no rival.

    The leaders are often copies of each other, and would look like agreement where there is none.
    """
    rivals = [each for each in found.clusters[1:] if each.size >= LARGE_CLUSTER * len(found.entries)]
    rivals.sort(key=lambda each: -each.size)
    return [found.clusters[0], *rivals[: LEADERS_SHOWN - 1]] if rivals else []


def _one_of_each_pose(found: Clustering) -> list[Entry]:
    """The leader's pose and the largest, then the best of those that models share, then lone ones."""
    largest = max(found.clusters, key=lambda each: each.size)
    poses = sorted(found.clusters, key=lambda each: (each.cluster > 1, each is not largest, each.size == 1))
    bests = {each.best for each in poses[:MOST_SUPERPOSED]}
    return [entry for entry in found.entries if entry.name in bests]


def _pose(ranking: Ranking, entry: Entry, mapping: list[int], clusters: dict[int, Cluster]) -> Pose:
    chains = named_target(ranking.pool, entry).chains
    sides = receptor_and_ligand(ranking.pool.target)
    receptor, ligand = (sorted(chains[mapping[chain]].id for chain in side) for side in sides)
    poses = len({each.cluster for each in clusters.values()})
    return Pose(receptor, ligand, clusters.get(entry.position), poses)


def _turn_to_principal_axes(structures: Sequence[gemmi.Structure], first: Entry) -> None:
    """So that the first view is along the shortest axis of what was ranked, where least is hidden."""
    target = first.model.target
    chains = [chain for side in target.interface or [range(len(target.chains))] for chain in side]
    trace = np.vstack([first.model.ca[target.chains[chain].span] for chain in chains]).astype(float)
    trace = trace[~np.isnan(trace[:, 0])]
    if not len(trace):
        return
    centred = trace - trace.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1].T[::-1]
    axes *= np.linalg.det(axes)  # never a mirror image
    motion = gemmi.Transform(gemmi.Mat33(axes.tolist()), gemmi.Vec3(*-axes @ trace.mean(axis=0)))
    for structure in structures:
        structure[0].transform_pos_and_adp(motion)


def _to_draw(pool: Pool, entry: Entry) -> gemmi.Structure:
    model, target = pool.whole.models[entry.position], named_target(pool.whole, entry)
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
