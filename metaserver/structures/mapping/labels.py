"""The names that a pool gives the target's chains and residues: those that its files mostly use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from metaserver.structures.model import Model
from metaserver.structures.target import Labels, ResidueNumber, Target

_MOST_ASKED = 25  # models


def labelled(target: Target, models: Sequence[Model]) -> Target:
    """The models may come in any order."""
    models = sorted(models, key=attrgetter("prediction.path", "prediction.server"))
    asked = models[:: -(-len(models) // _MOST_ASKED) or 1]
    plain = replace(target, labels=None)
    residues = tuple(_residue_numbers(plain, subunit, asked) for subunit in range(len(target.polymers)))
    return replace(target, labels=Labels(_chain_names(plain, asked), residues))


def _chain_names(target: Target, models: Sequence[Model]) -> tuple[str, ...]:
    """The commonest full set of names. Equal chains take theirs in alphabetical order."""
    plain, subunits = tuple(chain.id for chain in target.chains), [chain.subunit for chain in target.chains]
    votes = Counter(
        tuple(name for _, name in sorted(zip(subunits, names, strict=True)))
        for model in models
        if len(set(names := [name for name in model.chain_ids if name])) == len(plain)
    )
    return min(votes, key=lambda names: (-votes[names], names != plain, names), default=plain)


def _residue_numbers(target: Target, subunit: int, models: Sequence[Model]) -> tuple[ResidueNumber, ...]:
    """The numbering that over half of the chains keep to, or else the place in the sequence."""
    spans = [chain.span for chain in target.chains if chain.subunit == subunit]
    plain = target.residue_numbers[spans[0]]
    # A number and its insertion code as one integer.
    codes = np.array(
        [model.numbers.astype(np.int64) * 256 + model.insertion_codes.view(np.uint8) for model in models]
    )
    present = np.array([model.present for model in models])
    if not len(models):
        return plain
    codes, present = (np.concatenate([array[:, span] for span in spans]) for array in (codes, present))
    codes, present = codes[present.any(1)], present[present.any(1)]
    offsets = np.where(present, codes - 256 * np.arange(1, len(plain) + 1), 0)
    if 2 * np.count_nonzero(offsets.any(1)) <= len(codes):
        return plain
    agrees = [((codes == own) | ~(present & has)).all(1) for own, has in zip(codes, present, strict=True)]
    best = max(
        range(len(codes)), key=lambda row: (agrees[row].sum(), present[row].sum(), -offsets[row].sum())
    )
    if 2 * agrees[best].sum() <= len(codes):
        return plain
    codes, present = codes[agrees[best]], present[agrees[best]]
    rows = present.any(0).nonzero()[0]
    known = codes[present.argmax(0)[rows], rows]
    # A residue that none of them has counts on from the one before it.
    before = (rows.searchsorted(np.arange(len(plain)), "right") - 1).clip(0)
    filled = (known[before] + 256 * (np.arange(len(plain)) - rows[before])).tolist()
    if len(set(filled)) < len(filled):
        return plain
    return tuple((code >> 8, chr(code & 255).strip("\0")) for code in filled)
