"""From the `rank` command's options to rankings."""

from __future__ import annotations

from collections.abc import Sequence

from metaserver.cli.output import progress_bar
from metaserver.errors import InputError, PluginFailed
from metaserver.local_pool import LocalPool
from metaserver.registry import Registry
from metaserver.scoring.context import RankingContext
from metaserver.scoring.method_spec import MethodSpec, check_method
from metaserver.scoring.pool import Needs
from metaserver.scoring.ranking import Ranking, rank


def parameters_by_method(
    registry: Registry, methods: Sequence[str], settings: Sequence[str]
) -> dict[str, dict[str, str]]:
    """A setting goes to every method that has such a parameter, unless it names one."""
    known = {name: registry.methods.named(name).parameters.model_fields for name in methods}
    overrides: dict[str, dict[str, str]] = {name: {} for name in known}
    for setting in settings:
        key, equals, value = setting.partition("=")
        method, _, parameter = key.strip().rpartition(".")
        parameter = parameter.replace("-", "_")
        takers = [name for name in known if method in ("", name) and parameter in known[name]]
        if not equals or not takers:
            offered = ", ".join(f"{name}.{field}" for name in known for field in known[name]) or "none"
            raise InputError(f"--set {setting}: write KEY=VALUE with one of these keys: {offered}")
        for name in takers:
            overrides[name][parameter] = value.strip()
    for name in known:
        check_method(registry, RankingContext(), name, overrides[name])
    return overrides


def rank_by_each(
    local: LocalPool, specs: Sequence[MethodSpec], residues: str | None, sample: int | None
) -> list[Ranking]:
    """A method that fails leaves its column blank, unless it is the one that orders the rows."""
    pool, sampler = local.pool.within(residues), local.sampler(specs, residues, sample)
    measures = tuple(name for spec in specs for name in spec.needs.measures)
    if sampler:
        total = sampler.expected_pairs * len({pool.engine.registry.source_of(name).name for name in measures})
    else:
        total = pool.pending(
            Needs(measures, tuple({name for spec in specs for name in spec.needs.qualities}))
        )
    rankings = []
    with progress_bar("Comparing", total) as progress:
        for spec in specs:
            try:
                rankings.append(sampler.rank(spec, progress) if sampler else rank(pool, spec, progress))
            except PluginFailed as failure:
                if not rankings:
                    raise
                rankings.append(Ranking(pool, spec, [], [str(failure)]))
    return rankings
