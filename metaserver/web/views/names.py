"""What a page calls models and chains."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import groupby
from posixpath import basename, commonprefix, dirname
from weakref import WeakKeyDictionary

import numpy as np

from metaserver.export.chain_names import shared_names
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry
from metaserver.short_names import GAP, shortened
from metaserver.structures.arrays import Indexes
from metaserver.structures.model import Model
from metaserver.structures.target import Labels, Target

LONGEST_NAME = 28
MOST_CHAINS_NAMED = 12
_LAST_WORD = re.compile(r"[^_/]*(_\d*)?$")  # with the start of its number, such as rank_0
_shortened: WeakKeyDictionary[Pool, tuple[object, dict[str, str]]] = WeakKeyDictionary()


def short_names(pool: Pool) -> dict[str, str]:
    """Of those that are too long for a table. A page and each of its pictures ask."""
    names, known = pool.names, _shortened.get(pool.whole)
    if known is None or known[0] is not names:
        known = _shortened[pool.whole] = names, _short_names(pool, names)
    return known[1]


def _short_names(pool: Pool, names: dict[int, str]) -> dict[str, str]:
    """What they all start with is left out."""
    long = {
        name: with_folder(name, pool.models[position])
        for position, name in names.items()
        if len(name) > LONGEST_NAME
    }
    if len(long) > 1 and (start := _LAST_WORD.sub("", commonprefix(list(long.values())))):
        long = {name: GAP + text.removeprefix(start) for name, text in long.items()}
    short = shortened(list(long.values()), LONGEST_NAME)
    return {name: short[text].replace(GAP, "…") for name, text in long.items()}


def with_folder(name: str, model: Model) -> str:
    """Runs whose long names differ in a letter are better told apart by their folders."""
    if len(name) <= LONGEST_NAME or "/" in name:
        return name
    folder = basename(dirname(model.prediction.path))
    return name if folder in name else f"{folder}/{name}"


def leader_name(model: str, target: str) -> str:
    """Beside its target's name, which predictors repeat. What tells samples apart comes last."""
    name = model.replace(f"{target}_", "…", 1) if len(model) > LONGEST_NAME else model
    return name if len(name) <= LONGEST_NAME else "…" + name[-LONGEST_NAME:].split("_", 1)[-1]


def chains_in_words(target: Target) -> str:
    """Such as `A = B, C`, where A and B are equal. Of many chains, only how many there are of each."""
    copies = [
        sorted(chain.id for chain in own) for _, own in groupby(target.chains, lambda each: each.subunit)
    ]
    if len(target.chains) > MOST_CHAINS_NAMED:
        return " + ".join(str(len(own)) for own in copies) + " copies"
    return ", ".join(sorted(" = ".join(own) for own in copies))


def chain_names(pool: Pool, entry: Entry) -> list[str]:
    """For each chain of the whole target, the pool's letter for it in this model, as in downloads."""
    target = pool.whole.target
    names = shared_names(pool.whole.models[entry.position], target)
    unused = (chain.id for chain in target.chains if chain.id not in names)
    return [name or next(unused) for name in names]


def named_target(pool: Pool, entry: Entry) -> Target:
    """The pool's target, or the part that is ranked on, with the letters that it has in this model."""
    target, names = pool.target, chain_names(pool, entry)
    numbers = {chain.subunit: target.residue_numbers[chain.span] for chain in target.chains}
    chains = tuple(names[chain] for chain in whole_chains(pool, entry))
    return replace(target, labels=Labels(chains, tuple(numbers.values())))


def whole_rows(pool: Pool, entry: Entry) -> Indexes:
    """For each residue that is ranked on, its row in this model on the whole target."""
    if pool.region:
        return pool.region.places(pool.whole.models[entry.position])[0]
    return np.arange(pool.target.length)


def whole_chains(pool: Pool, entry: Entry) -> tuple[int, ...]:
    """For each chain that is ranked on, its index in this model on the whole target."""
    if pool.region:
        return pool.region.places(pool.whole.models[entry.position])[1]
    return tuple(range(len(pool.target.chains)))
