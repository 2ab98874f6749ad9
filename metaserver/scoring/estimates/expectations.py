"""All that is expected of a ranking's models, as tables and pages show it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from metaserver.scoring.calibration.profile import Calibration, Regression, profile_in_use
from metaserver.scoring.estimates.accuracy import (
    GDT_TS,
    Estimate,
    expected_dockq,
    expected_folds,
    fold_measure,
)
from metaserver.scoring.estimates.calibrated import calibrated
from metaserver.scoring.estimates.interfaces import assembly_probabilities

if TYPE_CHECKING:
    from metaserver.config.root import Config
    from metaserver.scoring.ranking import Entry, Ranking


@dataclass(frozen=True)
class Expectation:
    gdt_ts: Estimate | None = None  # of proteins, from 0 to 1
    correct_residues: Estimate | None = None  # Cα atoms within 3.5 Å of the native's, from a Jscore
    j0: float | None = None  # no model of this server was bad at or above this Jscore
    clears_j0: bool | None = None
    tm_score: Estimate | None = None  # of RNA
    dockq: Estimate | None = None  # of the weakest link, or of the one that is ranked on
    probability: float | None = None  # that this interface is right


def expectations(
    ranking: Ranking, config: Config | None = None, entries: Iterable[Entry] | None = None
) -> dict[int, Expectation]:
    """By position, for some entries or all. One is missing if nothing was fitted on its like.

    Unless the default method made the ranking, the first call may have pairs to compare. What a Jscore
    means takes the config, for the profile in its data folder.
    """
    scored = [each for each in (ranking.entries if entries is None else entries) if each.score is not None]
    if not scored:
        return {}
    found = _from_default_method(*calibrated(ranking, scored))
    if config and (calibration := _jscore_calibration(ranking, config)):
        from_jscores = _rows(_from_jscores(ranking, scored, calibration))
        found = [replace(each, **more) for each, more in zip(found, from_jscores, strict=True)]
    nothing = Expectation()
    return {entry.position: each for entry, each in zip(scored, found, strict=True) if each != nothing}


def _from_default_method(default: Ranking, entries: Sequence[Entry]) -> list[Expectation]:
    known = dict(default.expected)
    if new := [each for each in entries if known.get(each.position, (None,))[0] is not each]:
        probabilities = assembly_probabilities(default, new).tolist()
        fold = "gdt_ts" if fold_measure(default.pool.target) == GDT_TS else "tm_score"
        columns: dict[str, Sequence[Any]] = {
            fold: expected_folds(default, new),
            "dockq": expected_dockq(default, new),
            "probability": [None if isnan(each) else each for each in probabilities],
        }
        known |= {
            each.position: (each, Expectation(**row)) for each, row in zip(new, _rows(columns), strict=True)
        }
        default.expected.update(known)
    return [known[each.position][1] for each in entries]


def _rows(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def stored_form(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as they come back from JSON."""
    return to_jsonable_python(parameters)


def _jscore_calibration(ranking: Ranking, config: Config) -> Calibration | None:
    """None unless the profile was fitted on such pools, with this version and these settings."""
    spec, pool, profile = ranking.spec, ranking.pool, profile_in_use(config.data)
    found = profile.calibrations.get(spec.method) if profile else None
    if found is None or ranking.sample or pool.region or not pool.target.is_single_protein:
        return None
    if (found.version, found.parameters) != (spec.version, stored_form(spec.parameters)):
        return None
    return found if found.default_servers in (None, tuple(sorted(spec.context.default_servers))) else None


def _from_jscores(
    ranking: Ranking, entries: Sequence[Entry], calibration: Calibration
) -> dict[str, list[Any]]:
    servers = len({entry.server for entry in ranking.scored if entry.position >= 0})
    thresholds = [calibration.j0.get(entry.server) for entry in entries]
    return {
        "correct_residues": [
            _correct_residues(calibration.correct_residues, each, servers) for each in entries
        ],
        "j0": thresholds,
        "clears_j0": [
            None if j0 is None else (entry.score or 0) >= j0
            for entry, j0 in zip(entries, thresholds, strict=True)
        ],
    }


def _correct_residues(lines: Iterable[Regression], entry: Entry, servers: int) -> Estimate | None:
    score, present = entry.score or 0, entry.model.present
    line = next((line for line in lines if line.applies(score, servers)), None)
    if line is None:
        return None

    def possible(value: float) -> float:
        return min(max(value, 0.0), float(present.sum()))

    centre = line.at(score)
    reaches = {level: len(present) * band.half_width for level, band in line.bands.items()}
    intervals = {
        level: (possible(centre - reach), possible(centre + reach)) for level, reach in reaches.items()
    }
    return Estimate(possible(centre), intervals, line.name)
