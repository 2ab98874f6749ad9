"""The `--set` option of `rank` and `evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from metaserver.errors import InputError

if TYPE_CHECKING:
    from metaserver.registry import Registry

set_option = click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="A parameter of the methods, such as cutoff=30 or refall.similarity=lddt.",
)


def parameters_by_method(
    registry: Registry, methods: Sequence[str], settings: Sequence[str]
) -> dict[str, dict[str, str]]:
    """A setting goes to every method that has such a parameter, unless it names one or a quality score."""
    from metaserver.scoring.context import RankingContext
    from metaserver.scoring.method_spec import check_method

    known = {name: registry.methods.named(name).parameters.model_fields for name in methods}
    overrides: dict[str, dict[str, str]] = {name: {} for name in known}
    for setting in settings:
        key, equals, value = setting.partition("=")
        method, _, parameter = key.strip().rpartition(".")
        parameter = parameter.replace("-", "_")
        matching = [name for name in known if method in ("", name) and parameter in known[name]]
        quality = registry.qualities.get(method)
        if equals and quality and parameter in quality.parameters.model_fields:
            # It reaches the quality score through whichever method reads that.
            matching, parameter = list(known), f"{method}.{parameter}"
        if not equals or not matching:
            owners = known | {name: each.parameters.model_fields for name, each in registry.qualities.items()}
            offered = ", ".join(f"{name}.{field}" for name in owners for field in owners[name]) or "none"
            raise InputError(f"--set {setting}: write KEY=VALUE with one of these keys: {offered}")
        for name in matching:
            overrides[name][parameter] = value.strip()
    for name in filter(overrides.get, known):
        check_method(registry, RankingContext(), name, overrides[name])
    return overrides
