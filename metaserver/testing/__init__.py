"""Help for testing plugins: a contract check for each kind, generated pools, and a partner on loopback."""

from metaserver.testing.checks.consensus import check_consensus
from metaserver.testing.checks.module import check_plugin
from metaserver.testing.checks.partner import check_partner
from metaserver.testing.checks.quality import check_quality
from metaserver.testing.checks.rules import ContractBroken, Speed
from metaserver.testing.checks.similarity import check_similarity
from metaserver.testing.partners import LoopbackPartner
from metaserver.testing.pools import SimulatedPool, simulated_pool, write_season

__all__ = [
    "ContractBroken",
    "LoopbackPartner",
    "SimulatedPool",
    "Speed",
    "check_consensus",
    "check_partner",
    "check_plugin",
    "check_quality",
    "check_similarity",
    "simulated_pool",
    "write_season",
]
