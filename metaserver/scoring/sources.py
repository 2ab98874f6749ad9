"""Which models count as one source of evidence, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from metaserver.structures.prediction import Prediction
from metaserver.wording import count, some_of

BY_OPERATOR = "the operator's choice"
FULL_SOURCE = 5  # models, as CASP asks of a server. A source with fewer has that much less weight.


@dataclass(frozen=True)
class ModelSource:
    """One family of servers. Its models are not independent of each other."""

    name: str
    servers: list[str]
    models: int
    reasons: list[str]

    def __str__(self) -> str:
        servers = "" if self.servers == [self.name] else f" from {some_of(self.servers)}"
        return f"{self.name}: {count(self.models, 'model')}{servers}, by {' and '.join(self.reasons)}"


def family_of(prediction: Prediction, declared: Mapping[str, str]) -> str:
    """`declared` is the operator's family for some servers."""
    return (
        prediction.given_source
        or _declared_family(prediction, declared)
        or prediction.family
        or prediction.server
    )


def _declared_family(prediction: Prediction, declared: Mapping[str, str]) -> str | None:
    """A folder or file keeps its declared family when it is grouped with its siblings under another name."""
    facts = prediction.facts
    return (None if facts.sender else declared.get(facts.server_by_path)) or declared.get(prediction.server)


def sources_of(predictions: Iterable[Prediction], declared: Mapping[str, str]) -> list[ModelSource]:
    """The largest first."""
    members = defaultdict(list)
    for prediction in predictions:
        members[family_of(prediction, declared)].append(prediction)
    sources = []
    for name, own in members.items():
        servers, reasons = sorted({one.server for one in own}), sorted({one.grouped_by for one in own} - {""})
        if any(one.given_source for one in own):
            reasons = [BY_OPERATOR]
        elif any(_declared_family(one, declared) for one in own):
            reasons = ["a declared family"]
        elif len(servers) > 1:
            reasons.append("being one predictor under several names")
        sources.append(ModelSource(name, servers, len(own), reasons or ["the name that they came with"]))
    return sorted(sources, key=lambda source: (-source.models, source.name))
