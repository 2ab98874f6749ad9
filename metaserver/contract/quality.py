"""Quality scores: what one model shows on its own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from metaserver.contract.consensus import Parameters
from metaserver.contract.descriptions import FROM_DOCSTRING
from metaserver.contract.measure import Measure
from metaserver.structures.arrays import Floats
from metaserver.structures.model import Model, Need
from metaserver.structures.target import Target


class Measurement(NamedTuple):
    """One measure of one model, with the details that its `Measure` declares. NaN in those is a blank."""

    value: float | None
    per_residue: Floats | None = None  # (L,)
    per_chain_pair: Floats | None = None  # (C, C), which need not be symmetric


# None means "does not apply". A score with several measures returns them by name.
Judgement = float | Measurement | Mapping[str, float | Measurement | None] | None


class _OneMeasure:
    def __get__(self, quality: Quality | None, owner: type) -> Sequence[Measure]:
        return [Measure(quality.name, quality.description)] if quality else []


ONE_MEASURE: Any = _OneMeasure()


class Quality(ABC):
    """Judges one model. Its values are computed once and stored."""

    name: str
    description: str = FROM_DOCSTRING
    version = "1"  # change it when values change: stored ones are then computed again
    measures: Sequence[Measure] = ONE_MEASURE  # by default of the same name, from 0 to 1, 1 being flawless
    parameters: type[Parameters] = Parameters
    needs: Collection[Need] = frozenset()
    needs_all_atoms = False  # the same as "atoms" in `needs`

    @abstractmethod
    def judge(self, model: Model, target: Target, *args: Any, **kwargs: Any) -> Judgement:
        """A score that has `parameters` takes an instance of them as a third argument."""


def needs_of(quality: Quality) -> frozenset[Need]:
    return frozenset([*quality.needs, "atoms"] if quality.needs_all_atoms else quality.needs)
