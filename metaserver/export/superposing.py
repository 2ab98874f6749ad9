"""Moves models onto the first of them: by the residues that were ranked, or by an interface's receptor."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import gemmi
import numpy as np

from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.runners import Task
from metaserver.scoring.stack import Stack
from metaserver.structures.arrays import Indexes
from metaserver.structures.target import Interface, Target


def receptor_and_ligand(target: Target) -> Interface:
    """The sides of the target's interface. As in DockQ, the receptor is the one with more residues."""
    assert target.interface
    receptor, ligand = sorted(
        target.interface, key=lambda side: -sum(len(target.chains[chain].sequence) for chain in side)
    )
    return receptor, ligand


def superpose_on_first(
    ranking: Ranking, entries: Sequence[Entry], structures: Sequence[gemmi.Structure]
) -> Indexes:
    """Move the structures. Returns (entries, C): each model's chain that lies on each chain of the first."""
    target = ranking.pool.target
    unchanged = np.arange(len(target.chains))[None]
    if len(entries) < 2:
        return unchanged
    stack = Stack.of(target, [entry.model for entry in entries])
    motions, mappings = ranking.pool.engine.runner.submit(
        Task(partial(_motions, stack), "superposition")
    ).result()
    for structure, (rotation, translation) in zip(structures[1:], motions, strict=True):
        structure[0].transform_pos_and_adp(
            gemmi.Transform(gemmi.Mat33(rotation.tolist()), gemmi.Vec3(*translation))
        )
    return np.vstack([unchanged, mappings])


def _motions(stack: Stack) -> tuple[list[tuple[np.ndarray, np.ndarray]], Indexes]:
    from metaserver.geometry.superposition import superpose

    target, others = stack.target, np.arange(1, len(stack.ca))
    chains = np.arange(len(target.chains))
    if target.has_equal_chains:
        mappings = stack.chain_mappings(np.zeros_like(others), others)
    else:
        mappings = np.tile(chains, (len(others), 1))
    fixed = receptor_and_ligand(target)[0] if target.interface else chains
    rows = np.isin(chains, fixed).repeat(np.diff(target.chain_starts))
    moving = zip(stack.ca[1:], stack.residue_mappings(mappings), strict=True)
    return [superpose(ca[mapping[rows]], stack.ca[0, rows]) for ca, mapping in moving], mappings
