"""A part of the target, such as one domain or one interface, to rank on."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import compress, groupby
from string import ascii_letters
from weakref import WeakKeyDictionary

import numpy as np

from metaserver.errors import InputError
from metaserver.scoring.interface_chains import copies_in_order
from metaserver.scoring.pair_table import runs
from metaserver.structures.arrays import Indexes, Mask
from metaserver.structures.model import Model
from metaserver.structures.target import Chain, Interface, Labels, Target, residue_label
from metaserver.wording import some_of

_NUMBER = r"(-?\d{1,9})([A-Za-z]?)"
_RESIDUES = re.compile(rf"(?:{_NUMBER}(?:[-–]{_NUMBER})?)?")
FEWEST_RESIDUES = 3
# By region: a search for contacts, which every ranking would otherwise repeat for every model.
_orders: WeakKeyDictionary[Model, dict[str, list[int]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Region:
    name: str  # of the range, in the pool's own chain names and residue numbers; empty without one
    key: str  # in a normal form without those, so equal regions share stored values
    target: Target  # the part, as a target of its own
    residues: Indexes  # its rows in the whole target's arrays
    chains: tuple[int, ...]  # the whole target's chains that it touches
    interface: str = ""  # in the pool's own chain names

    @property
    def description(self) -> str:
        """It follows "ranked on"."""
        words = [self.interface and f"the interface {self.interface}", self.name and f"residues {self.name}"]
        return ", within ".join(filter(None, words))

    def cut(self, model: Model) -> Model:
        return model.take(self.target, *self.places(model))

    def places(self, model: Model) -> tuple[Indexes, tuple[int, ...]]:
        """The residues and the chains of a whole model that make up its part.

        Equal chains change places where need be, so that `target.interface` is this model's interface.
        """
        if not (self.target.interface and self.target.has_equal_chains):
            return self.residues, self.chains
        order = _orders.setdefault(model, {})
        if self.key not in order:
            order[self.key] = copies_in_order(model.take(self.target, self.residues, self.chains))
        rows = [self.residues[self.target.chains[chain].span] for chain in order[self.key]]
        return np.concatenate(rows), tuple(self.chains[chain] for chain in order[self.key])


def parse_region(residue_range: str | None, target: Target, interface: str | None = None) -> Region:
    """Read `10-120,150-200` or, for a complex, `A:10-120,B`. A chain stands for all its equal copies.

    An interface such as `H,L:A` keeps the chains of its sides: whole, unless the range names them.
    """
    chosen = [np.zeros(len(subunit.sequence), bool) for subunit in target.polymers]
    for span in "".join(residue_range.split()).split(",") if residue_range else ():
        subunit, residues = _parse_span(span, target)
        chosen[subunit][residues] = True
    sides = parse_interface(interface, target) if interface else None
    if sides:
        on_a_side = {target.chains[chain].subunit for side in sides for chain in side}
        for chain in first_copies(target):
            if chain.subunit in on_a_side:
                chosen[chain.subunit] |= not chosen[chain.subunit].any()
            elif chosen[chain.subunit].any():
                raise InputError(f"range {residue_range!r}: chain {chain.id} is on no side of {interface}")
    rows = np.flatnonzero(np.concatenate([chosen[chain.subunit] for chain in target.chains]))
    if len(rows) < FEWEST_RESIDUES:
        raise InputError(
            f"range {residue_range!r}: a superposition needs at least {FEWEST_RESIDUES} residues"
        )

    kept = [chain for chain in first_copies(target) if chosen[chain.subunit].any()]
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
    unlabelled = replace(target, labels=None)
    name, key = _written(chosen, target) if residue_range else "", _written(chosen, unlabelled)
    if not sides:
        return Region(name, key, part, rows, chains)
    one, other = (tuple(map(chains.index, side)) for side in sides)
    # Which of a model's equal chains are meant depends on their names.
    key += " " + interface_name(sides, target if part.has_equal_chains else unlabelled)
    part = replace(part, interface=(one, other))
    return Region(name, key, part, rows, chains, interface_name(sides, target))


def parse_interface(text: str, target: Target) -> Interface:
    """Read `H,L:A`, or `HL:A` where that can mean nothing else."""
    if not target.is_complex:
        raise InputError(f"interface {text!r}: {target.id} has a single chain")
    sides = [side.replace(",", " ").split() for side in text.split(":")]
    if len(sides) != 2 or not all(sides):
        example = ":".join(sorted(chain.id for chain in target.chains)[:2])
        raise InputError(
            f"interface {text!r}: write two sides with a colon between them, as in {example} or H,L:A"
        )
    if all(len(chain.id) == 1 for chain in target.chains):
        sides = [list("".join(side)) for side in sides]
    try:
        one, other = ({target.chains.index(chain_named(name, target)) for name in side} for side in sides)
    except InputError as error:
        raise InputError(f"interface {text!r}: {error}") from error
    if both := one & other:
        raise InputError(f"interface {text!r}: chain {target.chains[min(both)].id} is on both sides")
    return tuple(sorted(one)), tuple(sorted(other))


def interface_name(sides: Interface, target: Target) -> str:
    return ":".join(",".join(sorted(target.chains[chain].id for chain in side)) for side in sides)


def chain_named(name: str, target: Target) -> Chain:
    """In any case, where that is unambiguous."""
    matches = [chain for chain in target.chains if chain.id == name]
    matches = matches or [chain for chain in target.chains if chain.id.lower() == name.lower()]
    if len(matches) != 1:
        names = some_of(sorted(chain.id for chain in target.chains), 12)
        raise InputError(f"{target.id} has no chain {name}; it has {names}")
    return matches[0]


def ranges_of(chosen: Mask, target: Target, dash: str = "-") -> dict[str, int]:
    """Each stretch of the chosen residues as `parse_region` reads it, with its length."""
    ranges = {}
    for chain in target.chains:
        prefix, numbers = f"{chain.id}:" if target.is_complex else "", target.residue_numbers[chain.span]
        for start, stop in runs(chosen[chain.span]):
            ends = (residue_label(numbers[row]) for row in sorted({start, stop - 1}))
            ranges[prefix + dash.join(ends)] = stop - start
    return ranges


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


def first_copies(target: Target) -> list[Chain]:
    return [next(copies) for _, copies in groupby(target.chains, lambda chain: chain.subunit)]


def _written(chosen: list[np.ndarray], target: Target) -> str:
    spans = []
    for chain in first_copies(target):
        prefix = f"{chain.id}:" if len(target.polymers) > 1 else ""
        numbers = target.residue_numbers[chain.span]
        spans += [
            f"{prefix}{residue_label(numbers[start])}-{residue_label(numbers[stop - 1])}"
            for start, stop in runs(chosen[chain.subunit])
        ]
    return ",".join(spans)
