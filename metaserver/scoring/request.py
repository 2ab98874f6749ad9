"""What is asked of a ranking: the same for the command line, Python, the daemon and evaluation."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from metaserver.errors import InputError
from metaserver.scoring.context import RankingContext
from metaserver.scoring.method_spec import MethodSpec, resolve_method
from metaserver.scoring.pool import Pool
from metaserver.scoring.sampling import SamplePlan, default_plan, plan_of_size


@dataclass(frozen=True)
class AllServersBut:
    """A parameter's value that also takes in the servers whose models have yet to arrive."""

    left_out: tuple[str, ...]

    def among(self, pool: Pool) -> list[str]:
        servers = {pool.models[position].prediction.server for position in pool.names}
        if servers and servers <= set(self.left_out):
            raise InputError("every server is left out of the jury")
        return sorted(servers.difference(self.left_out))


@dataclass(frozen=True)
class RankRequest:
    """Equal requests have equal rankings, so one serves as a cache key."""

    method: str
    # Those that differ from the configured ones. Values may be text, or lists, which have no hash.
    parameters: Mapping[str, Any] = field(default_factory=dict, hash=False)
    residue_range: str | None = None
    sample: int | None = None  # how many references may stand for all, where that saves work
    interface: str | None = None  # such as H,L:A
    exact: bool = False  # compare all pairs, even of a pool that would be sampled by default

    def __post_init__(self) -> None:
        if self.exact and self.sample is not None:
            raise InputError("a ranking is either exact or sampled: choose one")

    def with_method(self, method: str) -> RankRequest:
        """The same residues by another method, as it is configured."""
        return self if method == self.method else replace(self, method=method, parameters={})

    def plan(self, pool: Pool, spec: MethodSpec) -> SamplePlan | None:
        """How to sample what `resolve` gave. None where all pairs are to be compared."""
        if self.sample is not None:
            return plan_of_size(pool, spec, self.sample)
        return None if self.exact else default_plan(pool, spec)

    def resolve(self, pool: Pool, context: RankingContext) -> tuple[Pool, MethodSpec]:
        """The part of the pool to rank, and the method with its parameters checked."""
        part = pool.within(self.residue_range, self.interface)
        registry, runner = pool.engine.registry, pool.engine.runner
        parameters = {
            name: value.among(pool) if isinstance(value, AllServersBut) else value
            for name, value in self.parameters.items()
        }
        return part, resolve_method(registry, context, part.target, self.method, parameters, runner)
