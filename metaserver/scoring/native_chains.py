"""Which chains of an assembly to hold against a model's: those with the highest sum of DockQ over interfaces.

That is the DockQ program's choice. It tries every mapping. Here each pair of the model's chains is scored
once against each interface of the assembly, and mappings are sums from that table.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from metaserver.structures.arrays import Doubles, Floats, Indexes, Mask
from metaserver.structures.target import Chain, Target

ACCEPTABLE_DOCKQ = 0.23
_KEPT_MAPPINGS = 1024  # at each step: up to six equal chains, that is all of them
_ALL_PAIRS_UP_TO = 8  # chains; in a larger model only those that are near each other can earn anything
_NEAR = 10.0  # Å between atoms
# Beside DockQ: first fill each chain that the model has, and in a tie take chains that touch, and early ones.
_FILLED, _TOUCHING, _EARLY = 1000.0, 1e-6, 1e-3


class ChainChoice(NamedTuple):
    chains: tuple[int, ...]  # the assembly's chain for each of the model's
    total: float  # of DockQ
    interfaces: int  # among those chains of the assembly

    @property
    def is_acceptable(self) -> bool:
        return 0 < self.interfaces <= self.total / ACCEPTABLE_DOCKQ


def choose_chains(
    target: Target, models: list[Floats], assembly: Target, atoms: Floats, places: Indexes
) -> list[ChainChoice]:
    """For each model's (A, 3) atoms. `places` gives the order of the assembly's chains in their file."""
    interfaces = _touching(assembly, atoms)
    column_of = np.zeros((len(places),) * 2, np.intp)  # the table's first row and column stand for no pair
    for number, (one, other) in enumerate(interfaces):
        column_of[one, other], column_of[other, one] = 2 * number + 1, 2 * number + 2
    is_same_subunit = np.equal.outer(
        *([chain.subunit for chain in each.chains] for each in (target, assembly))
    )
    choices = []
    for model in models:
        is_filled = np.outer(_present(target, model), _present(assembly, atoms))
        bonus = np.where(is_same_subunit, _FILLED * is_filled - _EARLY * places / len(places), -np.inf)
        if not interfaces:
            bonus += _chain_fits(target, model, assembly, atoms)
        row_of, table = _dockq_table(target, model, assembly, atoms, places, interfaces)
        table[:, 1:] += _TOUCHING
        chains = _best_mapping(table, row_of, column_of, bonus)
        columns = column_of[np.ix_(chains, chains)]
        total = float(table[row_of, columns].sum()) / 2
        choices.append(ChainChoice(tuple(chains.tolist()), total, int(np.count_nonzero(columns)) // 2))
    return choices


def _dockq_table(
    target: Target,
    model: Floats,
    assembly: Target,
    atoms: Floats,
    places: Indexes,
    interfaces: list[tuple[int, int]],
) -> tuple[Indexes, Doubles]:
    """A row for each ordered pair of the model's chains: DockQ against each interface, both ways round."""
    from metaserver.geometry.interfaces.dockq import dockq

    chains = target.chains
    if len(chains) <= _ALL_PAIRS_UP_TO:
        pairs = list(permutations(range(len(chains)), 2))
    else:
        pairs = [pair for near in _touching(target, model, _NEAR) for pair in (near, near[::-1])]
    row_of = np.zeros((len(chains),) * 2, np.intp)
    for row, (one, other) in enumerate(pairs, 1):
        row_of[one, other] = row
    table = np.zeros((len(pairs) + 1, 2 * len(interfaces) + 1))

    by_subunits = defaultdict(list)
    for number, (one, other) in enumerate(interfaces):
        by_subunits[assembly.chains[one].subunit, assembly.chains[other].subunit].append(number)
    for subunits, numbers in by_subunits.items():
        own = [pair for pair in pairs if (chains[pair[0]].subunit, chains[pair[1]].subunit) == subunits]
        if not own:
            continue
        references = [interfaces[number] for number in numbers]
        stack = np.array(
            [_atoms_of(assembly, atoms, pair) for pair in references]
            + [_atoms_of(target, model, pair) for pair in own]
        )
        order = np.array([places[list(pair)] for pair in references] + own)
        dimer = _dimer(target, subunits)
        rows, columns = np.indices((len(own), len(references))).reshape(2, -1)
        layout = dimer.atoms.names, dimer.atoms.starts, dimer.chain_starts
        scores = dockq(stack, *layout, columns, rows + len(references), [([0], [1])], order).dockq[:, 0]
        (one, other), first_way = np.array(own)[rows].T, 2 * np.array(numbers)[columns] + 1
        table[row_of[one, other], first_way] = table[row_of[other, one], first_way + 1] = np.fmax(scores, 0)
    return row_of, table


def _chain_fits(target: Target, model: Floats, assembly: Target, atoms: Floats) -> Doubles:
    """From 0 to 1 for each two copies of a subunit. It decides where the assembly has no interface."""
    from metaserver.geometry.rmsd import rmsd

    fits = np.zeros((len(target.chains), len(assembly.chains)))
    for one, other in np.ndindex(fits.shape):
        if target.chains[one].subunit == assembly.chains[other].subunit:
            pair = np.array([_atoms_of(target, model, (one,)), _atoms_of(assembly, atoms, (other,))])
            fits[one, other] = np.fmax(1 / (1 + rmsd(pair, np.array([0]), np.array([1]))[0]), 0)
    return fits


def _best_mapping(table: Doubles, row_of: Indexes, column_of: Indexes, bonus: Doubles) -> Indexes:
    """A beam search. Each step adds the model's chain that can earn most with those already mapped."""
    promise, order = table.max(1)[row_of], list[int]()
    mappings, totals = np.zeros((1, 0), np.intp), np.zeros(1)
    for _ in range(len(row_of)):
        gains = promise[order].sum(0) if order else promise.sum(0)
        gains[order] = -1
        chain = int(gains.argmax())
        extended = totals[:, None] + bonus[chain]
        for step, earlier in enumerate(order):
            extended += table[row_of[earlier, chain]][column_of][mappings[:, step]]
        np.put_along_axis(extended, mappings, -np.inf, axis=1)
        best = np.argsort(-extended, axis=None, kind="stable")[:_KEPT_MAPPINGS]
        parents, added = np.divmod(best[np.isfinite(extended.ravel()[best])], len(column_of))
        mappings, totals = np.column_stack([mappings[parents], added]), extended[parents, added]
        order.append(chain)
    return mappings[0, np.argsort(order)]


def _touching(target: Target, atoms: Floats, *cutoff: float) -> list[tuple[int, int]]:
    from metaserver.geometry.interfaces.contacts import ResiduePairs

    near = ResiduePairs.find(atoms[None], target.atoms.starts, target.chain_starts, *cutoff)
    one, other = target.chain_of_row[near.lower], target.chain_of_row[near.upper]
    return sorted(set(zip(one.tolist(), other.tolist(), strict=True)))


def _dimer(target: Target, subunits: tuple[int, int]) -> Target:
    return Target("", tuple(replace(target.polymers[subunit], copies=1) for subunit in subunits))


def _span(target: Target, chain: Chain) -> slice:
    return slice(target.atoms.starts[chain.start], target.atoms.starts[chain.stop])


def _atoms_of(target: Target, atoms: Floats, chains: tuple[int, ...]) -> Floats:
    return np.concatenate([atoms[_span(target, target.chains[chain])] for chain in chains])


def _present(target: Target, atoms: Floats) -> Mask:
    return np.array([not np.isnan(atoms[_span(target, chain), 0]).all() for chain in target.chains])
