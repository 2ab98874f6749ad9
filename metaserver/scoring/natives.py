"""Models against a native: each with the part of the native that fits it best."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import comb

import numpy as np

from metaserver.hookspecs import Floats, Indexes, Model, Target
from metaserver.scoring.calls import compare_chain_pairs, compare_residues
from metaserver.scoring.engine import Engine
from metaserver.scoring.native_chains import ChainChoice, choose_chains
from metaserver.scoring.pair_tasks import PairTasks
from metaserver.scoring.pool import Pool
from metaserver.scoring.runners import Task, run_all
from metaserver.scoring.stack import models_at_once
from metaserver.structures.mapping.native_copies import native_copies
from metaserver.structures.mapping.natives import Assembly, Native

_MODELS_PER_TASK = 16


@dataclass(frozen=True)
class NativeFit:
    """Chain i of `parts[m]` goes with chain i of `models[m]`. Models that take the same part share it."""

    engine: Engine
    target: Target
    models: Sequence[Model]
    parts: Sequence[Model]
    assemblies: Sequence[Assembly]  # which each part is from

    def by_part(self) -> Iterator[tuple[Model, list[int]]]:
        """Each distinct part, and the rows of its models."""
        rows = defaultdict(list)
        for row, part in enumerate(self.parts):
            rows[part].append(row)
        return iter(rows.items())

    def scores(self, measures: Sequence[str]) -> dict[str, Floats]:
        """(M,) for each measure, in its own range; NaN where it does not apply."""
        scores = {name: np.full(len(self.models), np.nan, np.float32) for name in measures}
        declared = self.engine.registry.measures
        compare = partial(self.engine.compare, self.target, against_native=True, is_matched=True)
        for part, rows in self.by_part():
            is_one_chain = sum(name is not None for name in part.chain_ids) == 1
            names = [name for name in measures if not (is_one_chain and declared.named(name).complexes_only)]
            for name, values in compare([self.models[row] for row in rows], [part], names).items():
                scores[name][rows] = values[:, 0]
        return scores

    def by_residue(self, measure: str) -> Floats:
        """(M, L) from 0 to 1; NaN where the model or the native lacks the residue."""
        values = self._details(measure, compare_residues, self.target.length)
        values[~np.array([part.present for part in self.parts])] = np.nan
        return values

    def by_chain_pair(self, measure: str) -> Floats:
        """(M, K) in the measure's own range, in the order of `itertools.combinations` of the chains."""
        return self._details(measure, compare_chain_pairs, comb(len(self.target.chains), 2))

    def _details(self, measure: str, compare: Callable[..., Floats], width: int) -> Floats:
        registry, values = self.engine.registry, np.full((len(self.models), width), np.nan, np.float32)
        if not registry.measures.named(measure).applies_to(self.target) or not width:
            return values

        calls = [self.engine.details(compare, measure, against_native=True)]
        for part, rows in self.by_part():
            models = [part, *(self.models[row] for row in rows)]
            tasks = PairTasks(
                registry, self.engine.runner, self.target, models, len(rows), True, is_matched=True
            )
            for _, pairs, finished in tasks.run(tasks.grids(1, width), calls):
                values[np.array(rows)[pairs.first - 1]] = finished.result()
        return values


def fit_native(engine: Engine, native: Native, target: Target, models: Sequence[Model]) -> NativeFit:
    """InputError if the native is of another molecule."""
    assemblies = native.assemblies(target)
    if len(assemblies) == 1 and not target.has_equal_chains and _has_no_choice(assemblies[0], target):
        rows = _copy_rows(assemblies[0], target)
        chosen = [(assemblies[0], tuple(rows.tolist()))] * len(models)
    elif target.is_complex:
        found = {assembly: _choices(engine, assembly, target, models) for assembly in assemblies}
        candidates = _comparable(found, target)
        chosen = [_best(candidates, [found[one][row] for one in candidates]) for row in range(len(models))]
    else:
        chosen = [(assemblies[0], (row,)) for row in _best_copies(engine, assemblies[0], target, models)]
    part = cache(lambda assembly, rows: assembly.part(target, rows))
    return NativeFit(engine, target, models, [part(*one) for one in chosen], [one[0] for one in chosen])


def positions_of_native(pool: Pool, native: Native) -> list[int]:
    """Those among the pool's models that are the native itself."""
    positions = list(pool.names)
    return [positions[row] for row in native_copies(native, [pool.models[each] for each in positions])]


def _has_no_choice(assembly: Assembly, target: Target) -> bool:
    return len(assembly.copies) == assembly.chains_filled(target)


def _copy_rows(assembly: Assembly, target: Target) -> Indexes:
    return np.array(assembly.layout(target)[1])


def _best_copies(engine: Engine, assembly: Assembly, target: Target, models: Sequence[Model]) -> list[int]:
    """By TM-score times length, so that a copy gains nothing from having fewer residues."""
    copies = [assembly.part(target, [row]) for row in range(len(assembly.copies))]
    scores = engine.compare(target, models, copies, ["tm-score"], against_native=True)["tm-score"]
    return (scores * [copy.present.sum() for copy in copies]).argmax(1).tolist()


def _choices(
    engine: Engine, assembly: Assembly, target: Target, models: Sequence[Model]
) -> list[ChainChoice]:
    """Their chains are rows of the assembly's copies."""
    whole, rows = assembly.whole(target), _copy_rows(assembly, target)
    places = np.argsort(np.argsort(np.where(whole.present, whole.source_rows, 2**30)[_firsts(whole)]))
    size = min(_MODELS_PER_TASK, models_at_once(target, {"atoms"}))

    def task(start: int) -> Task[list[ChainChoice]]:
        atoms = [model.atoms for model in models[start : start + size]]
        call = partial(choose_chains, target, atoms, whole.target, whole.atoms, places)
        return Task(call, "chain matching", priority="bulk", is_block=True)

    tasks = ((start, task(start)) for start in range(0, len(models), size))
    found = {start: finished.result() for start, finished in run_all(engine.runner, tasks)}
    return [
        choice._replace(chains=tuple(rows[list(choice.chains)].tolist()))
        for start in sorted(found)
        for choice in found[start]
    ]


def _firsts(model: Model) -> list[int]:
    """The first residue that the model has of each chain."""
    return [chain.start + int(model.present[chain.span].argmax()) for chain in model.target.chains]


def _comparable(found: Mapping[Assembly, Sequence[ChainChoice]], target: Target) -> list[Assembly]:
    """Those that have most of the target's chains, so that all models are held to the same number.

    The lattice counts only if some model has one of its interfaces: the file may be cut from a larger one.
    """
    credible = [
        assembly
        for assembly, choices in found.items()
        if assembly.origin != "crystal" or any(choice.is_acceptable for choice in choices)
    ]
    most = max(assembly.chains_filled(target) for assembly in credible)
    return [assembly for assembly in credible if assembly.chains_filled(target) == most]


def _best(assemblies: Sequence[Assembly], choices: Sequence[ChainChoice]) -> tuple[Assembly, tuple[int, ...]]:
    """Chains may touch only because of how the crystal packs, and a wrong model must not gain from that.

    So a pair outside the declared assemblies counts only as a further copy of an interface that the model
    has right. Where none is declared, a symmetry mate counts only for a model that has that interface.
    """
    declared = [row for row, assembly in enumerate(assemblies) if assembly.origin == "assembly"]

    def merit(row: int) -> tuple[bool, bool, float]:
        is_trusted = {
            "assembly": True,
            "file": not declared or any(choices[other].is_acceptable for other in declared),
            "crystal": choices[row].is_acceptable,
        }[assemblies[row].origin]
        return choices[row].interfaces > 0, is_trusted, round(choices[row].total, 3)

    row = max(range(len(choices)), key=merit)
    return assemblies[row], choices[row].chains
