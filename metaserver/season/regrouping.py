"""The servers and sources that the operator assigns, and how they carry over to later models."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, model_validator

from metaserver.errors import NotFound
from metaserver.scoring.sources import BY_OPERATOR, family_of
from metaserver.structures.frozen import with_fields
from metaserver.structures.prediction import Prediction
from metaserver.wording import printable

LONGEST_SERVER_NAME = 200
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=LONGEST_SERVER_NAME), AfterValidator(printable)
]
Families = Mapping[str, str]  # by server, as the config declares them


class Regrouping(BaseModel):
    """Some models, chosen by `source`, `server` or `models`, and whose they are."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    source: str = ""
    server: str = ""
    models: tuple[int, ...] = ()  # by number
    to_source: Name = ""
    to_server: Name = ""

    @model_validator(mode="after")
    def _is_complete(self) -> Regrouping:
        if sum(map(bool, (self.source, self.server, self.models))) != 1:
            raise ValueError("choose the models by one of source, server and models")
        if not (self.to_source or self.to_server):
            raise ValueError("give a new source, a new server or both")
        return self


def regrouped(
    predictions: Sequence[Prediction], wanted: Regrouping | None, families: Families
) -> list[Prediction]:
    """With the operator's choice recorded on each. `as_given` applies it."""
    if wanted is None:
        return [replace(one, was_regrouped=False, given_server="", given_source="") for one in predictions]
    chosen = _chosen(predictions, wanted, families)
    others = (one for one in predictions if one.number not in chosen and not one.unused)
    joined = next((family_of(one, families) for one in others if one.server == wanted.to_server), "")

    def moved(one: Prediction) -> Prediction:
        # A new name alone doesn't make a server independent of its source.
        source = family_of(one, families)
        kept = source if source != one.server else one.given_source and wanted.to_server
        given_server = wanted.to_server or one.given_server
        return replace(one, given_server=given_server, given_source=wanted.to_source or joined or kept)

    return [replace(moved(one) if one.number in chosen else one, was_regrouped=True) for one in predictions]


def as_given(detected: Sequence[Prediction], families: Families) -> list[Prediction]:
    """Newly attributed predictions under the operator's names. A new one follows those of its server."""
    if not any(one.was_regrouped for one in detected):
        return list(detected)
    earlier = [one for one in detected if one.was_regrouped and not one.unused]
    server_by_path = _unanimous(earlier, lambda one: (one.server, one.facts.server_by_path), _server)
    server_by_name = _unanimous(earlier, lambda one: one.server, _server)

    def source(one: Prediction) -> str:
        return family_of(with_fields(one, server=_server(one)), families)

    def detected_source(one: Prediction) -> str:
        return family_of(with_fields(one, given_source=""), families)

    source_by_server, source_by_source = (
        _unanimous(earlier, key, source) for key in (_server, detected_source)
    )

    def following(one: Prediction) -> Prediction:
        server = server_by_path.get((one.server, one.facts.server_by_path)) or server_by_name.get(
            one.server, ""
        )
        one = with_fields(one, given_server=server if server != one.server else "", given_source="")
        given = source_by_server.get(_server(one)) or source_by_source.get(detected_source(one), "")
        return with_fields(one, given_source=given if given != source(one) else "")

    return [
        with_fields(one, server=one.given_server, grouped_by=BY_OPERATOR) if one.given_server else one
        for one in (one if one.was_regrouped else following(one) for one in detected)
    ]


def succeeding(revision: Prediction, earlier: Prediction | None) -> Prediction:
    """A revision keeps the server and source that its predecessor was given."""
    if not (earlier and earlier.was_regrouped):
        return revision
    return replace(
        revision, was_regrouped=True, given_server=earlier.given_server, given_source=earlier.given_source
    )


def _chosen(predictions: Sequence[Prediction], wanted: Regrouping, families: Families) -> set[int]:
    if unknown := set(wanted.models).difference(one.number for one in predictions):
        raise NotFound(f"there is no model number {min(unknown)}")
    chosen = set(wanted.models) or {
        one.number
        for one in predictions
        if wanted.server == one.server or wanted.source == family_of(one, families)
    }
    if not chosen:
        raise NotFound(
            f"there is no {'server' if wanted.server else 'source'} {wanted.server or wanted.source!r}"
        )
    return chosen


def _server(prediction: Prediction) -> str:
    return prediction.given_server or prediction.server


def _unanimous(
    predictions: Iterable[Prediction],
    key: Callable[[Prediction], Hashable],
    name: Callable[[Prediction], str],
) -> dict[Hashable, str]:
    """For each key, the name that all predictions with that key share."""
    names = defaultdict(set)
    for one in predictions:
        names[key(one)].add(name(one))
    return {each: found.pop() for each, found in names.items() if len(found) == 1}
