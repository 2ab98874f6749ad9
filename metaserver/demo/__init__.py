"""What `serve --demo` polls: simulated partners on loopback, whose models trickle in over a minute."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

import numpy as np

from metaserver.config.partners import PartnerSection
from metaserver.demo.score_files import with_score_files
from metaserver.runtime.background import in_own_thread
from metaserver.store.records import TargetRecord, now
from metaserver.structures.files import RawFile
from metaserver.testing.partners import LoopbackPartner
from metaserver.testing.pools import SimulatedPool, server_name, simulated_complex, simulated_pool

MODELS_PER_SERVER = 5
# Seconds to each server's first model, and between its models. The best come late, so the lead changes.
PACES = ((22, 9), (9, 11), (0, 12), (2, 8), (0, 5), (1, 14))
TARGETS: dict[str, tuple[str, Callable[..., SimulatedPool]]] = {
    "SIM1": ("Simulated: an enzyme of helices and strands", partial(simulated_pool, seed=1)),
    "SIM2": ("Simulated: two domains in a row", partial(simulated_pool, seed=2, residues=350)),
    "SIM3": ("Simulated: a dimer, and a binder whose place is in doubt", partial(simulated_complex, seed=3)),
}


@dataclass(frozen=True)
class Demo:
    partners: dict[str, PartnerSection]
    targets: list[TargetRecord]


@asynccontextmanager
async def simulated_partners(speed: float = 1) -> AsyncIterator[Demo]:
    pools = await in_own_thread(demo_pools)
    async with AsyncExitStack() as servers:
        partners = {}
        for index, (first_after, then_every) in enumerate(PACES):
            models = {name: pool.files[index :: len(PACES)] for name, pool in pools.items()}
            server = await servers.enter_async_context(
                LoopbackPartner(models, first_after / speed, then_every / speed)
            )
            section = server.section(poll_interval=1 / speed)
            partners[f"simulated-{server_name(index)}"] = PartnerSection.model_validate(section)
        targets = [
            TargetRecord(
                id=name,
                subunits=pool.target.subunits,
                description=TARGETS[name][0],
                source="demo",
                deadline=now() + timedelta(days=days),
            )
            for days, (name, pool) in enumerate(pools.items(), 1)
        ]
        yield Demo(partners, targets)


def demo_pools() -> dict[str, SimulatedPool]:
    """Each one's files go round the servers."""
    pools, random = {}, np.random.default_rng(0)
    for name, (_, simulate) in TARGETS.items():
        pool = simulate(MODELS_PER_SERVER * len(PACES), len(PACES), target_id=name)
        files = [RawFile(f"simulated-{file.path}", file.content) for file in pool.files]
        if pool.target.is_complex:
            files = [with_score_files(file, random) for file in files]
        pools[name] = replace(pool, files=files)
    return pools
