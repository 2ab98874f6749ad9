"""A method with its parameters settled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed, first_mistake
from metaserver.registry import Registry
from metaserver.scoring.calls import as_failure_of
from metaserver.scoring.context import RankingContext
from metaserver.scoring.pool import Needs
from metaserver.structures.target import Target


@dataclass(frozen=True)
class MethodSpec:
    method: str
    parameters: Mapping[str, Any]  # all of them, checked; plain data, which a worker reads without the plugin
    needs: Needs
    context: RankingContext


def resolve_method(
    registry: Registry,
    context: RankingContext,
    target: Target,
    method: str,
    overrides: Mapping[str, Any] | None = None,
) -> MethodSpec:
    """Overrides may be text, as they are in a URL or on the command line."""
    plugin = registry.methods.named(method)
    try:
        parameters = plugin.parameters.model_validate(
            {**context.parameters.get(method, {}), **(overrides or {})}
        )
    except ValidationError as error:
        raise InputError(first_mistake(error, method)) from error
    with as_failure_of(method):
        measures = tuple(dict.fromkeys(plugin.similarities(parameters, target)))
        qualities = tuple(dict.fromkeys(plugin.qualities(parameters, target)))
    for name in measures:
        registry.measures.named(name)
    for name in qualities:
        registry.qualities.named(name)
    return MethodSpec(method, parameters.model_dump(mode="json"), Needs(measures, qualities), context)


def check_method(
    registry: Registry, context: RankingContext, method: str, overrides: Mapping[str, Any] | None = None
) -> None:
    """Raise what `resolve_method` would, before there is a target."""
    resolve_method(registry, context, Target("any"), method, overrides)


def check_methods(config: Config, registry: Registry) -> None:
    """Name the key of any method or parameter in the config that does not exist."""
    scoring = config.scoring
    keys = dict.fromkeys(scoring.columns, "scoring.columns") | {scoring.method: "scoring.method"}
    for method, key in (dict.fromkeys(config.methods, "methods") | keys).items():
        if method not in registry.methods and registry.failures and key != "scoring.method":
            continue  # it may be a broken plugin's, which must cost no more than its own column
        try:
            check_method(registry, RankingContext(parameters=config.methods), method)
        except InputError as error:
            raise InputError(f"{key if method not in registry.methods else 'methods'}: {error}") from error
        except PluginFailed:
            continue
