"""A part of the target, such as one domain, to rank on."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import compress, groupby
from string import ascii_letters

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.pair_table import runs
from metaserver.structures.model import Indexes, Model
from metaserver.structures.target import Chain, Labels, Target, residue_label
from metaserver.wording import some_of

_NUMBER = r"(-?\d{1,9})([A-Za-z]?)"
_RESIDUES = re.compile(rf"(?:{_NUMBER}(?:[-–]{_NUMBER})?)?")
FEWEST_RESIDUES = 3


@dataclass(frozen=True, eq=False)
class Region:
    name: str  # in the pool's own chain names and residue numbers
    key: str  # in a normal form without those, so equal regions share stored values
    target: Target  # the part, as a target of its own
    residues: Indexes  # its rows in the whole target's arrays
    chains: tuple[int, ...]  # the whole target's chains that it touches

    def cut(self, model: Model) -> Model:
        return model.take(self.target, self.residues, self.chains)


def parse_region(text: str, target: Target) -> Region:
    """Read `10-120,150-200` or, for a complex, `A:10-120,B`. A chain stands for all its equal copies."""
    chosen = [np.zeros(len(subunit.sequence), bool) for subunit in target.polymers]
    for span in "".join(text.split()).split(","):
        subunit, residues = _parse_span(span, target)
        chosen[subunit][residues] = True
    rows = np.flatnonzero(np.concatenate([chosen[chain.subunit] for chain in target.chains]))
    if len(rows) < FEWEST_RESIDUES:
        raise InputError(f"range {text!r}: a superposition needs at least {FEWEST_RESIDUES} residues")

    kept = [chain for chain in _first_copies(target) if chosen[chain.subunit].any()]
    chains = tuple(index for index, chain in enumerate(target.chains) if chosen[chain.subunit].any())
    part = Target(
        target.id,
        tuple(
            replace(
                target.subunits[chain.subunit],
                sequence="".join(compress(chain.sequence, chosen[chain.subunit])),
            )
            for chain in kept
        ),
        Labels(
            tuple(target.chains[index].id for index in chains),
            tuple(
                tuple(compress(target.residue_numbers[chain.span], chosen[chain.subunit])) for chain in kept
            ),
        ),
    )
    return Region(
        _written(chosen, target), _written(chosen, replace(target, labels=None)), part, rows, chains
    )


def chain_named(name: str, target: Target) -> Chain:
    """In any case, where that is unambiguous."""
    matches = [chain for chain in target.chains if chain.id == name]
    matches = matches or [chain for chain in target.chains if chain.id.lower() == name.lower()]
    if len(matches) != 1:
        names = some_of(sorted(chain.id for chain in target.chains), 12)
        raise InputError(f"{target.id} has no chain {name}; it has {names}")
    return matches[0]


def _parse_span(span: str, target: Target) -> tuple[int, slice]:
    name, colon, residues = span.partition(":")
    if not colon and not any(chain.id == span for chain in target.chains if target.is_complex):
        residues = span.lstrip(ascii_letters)
        name = span.removesuffix(residues)
    if not span or not (match := _RESIDUES.fullmatch(residues)):
        raise InputError(f"range {span!r}: write it as 10-120, or for a complex as A:10-120")
    if not name and len(target.polymers) > 1:
        raise InputError(
            f"range {span!r}: name the chain, as in {min(one.id for one in target.chains)}:{span}"
        )
    try:
        chain = chain_named(name, target) if name else target.chains[0]
    except InputError as error:
        raise InputError(f"range {span!r}: {error}") from error
    if not residues:
        return chain.subunit, slice(None)

    numbers = target.residue_numbers[chain.span]
    first, last = match.group(1, 2), match.group(3, 4) if match[3] else match.group(1, 2)
    # A number without an insertion code takes in all the residues that share it.
    starts, stops = (
        [
            row
            for row, own in enumerate(numbers)
            if own[0] == int(number) and code.upper() in ("", own[1].upper())
        ]
        for number, code in (first, last)
    )
    if not starts or not stops or starts[0] > stops[-1]:
        ends = f"{residue_label(numbers[0])} to {residue_label(numbers[-1])}"
        raise InputError(f"range {span!r}: residues run from {ends}, and both ends must be among them")
    return chain.subunit, slice(starts[0], stops[-1] + 1)


def _first_copies(target: Target) -> list[Chain]:
    return [next(copies) for _, copies in groupby(target.chains, lambda chain: chain.subunit)]


def _written(chosen: list[np.ndarray], target: Target) -> str:
    spans = []
    for chain in _first_copies(target):
        prefix, numbers = (
            f"{chain.id}:" if len(target.polymers) > 1 else "",
            target.residue_numbers[chain.span],
        )
        spans += [
            f"{prefix}{residue_label(numbers[start])}-{residue_label(numbers[stop - 1])}"
            for start, stop in runs(chosen[chain.subunit])
        ]
    return ",".join(spans)
