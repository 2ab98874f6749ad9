"""What a ranking knows beyond its pool: the operator's settings, and what earlier targets taught."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metaserver.config.root import Config


@dataclass(frozen=True)
class Priors:
    default_servers: Sequence[str] = ()
    families: Mapping[str, str] = field(default_factory=dict)  # server -> family
    track_records: Mapping[str, float] = field(default_factory=dict)
    parameters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # method -> its new defaults


def load_priors(config: Config, target_id: str) -> Priors:
    families = {name: partner.family for name, partner in config.partners.items() if partner.family}
    families |= {server: family for family, servers in config.scoring.families.items() for server in servers}
    return Priors(config.scoring.default_servers, families, {}, config.methods)
