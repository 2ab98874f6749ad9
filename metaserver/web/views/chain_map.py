"""One model's chains as a map, with the probability that each contact between them is right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import cos, pi, sin, sqrt

import numpy as np

from metaserver.scoring.estimates.interfaces import InterfaceEstimate, interface_estimates
from metaserver.scoring.estimates.wording import LIKELY, UNLIKELY
from metaserver.scoring.interface_chains import chain_contacts, residue_contacts
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.region import ranges_of
from metaserver.structures.arrays import Indexes
from metaserver.structures.target import Interface, Target
from metaserver.web.views.names import chain_names, named_target, whole_chains

RING = 36  # the radius that the chains stand on, in a box from -50 to 50


@dataclass(frozen=True)
class ChainNode:
    name: str
    kind: str
    residues: int
    x: float
    y: float
    radius: float
    side: int  # 1 or 2 in the interface that is ranked on, else 0
    is_modelled: bool


@dataclass(frozen=True)
class Contact:
    name: str  # such as H,L:A
    estimate: InterfaceEstimate
    residues: Indexes  # the rows of the whole target that touch the other side
    ranges: Sequence[str]  # the same in words
    lines: Sequence[tuple[ChainNode, ChainNode]]
    is_ranked_on: bool


@dataclass(frozen=True)
class ChainMap:
    chains: Sequence[ChainNode]  # by name
    contacts: Sequence[Contact]  # the one that is ranked on, and then the least likely first
    loose: Sequence[str]  # chains that touch no other
    grouping: str | None  # the two bodies that its likely contacts make, if one has several chains
    renamed: Sequence[tuple[str, str]]  # the name on the page, and in the model's file


def likelihood(probability: float | None) -> tuple[str, str]:
    """Its tone in the stylesheet, and its words."""
    if probability is None or probability != probability:
        return "", "No estimate"
    if probability >= LIKELY:
        return "good", "Probably right"
    return ("warn", "Uncertain") if probability >= UNLIKELY else ("bad", "Probably wrong")


def chain_map(ranking: Ranking, entry: Entry, of_whole: Ranking | None = None) -> ChainMap:
    """`of_whole` ranks the whole target. It speaks for the contacts that `ranking` leaves out."""
    pool = ranking.pool
    model, target, own = pool.whole.models[entry.position], pool.whole.target, whole_chains(pool, entry)
    estimates: dict[Interface, InterfaceEstimate] = {}
    if of_whole and pool.region and entry.position in of_whole.by_position:
        (found,) = interface_estimates(of_whole, [of_whole.by_position[entry.position]])
        estimates = {each.sides: each for each in found}
    ranked_on: Interface | None = None
    for each in interface_estimates(ranking, [entry])[0]:
        one, other = (tuple(own[chain] for chain in side) for side in each.sides)
        for chain, partner in product(one, other):
            estimates.pop(((min(chain, partner),), (max(chain, partner),)), None)
        estimates[one, other] = each
        ranked_on = (one, other) if pool.target.interface else None

    names, touching = chain_names(pool, entry), chain_contacts(model)
    is_modelled = np.logical_or.reduceat(model.present, target.chain_starts[:-1]).tolist()
    nodes = _nodes(target, names, touching, ranked_on, is_modelled)
    pairs = residue_contacts(model)
    chain_pairs = np.searchsorted(target.chain_starts, pairs, "right") - 1

    def contact(sides: Interface) -> Contact:
        is_across = np.isin(chain_pairs, sides[0]).any(1) & np.isin(chain_pairs, sides[1]).any(1)
        lines = [(nodes[one], nodes[other]) for one, other in product(*sides) if touching[one, other]]
        labels = [",".join(sorted(names[chain] for chain in side)) for side in sides]
        name = ":".join(labels if sides == ranked_on else sorted(labels))
        rows = np.unique(pairs[is_across])
        ranges = ranges_of(np.isin(np.arange(target.length), rows), named_target(pool.whole, entry), "–")
        by_chain = sorted(ranges, key=lambda each: each.partition(":")[0])
        return Contact(name, estimates[sides], rows, by_chain, lines, sides == ranked_on)

    return ChainMap(
        sorted(nodes, key=lambda node: node.name),
        sorted(map(contact, estimates), key=_worst_first),
        sorted(node.name for node, row in zip(nodes, touching, strict=True) if node.is_modelled > row.any()),
        None if ranked_on else _grouping(estimates, names),
        _renamed(names, model.chain_ids),
    )


def _renamed(names: Sequence[str], in_file: Sequence[str | None]) -> list[tuple[str, str]]:
    return sorted(
        (name, f"part of {own}" if in_file.count(own) > 1 else own)
        for name, own in zip(names, in_file, strict=True)
        if own and own != name
    )


def _worst_first(contact: Contact) -> tuple[bool, float, str]:
    return not contact.is_ranked_on, float(np.nan_to_num(contact.estimate.probability, nan=2)), contact.name


def _nodes(
    target: Target,
    names: Sequence[str],
    touching: np.ndarray,
    sides: Interface | None,
    is_modelled: list[bool],
) -> list[ChainNode]:
    """On a ring, each beside the chain that it touches most, so that few lines cross. Three never do."""
    count = len(names)
    order = sorted(range(count), key=names.__getitem__)[: count if count <= 3 else 1]
    while waiting := [chain for chain in range(count) if chain not in order]:
        order.append(max(waiting, key=lambda chain: touching[order[-1], chain]))
    longest, largest = max(len(chain.sequence) for chain in target.chains), min(13, 62 / count)
    nodes = []
    for index, chain in enumerate(target.chains):
        angle = 2 * pi * (order.index(index) - 0.5) / count
        x, y = round(RING * sin(angle), 1), round(-RING * cos(angle), 1)
        radius = round(largest * max(0.65, sqrt(len(chain.sequence) / longest)), 1)
        side = next((number for number, side in enumerate(sides or (), 1) if index in side), 0)
        nodes.append(
            ChainNode(names[index], chain.kind, len(chain.sequence), x, y, radius, side, is_modelled[index])
        )
    return nodes


def _grouping(estimates: dict[Interface, InterfaceEstimate], names: Sequence[str]) -> str | None:
    bodies = {chain: frozenset([chain]) for chain in range(len(names))}
    for ((one, *_), (other, *_)), estimate in estimates.items():
        if estimate.probability >= LIKELY:
            joined = bodies[one] | bodies[other]
            bodies |= dict.fromkeys(joined, joined)
    sides = sorted({",".join(sorted(names[chain] for chain in body)) for body in bodies.values()})
    return ":".join(sorted(sides, key=len, reverse=True)) if len(sides) == 2 < len(names) else None
