"""What a declared target leaves open, inferred as models arrive, without reading the earlier ones again."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from metaserver.structures.io.limits import Limits
from metaserver.structures.io.trace import Trace, trace_of
from metaserver.structures.mapping.chain_assignment import find_chains
from metaserver.structures.mapping.infer_target import SeveralProteins, infer_copies, infer_subunits
from metaserver.structures.mapping.to_target import own_copies
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.target import Subunit, Target


class TargetInference:
    """Models with the same sequences and numbering say the same of the target, so one trace serves all."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._traces: dict[str, Trace] = {}

    def target(
        self, declared: Target, current: Target, models: Sequence[Model], fresh: Sequence[Model]
    ) -> Target:
        """`fresh` have just been mapped onto `current`, and `models` include them."""
        if declared.is_complete:
            return current
        if not declared.subunits and not all(self._is_exactly(model, current) for model in fresh):
            traces = {str(model.prediction.number): self._trace(model.prediction) for model in models}
            with suppress(SeveralProteins):
                subunits = infer_subunits(traces)
                if not _same_sequences(subunits, current.subunits) and self.all_fit(models, subunits):
                    return self.completed(Target(declared.id, subunits), models)
        known = declared.subunits or tuple(replace(unit, copies=None) for unit in current.subunits)
        return infer_copies(Target(declared.id, known), (model.copies for model in models))

    def completed(self, target: Target, models: Sequence[Model]) -> Target:
        traces = (self._trace(model.prediction) for model in models)
        return infer_copies(
            target, (own_copies(one, find_chains(one, target.subunits), target) for one in traces)
        )

    def all_fit(self, models: Sequence[Model], subunits: Sequence[Subunit]) -> bool:
        """A target's own models are never given up for new ones, however many those are."""
        return all(find_chains(trace, subunits) for trace in {self._trace(one.prediction) for one in models})

    def remember(self, predictions: Sequence[Prediction]) -> None:
        self._traces |= {one.facts.chains: one.trace for one in predictions if one.trace}

    def _is_exactly(self, model: Model, target: Target) -> bool:
        """Such a model only confirms the target's sequences."""
        sequences = {chain.sequence for chain in self._trace(model.prediction).chains}
        return sequences == {unit.letters for unit in target.polymers}

    def _trace(self, prediction: Prediction) -> Trace:
        if prediction.facts.chains not in self._traces:
            self._traces[prediction.facts.chains] = trace_of(prediction.read(), self.limits)
        return self._traces[prediction.facts.chains]


def _same_sequences(first: Sequence[Subunit], second: Sequence[Subunit]) -> bool:
    return {(unit.sequence, unit.kind) for unit in first} == {(unit.sequence, unit.kind) for unit in second}
