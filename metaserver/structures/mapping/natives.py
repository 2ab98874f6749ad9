"""Reference structures: experimental ones are welcome, and a file's first model stands for it.

A file can be read in several ways: as it stands, as each biological assembly, and with its neighbours in the
crystal. `scoring.natives` picks the chains among them that fit a model best.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, starmap
from typing import Literal

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.files import RawFile
from metaserver.structures.io.assemblies import (
    Placement,
    Points,
    assembly_in_models,
    build,
    crystal_neighbours,
    declared_assemblies,
    nearest_placements,
)
from metaserver.structures.io.formats import open_text, parsing
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.io.trace import Trace, trace_of
from metaserver.structures.mapping.chain_assignment import MappedChain, count_contacts, find_chains, ids_of
from metaserver.structures.mapping.infer_target import infer_copies, reference_subunits
from metaserver.structures.mapping.to_target import count_copies, map_to_target
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.experiments import has_experimental_atoms, is_experimental
from metaserver.structures.single_files import noting_others, read_first_model
from metaserver.structures.target import Target

_LEAST_BUILT, _BUILT_PER_CHAIN = 24, 3  # chains of a large assembly: in all, and for each of the target's

Origin = Literal["file", "assembly", "crystal"]


@dataclass(frozen=True, eq=False)
class Assembly:
    """The copies of a target's subunits in one reading of a native's file."""

    origin: Origin
    name: str  # of a biological assembly
    prediction: Prediction
    trace: Trace
    copies: Sequence[MappedChain]  # in order of subunit
    is_whole_file: bool = False  # whether the copies are all the chains that the file has

    def chains_filled(self, target: Target) -> int:
        counts = count_copies(list(self.copies), target)
        return sum(min(count, unit.copies or 1) for count, unit in zip(counts, target.polymers, strict=True))

    def layout(self, target: Target) -> tuple[Target, list[int]]:
        """A target with room for all the copies and for the given one's chains; each chain's copy, or -1."""
        counts = count_copies(list(self.copies), target)
        subunits = tuple(
            replace(unit, copies=max(count, unit.copies or 1))
            for count, unit in zip(counts, target.polymers, strict=True)
        )
        ends = np.cumsum(counts).tolist()
        queues = [iter(range(end - count, end)) for count, end in zip(counts, ends, strict=True)]
        wide = Target(target.id, subunits)
        return wide, [next(queues[chain.subunit], -1) for chain in wide.chains]

    def whole(self, target: Target) -> Model:
        return self.part(*self.layout(target))

    def part(self, target: Target, rows: Sequence[int]) -> Model:
        """With the copy in each of these rows as the target's chain, or none for -1. Its notes say which."""
        chosen = [self.copies[row] if row >= 0 else None for row in rows]
        copies = [copy for copy in chosen if copy]
        names = sorted(ids_of(copies))
        trace = replace(self.trace, chains=tuple(chain for chain in self.trace.chains if chain.id in names))
        model = map_to_target(self.prediction, trace, copies, target, chosen)
        if self.is_whole_file and len(copies) == len(self.copies):
            return model
        chains = f"took chain{'s' * (len(names) > 1)} {', '.join(name or '(blank)' for name in names)}"
        return replace(model, notes=(f"{chains} of {self.description}", *model.notes))

    @property
    def description(self) -> str:
        return {
            "file": "the file as it stands",
            "assembly": f"biological assembly {self.name}",
            "crystal": "the crystal lattice, which no declared assembly confirms",
        }[self.origin]


class Native:
    """InputError if the file holds no structure."""

    def __init__(self, file: RawFile) -> None:
        self._prediction, trace, self._text, others = read_first_model(file, "none")
        self._points = _points_of(trace)
        self._in_models = _assembly_in_models(self._points, others)
        self._trace = trace if self._in_models else noting_others(trace, others)
        self._assemblies: dict[Target, list[Assembly]] = {}

    def as_it_stands(self, target: Target) -> Assembly:
        """InputError if it is of another molecule."""
        copies = find_chains(self._trace, target.subunits)
        if not copies:
            map_structure(self._prediction, self._trace, target)
        is_whole = len(ids_of(copies)) == len(self._trace.chains)
        return Assembly("file", "", self._prediction, self._trace, _by_subunit(copies), is_whole)

    def assemblies(self, target: Target) -> list[Assembly]:
        """The readings that a model of the target may be compared with.

        First come the declared assemblies that have most of the target's chains, then the file. The crystal
        lattice is last, unless a declared assembly has as many of those chains.
        """
        if target not in self._assemblies:
            self._assemblies[target] = self._candidates(target)
        return self._assemblies[target]

    def target_for(self, model: Trace) -> Target:
        """With the residues of either. An experiment's other molecules and further copies are left out."""
        subunits = reference_subunits(self._trace, model)
        target = Target(self._prediction.name, subunits)
        own, wanted = (count_copies(find_chains(trace, subunits), target) for trace in (self._trace, model))
        if any(wanted) and self._may_hold_more:
            kept = [
                replace(unit, copies=count) for unit, count in zip(subunits, wanted, strict=True) if count
            ]
            target = Target(target.id, tuple(kept))
            if any(one.chains_filled(target) > 1 for one in self.assemblies(target)):
                return target
            return Target(target.id, tuple(replace(unit, copies=1) for unit in kept))
        # A complex keeps the model's extra copies too: geometry then picks the ones that face the reference.
        return infer_copies(target, [own, wanted] if sum(own) > 1 else [own])

    @cached_property
    def _may_hold_more(self) -> bool:
        """Whether an experiment, rather than a prediction's task, decided which chains the file has."""
        return (
            is_experimental(self._text.header)
            or has_experimental_atoms(self._trace)
            or bool(self._declared or self._neighbours)
            or (len(self._trace.chains) > 1 and self._lie_apart())
        )

    def _lie_apart(self) -> bool:
        return not any(starmap(count_contacts, combinations(self._trace.chains, 2)))

    def _candidates(self, target: Target) -> list[Assembly]:
        file = self.as_it_stands(target)
        if not target.is_complex:  # symmetry adds no other shape of a chain
            return [file]
        declared = [self._built("assembly", name, one, file, target) for name, one in self._declared.items()]
        most = max(one.chains_filled(target) for one in (file, *declared))
        declared = [one for one in declared if one.chains_filled(target) == most]
        found = declared if any(one.copies == file.copies for one in declared) else [*declared, file]
        if (declared and most == len(target.chains)) or not self._neighbours:
            return found
        crystal = self._built("crystal", "", self._neighbours, file, target)
        return found if declared and crystal.chains_filled(target) <= most else [*found, crystal]

    def _built(
        self,
        origin: Origin,
        name: str,
        placements: Sequence[Placement],
        file: Assembly,
        target: Target,
    ) -> Assembly:
        wanted = ids_of(file.copies)
        used = [one for one in placements if one.chain_id in wanted]
        if not any(one.is_mate for one in used):
            names = {one.chain_id for one in used}
            copies = [copy for copy in file.copies if copy.chain.id in names]
            return Assembly(
                origin,
                name,
                self._prediction,
                self._trace,
                copies,
                file.is_whole_file and copies == file.copies,
            )
        most = max(_LEAST_BUILT, _BUILT_PER_CHAIN * len(target.chains), _BUILT_PER_CHAIN * len(wanted))
        most *= 4 if origin == "crystal" else 1  # it has only chains that touch the file's
        with parsing():
            structure = open_text(self._prediction.read()).structure(all_atoms=True)
            text = build(structure, nearest_placements(used, self._points, most))
        trace = trace_of(text, replace(DEFAULT_LIMITS, residues=most * len(self._trace.ca)))
        trace = replace(trace, notes=self._trace.notes)
        prediction = replace(self._prediction, read=partial(bytes, text))
        return Assembly(origin, name, prediction, trace, _by_subunit(find_chains(trace, target.subunits)))

    @cached_property
    def _declared(self) -> dict[str, list[Placement]]:
        if self._in_models:
            return {"in its MODEL blocks": self._in_models}
        with parsing():
            return declared_assemblies(self._text.symmetry(), self._points)

    @cached_property
    def _neighbours(self) -> list[Placement]:
        with parsing():
            return crystal_neighbours(self._text.symmetry(), self._points)


def map_native(file: RawFile, target: Target) -> Model:
    """The structure on a target, with no model to choose its chains. InputError if it doesn't fit."""
    assembly = Native(file).assemblies(target)[0]
    return map_to_target(assembly.prediction, assembly.trace, list(assembly.copies), target)


def _assembly_in_models(first: Points, others: Sequence[bytes]) -> list[Placement]:
    try:
        return assembly_in_models(first, (_points_of(trace_of(text, DEFAULT_LIMITS)) for text in others))
    except InputError:  # a later model that can't be read is no loss to the first
        return []


def _points_of(trace: Trace) -> Points:
    return {
        name: np.concatenate([chain.ca for chain in trace.chains if chain.id == name], dtype=float)
        for name in dict.fromkeys(chain.id for chain in trace.chains)
    }


def map_structure(prediction: Prediction, trace: Trace, target: Target) -> Model:
    try:
        return map_to_target(prediction, trace, find_chains(trace, target.subunits), target)
    except InputError as error:
        raise InputError(f"{prediction.path}: {error}") from error


def _by_subunit(copies: list[MappedChain]) -> list[MappedChain]:
    return sorted(copies, key=lambda copy: copy.subunit)
