"""A method's form fields, from the parameters that its plugin declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from metaserver.registry import Registry
from metaserver.scoring.pool import Pool
from metaserver.scoring.request import AllServersBut, RankRequest
from metaserver.web.views.query_string import declared, key_of


@dataclass(frozen=True)
class Control:
    name: str
    label: str
    hint: str
    kind: Literal["ticks", "select", "number", "text"]
    values: Sequence[str]  # one, unless it is a list
    default: str
    options: Sequence[str]
    bounds: Mapping[str, object]  # min, max and step
    grows: bool  # more options may arrive


def controls_for(
    rank_request: RankRequest, pool: Pool, registry: Registry, configured: Mapping[str, Any]
) -> list[Control]:
    """`configured` holds the values from the config or a profile, which replace the plugin's defaults."""
    choices = {
        "similarities": [name for name in registry.measures if pool.applies(name)],
        "servers": sorted(
            {pool.models[position].prediction.server for position in pool.names}, key=str.lower
        ),
    }
    given = rank_request.parameters
    controls = []
    for name, schema in declared(registry.methods[rank_request.method].parameters).items():
        default = _texts(configured.get(name, schema.get("default")))
        options, value = _options(schema, choices), given.get(name, default)
        if isinstance(value, AllServersBut):
            options, value = (
                sorted({*options, *value.left_out}, key=str.lower),
                [each for each in options if each not in value.left_out],
            )
        values = _texts(value)
        kind = _kind(schema, options)
        if kind == "select" and not default:
            options = ["", *options]
        controls.append(
            Control(
                name=key_of(name),
                label=schema.get("title", name).capitalize(),
                hint=schema.get("description", ""),
                kind=kind,
                values=values,
                default=",".join(default),
                options=list(dict.fromkeys([*options, *values])),
                bounds=_bounds(schema) if kind == "number" else {},
                grows=schema.get("choices") == "servers",
            )
        )
    return controls


def _options(schema: Mapping[str, Any], choices: Mapping[str, list[str]]) -> list[str]:
    if schema.get("type") == "boolean":
        return ["true", "false"]
    return choices.get(schema.get("choices", "")) or _texts(schema.get("items", schema).get("enum"))


def _kind(schema: Mapping[str, Any], options: Sequence[str]) -> Literal["ticks", "select", "number", "text"]:
    if options:
        return "ticks" if schema.get("type") == "array" else "select"
    return "number" if schema.get("type") in ("number", "integer") else "text"


def _bounds(schema: Mapping[str, Any]) -> dict[str, object]:
    low, high = (schema.get(end, schema.get(f"exclusive{end.title()}")) for end in ("minimum", "maximum"))
    return {"min": low, "max": high, "step": 1 if schema["type"] == "integer" else "any"}


def _texts(value: object) -> list[str]:
    plain = to_jsonable_python(value, fallback=str)
    return [_text(each) for each in (plain if isinstance(plain, list) else [plain]) if each is not None]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
