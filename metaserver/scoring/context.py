"""What a ranking knows beyond its pool: the operator's settings, and what earlier targets taught."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from metaserver.scoring.calibration.estimators import Estimators
from metaserver.scoring.calibration.profile import estimators_in_use, shipped_estimators, stored_profile
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.calibration.track_records import record_measure, stored_results

if TYPE_CHECKING:
    from metaserver.config.root import Config


@dataclass(frozen=True)
class RankingContext:
    default_servers: Sequence[str] = ()
    families: Mapping[str, str] = field(default_factory=dict)  # server -> family
    track_records: Mapping[str, float] = field(default_factory=dict)
    parameters: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # method -> its new defaults
    quality_parameters: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict
    )  # the same, by quality score
    estimators: Estimators = field(default_factory=shipped_estimators, repr=False)


def configured_context(config: Config) -> RankingContext:
    """The operator's settings alone."""
    families = {name: partner.family for name, partner in config.partners.items() if partner.family}
    families |= {server: family for family, servers in config.scoring.families.items() for server in servers}
    return RankingContext(config.scoring.default_servers, families, {}, config.methods, config.qualities)


def load_context(
    config: Config, target_id: str, sequence: str = "", is_complex: bool = False
) -> RankingContext:
    """The track records leave out the target itself, and its variants as far as id and sequence tell."""
    molecule = TargetGroup(target_id, sequence)
    track_records = stored_results(config.data).track_records(
        molecule, record_measure(is_complex, not molecule.is_nucleic)
    )
    parameters = standing_parameters(config)
    return replace(
        configured_context(config),
        track_records=track_records,
        parameters=parameters,
        estimators=estimators_in_use(config.data),
    )


def standing_parameters(config: Config) -> dict[str, dict[str, Any]]:
    """By method: what the stored profile has fitted, unless the config says otherwise."""
    fitted = profile.parameters if (profile := stored_profile(config.data)) else {}
    return {
        method: fitted.get(method, {}) | config.methods.get(method, {}) for method in fitted | config.methods
    }
