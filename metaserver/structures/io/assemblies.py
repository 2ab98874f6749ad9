"""The biological assembly that an experimental structure declares."""

from __future__ import annotations

from dataclasses import dataclass

import gemmi


@dataclass(frozen=True)
class Assembly:
    chain_ids: frozenset[str]
    needs_symmetry: bool  # whether it has chains in places where the file has none


def first_assembly(structure: gemmi.Structure) -> Assembly | None:
    if not structure.assemblies:
        return None
    parts = structure.assemblies[0].generators
    # PDB files list chains, and mmCIF files their subchains.
    subchains = {name for part in parts for name in part.subchains}
    chain_ids = {name for part in parts for name in part.chains}
    chain_ids.update(
        chain.name for model in structure for chain in model if len(chain) and chain[0].subchain in subchains
    )
    moves = (operator.transform for part in parts for operator in part.operators)
    return Assembly(frozenset(chain_ids), not all(move.is_identity() for move in moves))
