"""What a score leads one to expect of a model, by the profile in use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from metaserver.scoring.calibration.profile import Calibration, Regression, profile_in_use
from metaserver.scoring.context import configured_context, standing_parameters
from metaserver.scoring.method_spec import MethodSpec, resolve_method
from metaserver.structures.target import Target

if TYPE_CHECKING:
    from metaserver.config.root import Config
    from metaserver.scoring.engine import Engine
    from metaserver.scoring.ranking import Entry, Ranking


@dataclass(frozen=True)
class Estimate:
    value: float
    intervals: Mapping[int, tuple[float, float]]  # prediction intervals by level: 90, 95 and 99
    line: str  # the name of the linear model, such as LM2


@dataclass(frozen=True)
class Expectation:
    gdt_ts: Estimate | None = None  # from 0 to 1
    correct_residues: Estimate | None = None  # Cα atoms within 3.5 Å of the native's
    j0: float | None = None  # no model of this server was bad at or above this Jscore
    clears_j0: bool | None = None


def expectations(
    ranking: Ranking, config: Config, entries: Iterable[Entry] | None = None
) -> dict[int, Expectation]:
    """By position, for some entries or all. One is missing if the profile was fitted on nothing like it."""
    spec, pool = ranking.spec, ranking.pool
    calibration = _calibration(config, spec)
    if calibration is None or ranking.sample or pool.region or not pool.target.is_single_protein:
        return {}
    servers = len(ranking.sources)
    length, found = ranking.pool.target.length, {}
    for entry in ranking.entries if entries is None else entries:
        if entry.score is None:
            continue
        score, j0 = entry.score, calibration.j0.get(entry.server)
        residues = int(entry.model.present.sum())
        expectation = Expectation(
            expected_gdt_ts(calibration, score, servers),
            _estimate(calibration.correct_residues, score, servers, scale=length, most=residues),
            j0,
            None if j0 is None else score >= j0,
        )
        if expectation != Expectation():
            found[entry.position] = expectation
    return found


def configured_calibration(config: Config, engine: Engine, method: str) -> Calibration | None:
    """The one that fits a method as it is configured. Rather than wait for a plugin, it raises."""
    context = replace(configured_context(config), parameters=standing_parameters(config))
    return _calibration(
        config, resolve_method(engine.registry, context, Target("any"), method, None, engine.runner, 0)
    )


def expected_gdt_ts(calibration: Calibration, score: float, servers: int) -> Estimate | None:
    return _estimate(calibration.gdt_ts, score, servers, scale=1, most=1)


def stored_form(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as they come back from JSON."""
    return to_jsonable_python(parameters)


def _calibration(config: Config, spec: MethodSpec) -> Calibration | None:
    """None unless the profile was fitted with this version of the method, and these very settings."""
    profile = profile_in_use(config.data)
    found = profile.calibrations.get(spec.method) if profile else None
    if found is None or (found.version, found.parameters) != (spec.version, stored_form(spec.parameters)):
        return None
    return found if found.default_servers in (None, tuple(sorted(spec.context.default_servers))) else None


def _estimate(
    lines: Iterable[Regression], score: float, servers: int, scale: int, most: int
) -> Estimate | None:
    line = next((line for line in lines if line.applies(score, servers)), None)
    if line is None:
        return None

    def possible(value: float) -> float:
        return min(max(value, 0.0), float(most))

    centre = line.at(score)
    reaches = {level: scale * band.half_width for level, band in line.bands.items()}
    intervals = {
        level: (possible(centre - reach), possible(centre + reach)) for level, reach in reaches.items()
    }
    return Estimate(possible(centre), intervals, line.name)
