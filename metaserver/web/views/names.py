"""What a page calls models and chains."""

from __future__ import annotations

from collections.abc import Iterable

from metaserver.export.chain_names import shared_names
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import Entry
from metaserver.short_names import GAP, shortened

LONGEST_NAME = 28


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Of those that are too long for a table."""
    long = [name for name in names if len(name) > LONGEST_NAME]
    return {name: short.replace(GAP, "…") for name, short in shortened(long, LONGEST_NAME).items()}


def chain_names(pool: Pool, entry: Entry) -> list[str]:
    """For each chain of the whole target, the pool's letter for it in this model, as in downloads."""
    target = pool.whole.target
    names = shared_names(pool.whole.models[entry.position], target)
    unused = (chain.id for chain in target.chains if chain.id not in names)
    return [name or next(unused) for name in names]


def whole_chains(pool: Pool, entry: Entry) -> tuple[int, ...]:
    """For each chain that is ranked on, its index in this model on the whole target."""
    if pool.region:
        return pool.region.places(pool.whole.models[entry.position])[1]
    return tuple(range(len(pool.target.chains)))
