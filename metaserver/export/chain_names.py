"""What a model's chains are called in a file that is written."""

from __future__ import annotations

from collections.abc import Container, Iterable
from itertools import count, groupby

from metaserver.structures.model import Model
from metaserver.structures.target import Target, letters


def own_names(model: Model, target: Target) -> list[str]:
    """For each target chain, the name in the model's own file, if that tells its chains apart."""
    names = [name for name in model.chain_ids if name is not None]
    if all(names) and len(set(names)) == len(names):
        return [name or "" for name in model.chain_ids]
    return shared_names(model, target)


def shared_names(model: Model, target: Target) -> list[str]:
    """For each target chain, a name of the target's. Equal chains keep their own if the target has them."""
    names = []
    for _, copies in groupby(enumerate(target.chains), lambda each: each[1].subunit):
        indexes = [index for index, _ in copies]
        shared = [target.chains[index].id for index in indexes]
        own = [model.chain_ids[index] for index in indexes]
        present = [name for name in own if name is not None]
        if len(set(present) & set(shared)) == len(present):
            names += [name or "" for name in own]
        else:
            order = sorted(range(len(own)), key=lambda copy: (own[copy] is None, own[copy] or ""))
            names += [shared[order.index(copy)] for copy in range(len(own))]
    return names


def renaming(own_and_new: Iterable[tuple[str | None, str]]) -> list[str]:
    """A remark, if any chain has a new name."""
    changes = sorted({f"{new} was {own or 'blank'}" for own, new in own_and_new if own not in (new, None)})
    return [f"Chains are renamed: {', '.join(changes)}."] if changes else []


def unused_name(taken: Container[str]) -> str:
    return next(name for name in map(letters, count()) if name not in taken)
