"""What a URL's query asks for: a ranking, and a slice of a list."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, Field, PositiveInt

from metaserver.export.tables import Level
from metaserver.hookspecs import Parameters
from metaserver.registry import Registry
from metaserver.scoring.request import AllServersBut, RankRequest

Item = TypeVar("Item")
QueryPairs = Sequence[tuple[str, str]]

PAGE_SIZE = 50
EXCEPT = ".except"  # after the key of a list of servers: all but these
RANKING_KEYS = {
    "method": "A consensus method. Each of its parameters is a further key, such as `cutoff=30` or "
    "`servers=a,b`. `servers.except=a` means all the others, later ones too. A parameter named "
    "like another key is written `method.sort`.",
    "range": "Residues to rank on, such as 10-120 or A:10-120,B.",
    "interface": "The one interface to rank on, such as H,L:A.",
    "sample": "While many pairs are pending, rank against this many references.",
    "exact": "true compares all pairs. Otherwise, above 500 models, the default method takes a sample.",
}
LISTING_KEYS = {
    "q": "Only what contains this text.",
    "sort": "A column, with - before it for descending order. Models also sort by any method.",
    "page": "The page, from 1. Without it, everything is listed.",
    "per_page": f"Rows on a page; {PAGE_SIZE} by default.",
}
MODEL_LISTING_KEYS = LISTING_KEYS | {"cluster": "Only the members of this cluster of the heat map."}
TABLE_KEYS = {
    "by": "What a row stands for: model, interface or residue.",
    "score": "Single-model scores to add, such as ipsae,plddt.",
    "native": "true adds the true scores, against the target's native.",
    "clusters": "true adds each model's cluster or, with an interface, its pose.",
}
RESERVED_KEYS = {
    *RANKING_KEYS,
    *MODEL_LISTING_KEYS,
    *TABLE_KEYS,
    "format",
    "numbers",
    "server",
    "qmode",
    "token",
    "version",
}


def to_query(request: RankRequest, **more: object) -> str:
    """For a link to the same ranking."""
    keys = {"method": request.method, **_parameter_keys(request)}
    keys |= {"range": request.residue_range, "interface": request.interface, "sample": request.sample}
    return _encoded(keys | {"exact": "true" if request.exact else None} | more)


def key_of(parameter: str) -> str:
    """A parameter's key in a query: `method.sort` if the site has its own use for `sort`."""
    return f"method.{parameter}" if parameter in RESERVED_KEYS else parameter


class _Sample(BaseModel):
    sample: PositiveInt | None = None
    exact: bool = False


def read_rank_request(query: QueryPairs, registry: Registry, default_method: str) -> RankRequest:
    """Keys that the method does not declare are left alone; see `ignored_keys`."""
    filled = _filled(query)
    method = filled.get("method", default_method)
    parameters: dict[str, str | tuple[str, ...] | AllServersBut] = {}
    schemas = declared(registry.methods.named(method).parameters)
    for name, schema in schemas.items():
        if (key := key_of(name)) in filled:
            parameters[name] = _list_at(query, key) if schema.get("type") == "array" else filled[key]
        elif key + EXCEPT in filled and schema.get("choices") == "servers":
            parameters[name] = AllServersBut(_list_at(query, key + EXCEPT))
    if "exact" in schemas and "exact" in filled:  # the method's own
        parameters["exact"] = filled.pop("exact")
    sampling, interface = _Sample.model_validate(filled), filled.get("interface")
    if interface and "interface" in schemas and re.fullmatch(r"[\d.]+", interface):  # the method's own
        parameters["interface"], interface = interface, None
    return RankRequest(method, parameters, filled.get("range"), sampling.sample, interface, sampling.exact)


def ignored_keys(query: QueryPairs, rank_request: RankRequest) -> list[str]:
    return sorted(_filled(query).keys() - RESERVED_KEYS - _parameter_keys(rank_request).keys())


@cache
def declared(parameters: type[Parameters]) -> dict[str, dict[str, Any]]:
    """Each parameter's JSON schema, seen through `| None` and named types."""
    whole = parameters.model_json_schema()
    schemas = {}
    for name, schema in whole["properties"].items():
        kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
        flat = (kinds[0] if len(kinds) == 1 else {}) | schema
        schemas[name] = whole.get("$defs", {}).get(flat.get("$ref", "").rpartition("/")[2], {}) | flat
    return schemas


class TableChoice(BaseModel, frozen=True):
    by: Level = "model"
    score: tuple[str, ...] = ()
    native: bool = False
    clusters: bool = False

    @classmethod
    def read(cls, query: QueryPairs) -> TableChoice:
        filled: dict[str, object] = dict(_filled(query))
        return cls.model_validate(filled | ({"score": _list_at(query, "score")} if "score" in filled else {}))


class Listing(BaseModel, frozen=True):
    q: str = ""
    sort: str = ""
    screen: str = ""  # of the board
    cluster: PositiveInt | None = None
    page: PositiveInt | None = None
    per_page: int = Field(PAGE_SIZE, ge=1, le=1000)

    @classmethod
    def read(cls, query: QueryPairs, **defaults: object) -> Listing:
        return cls.model_validate(defaults | _filled(query))

    @property
    def column(self) -> str:
        return self.sort.removeprefix("-")

    @property
    def is_descending(self) -> bool:
        return self.sort.startswith("-")

    @property
    def description(self) -> str:
        """For a file that holds just these models. Empty if it changes nothing."""
        steps = [
            self.q and f"only names with '{self.q}'",
            self.cluster and f"only cluster {self.cluster}",
            self.sort and f"sorted by {self.column}{', descending' if self.is_descending else ''}",
        ]
        return f"Listed: {'; '.join(map(str, filter(None, steps)))}." if any(steps) else ""

    def query(self, **changes: object) -> str:
        """For a link to another order or page."""
        return _encoded(self.model_dump(exclude_defaults=True, exclude={"page"}) | changes)

    def apply(
        self, items: Iterable[Item], text: Callable[[Item], str], columns: Mapping[str, Callable[[Item], Any]]
    ) -> Slice[Item]:
        """Search, sort and page. Blanks go last in either direction, and a page past the end is the last."""
        wanted = self.q.casefold()
        found = [item for item in items if wanted in text(item).casefold()] if wanted else list(items)
        if value := columns.get(self.column):
            keys = [key.casefold() if isinstance(key, str) else key for key in map(value, found)]
            known = [row for row, key in enumerate(keys) if key is not None]
            known.sort(key=keys.__getitem__, reverse=self.is_descending)
            found = [found[row] for row in known + [row for row, key in enumerate(keys) if key is None]]
        if self.page is None:
            return Slice(found, 0, len(found), 1, 1)
        pages = max(1, -(-len(found) // self.per_page))
        page = min(self.page, pages)
        start = (page - 1) * self.per_page
        return Slice(found[start : start + self.per_page], start, len(found), page, pages)


@dataclass(frozen=True)
class Slice(Generic[Item]):
    items: Sequence[Item]
    start: int
    total: int
    page: int
    pages: int


def _parameter_keys(request: RankRequest) -> dict[str, object]:
    return dict(
        (key_of(name) + EXCEPT, value.left_out) if isinstance(value, AllServersBut) else (key_of(name), value)
        for name, value in request.parameters.items()
    )


def _filled(query: QueryPairs) -> dict[str, str]:
    """A form sends its empty fields too."""
    return {key: value.strip() for key, value in query if value.strip()}


def _list_at(query: QueryPairs, name: str) -> tuple[str, ...]:
    """A key given several times, or once with commas."""
    values = [value for key, value in query if key == name]
    return tuple(filter(None, map(str.strip, values if len(values) > 1 else values[0].split(","))))


def _encoded(keys: Mapping[str, object]) -> str:
    return urlencode({key: value for key, value in keys.items() if value not in (None, "")}, doseq=True)
