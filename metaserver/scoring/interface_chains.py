"""Which chains of a model touch, and which of its equal chains make the interface that a user named."""

from __future__ import annotations

from itertools import product

import numpy as np

from metaserver.geometry.interfaces.confidence import chain_pair_cutoffs, contacts_among
from metaserver.structures.arrays import Indexes
from metaserver.structures.model import Model


def chain_contacts(model: Model) -> Indexes:
    """(C, C) how many pairs of residues touch, for each two chains."""
    chains = len(model.target.chains)
    one, other = model.target.chain_of_row[residue_contacts(model)].T
    counts = np.bincount(one * chains + other, minlength=chains**2).reshape(chains, chains)
    return counts + counts.T


def residue_contacts(model: Model) -> Indexes:
    """(N, 2) residues of different chains that touch, the earlier first. The daemon calls it: no kernel."""
    from scipy.spatial import KDTree

    cutoffs, present = chain_pair_cutoffs(model.target.nucleic_chains), np.flatnonzero(model.present)
    near = present[KDTree(model.cb[present]).query_pairs(cutoffs.max(), output_type="ndarray")]
    return contacts_among(near, model.cb, model.target.chain_starts, cutoffs)


def copies_in_order(model: Model) -> list[int]:
    """For each chain of the model's target, the copy to put there so that it has `target.interface`.

    If one side's chains have no copies, the other side is the copy that it touches most. Otherwise, as in a
    homomer, the model's own names decide, unless those chains don't touch.
    """
    chains, sides = model.target.chains, model.target.interface
    assert sides
    copies = [[row for row, other in enumerate(chains) if other.subunit == one.subunit] for one in chains]
    contacts, named = chain_contacts(model), _by_name(model, copies)
    # Which copy a lone partner binds is a matter of naming. Among many copies, names tell interfaces apart.
    names_count = all(any(len(copies[chain]) > 1 for chain in side) for side in sides)

    def merit(choice: dict[int, int], touching: int) -> tuple[bool, int, bool]:
        is_named = all(named[chain] == copy for chain, copy in choice.items())
        return names_count and is_named and touching > 0, touching, is_named

    first_pairs = (
        {one: copy, other: partner}
        for one, other in product(*sides)
        for copy, partner in product(copies[one], copies[other])
        if copy != partner
    )
    chosen = max(first_pairs, key=lambda choice: merit(choice, contacts[tuple(choice.values())]))
    on_a_side = {*sides[0], *sides[1]}
    while waiting := on_a_side - chosen.keys() or set(range(len(chains))) - chosen.keys():
        touching = contacts[list(chosen.values())].sum(axis=0)
        options = (
            {chain: copy}
            for chain in sorted(waiting)
            for copy in copies[chain]
            if copy not in chosen.values()
        )
        chosen |= max(options, key=lambda choice: merit(choice, touching[list(choice.values())].sum()))
    return [chosen[chain] for chain in range(len(chains))]


def _by_name(model: Model, copies: list[list[int]]) -> list[int]:
    """The copy that has each chain's name in the model's file, or else the one in its place."""
    named = []
    for row, (chain, group) in enumerate(zip(model.target.chains, copies, strict=True)):
        own = {model.chain_ids[copy]: copy for copy in group}
        has_the_names = own.keys() == {model.target.chains[copy].id for copy in group}
        named.append(own[chain.id] if has_the_names else row)
    return named
