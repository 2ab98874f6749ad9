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

    value: float | None  # the model's value
    per_residue: Floats | None = None  # (L,) in the measure's range
    per_chain_pair: Floats | None = None  # (C, C), which need not be symmetric


# A number, a `Measurement`, or a dict of these by measure. None means "does not apply".
Judgement = float | Measurement | Mapping[str, float | Measurement | None] | None


class _OneMeasure:
    def __get__(self, quality: Quality | None, owner: type) -> Sequence[Measure]:
        return [Measure(quality.name, quality.description)] if quality else []


ONE_MEASURE: Any = _OneMeasure()


class Quality(ABC):
    """Judges one model on its own. Several threads may call it at once.

    It may be slow, and may start another program. Each model is judged once, and again if its score files
    come later. `evaluate` keeps the values in `~/.cache/metaserver/qualities`, which may be deleted.
    """

    name: str  # it identifies the stored values
    description: str = FROM_DOCSTRING  # by default the docstring's first paragraph
    version = "1"  # change it to have stored values computed again, as an edit to the plugin's own file does
    measures: Sequence[Measure] = ONE_MEASURE  # by default of the same name, from 0 to 1, 1 being flawless
    parameters: type[Parameters] = Parameters  # each set of them has its own stored values
    needs: Collection[Need] = frozenset()  # what it reads beside Cα and Cβ
    needs_all_atoms = False  # the same as "atoms" in `needs`

    @abstractmethod
    def judge(self, model: Model, target: Target, *args: Any, **kwargs: Any) -> Judgement:
        """Judge one model. A score that has `parameters` takes an instance of them as a third argument."""


def needs_of(quality: Quality) -> frozenset[Need]:
    return frozenset([*quality.needs, "atoms"] if quality.needs_all_atoms else quality.needs)
