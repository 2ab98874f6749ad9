"""The pools that plugins are tried on: an ordinary one, and the awkward ones that a season brings."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache

import gemmi

from metaserver.contract.measure import Measure
from metaserver.structures.files import RawFile
from metaserver.structures.model import Model
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.structures.target import Target
from metaserver.testing.duplexes import duplex_pool
from metaserver.testing.pools import SimulatedPool, simulated_pool

Keeps = Callable[[str, int], bool]  # by chain and residue number


@dataclass(frozen=True)
class Sample:
    """The first model is always whole."""

    situation: str
    target: Target
    models: list[Model]
    moved: list[Model]  # the same, each turned and shifted in its own way

    @property
    def names(self) -> list[str]:
        return [model.prediction.name for model in self.models]


def samples(measures: Iterable[Measure] = ()) -> list[Sample]:
    """The ordinary pool comes first. They are copies, so one faulty plugin can't spoil another's check."""
    pools = deepcopy(_samples())
    if any(measure.nucleic_only for measure in measures):
        pools.append(_sample("an RNA duplex", duplex_pool(), {1: lambda chain, number: number > 3}))
    return pools


@cache
def _samples() -> list[Sample]:
    fragments: dict[int, Keeps] = {
        1: lambda chain, number: number <= 30,
        2: lambda chain, number: number >= 30,  # one residue in common with the last
        3: lambda chain, number: number > 40,  # and none
        4: lambda chain, number: not 20 <= number < 28,
    }
    return [
        _sample("whole models", simulated_pool()),
        _sample("partial models (NaN rows)", simulated_pool(8, 4, residues=60), fragments),
        _sample("models without confidence", simulated_pool(6, 3, residues=60), confident=False),
        _sample("a peptide", simulated_pool(6, 3, residues=8)),
        _sample(
            "a dimer, of which one model lacks a chain",
            simulated_pool(6, 3, residues=60, copies=2),
            {1: lambda chain, number: chain == "A"},
        ),
    ]


def _sample(
    situation: str, pool: SimulatedPool, cuts: dict[int, Keeps] | None = None, confident: bool = True
) -> Sample:
    def read(moved: bool) -> list[Model]:
        files = [
            _edited(file, (cuts or {}).get(index), confident, turn=index + 1 if moved else 0)
            for index, file in enumerate(pool.files)
        ]
        models = map_predictions(find_predictions(files).predictions, pool.target).models
        by_path = {model.prediction.path: model for model in models}
        return [by_path[file.path] for file in files]

    return Sample(situation, pool.target, read(moved=False), read(moved=True))


def _edited(file: RawFile, keeps: Keeps | None, confident: bool, turn: int) -> RawFile:
    """The text is changed, not the arrays, so that plugins which read all atoms see the same model."""
    from scipy.spatial.transform import Rotation  # slow to import, and the demo doesn't need it

    structure = gemmi.read_pdb_string(file.content)
    for chain in structure[0]:
        for index in reversed(range(len(chain))):
            if keeps and not keeps(chain.name, index + 1):
                del chain[index]
    if not confident:
        for each in structure[0].all():
            each.atom.b_iso = 0
    rotation = gemmi.Mat33(Rotation.from_euler("xyz", [turn, 2 * turn, 3 * turn]).as_matrix().tolist())
    structure[0].transform_pos_and_adp(gemmi.Transform(rotation, gemmi.Vec3(7 * turn, -5 * turn, 3 * turn)))
    return RawFile(file.path, structure.make_pdb_string().encode())
