"""A profile: what `metaserver calibrate` fitted, as it is stored."""

from __future__ import annotations

from functools import lru_cache
from math import inf
from pathlib import Path
from typing import Any

from pydantic import Field

from metaserver.scoring.calibration.estimators import Estimators
from metaserver.scoring.calibration.json_files import JsonFile, read_json_file
from metaserver.store.layout import PROFILE

SHIPPED = Path(__file__).with_name("default-profile.json")
Span = tuple[float, float | None]  # of scores: from the first up to, but not including, any second


class Coverage(JsonFile):
    """The share of a molecule's models inside an interval, averaged over molecules left out whole."""

    textbook: float
    by_molecule: float  # of the interval that counts each other molecule as one observation
    widened: float  # of that interval, once it is widened to reach its level


class PredictionInterval(JsonFile):
    """One prediction interval."""

    half_width: float  # as a share of the target's length
    coverage: Coverage


class Regression(JsonFile):
    """A least-squares line from a score to the truth."""

    name: str
    scores: Span  # it speaks for these scores
    servers: tuple[int, int | None] = (1, None)  # and for pools of this many servers, both ends included
    intercept: float
    slope: float
    residual_error: float
    correlation: float
    models: int
    molecules: int
    mean_score: float
    score_spread: float  # the sum of squared deviations from `mean_score`
    bands: dict[int, PredictionInterval]  # by level, in percent; empty unless it was tested

    def applies(self, score: float, servers: int) -> bool:
        (low, high), (fewest, most) = self.scores, self.servers
        return low <= score < (high or inf) and fewest <= servers <= (most or servers)

    def at(self, score: float) -> float:
        return self.intercept + self.slope * score


class Calibration(JsonFile):
    """What one method's scores mean, as long as it runs with these parameters."""

    version: str = "1"  # the method's, with those of what it reads
    parameters: dict[str, Any]
    default_servers: tuple[str, ...] | None = None  # None if they don't matter to the method
    gdt_ts: tuple[Regression, ...] = Field(
        (), exclude=True
    )  # only format 1 has these, and nothing reads them
    correct_residues: tuple[Regression, ...] = ()  # the first line that applies is used
    j0: dict[str, float] = Field({})  # by server


class CalibrationProfile(JsonFile):
    fitted_on: str
    targets: tuple[str, ...]
    parameters: dict[str, dict[str, Any]] = Field({})  # method -> its new defaults
    calibrations: dict[str, Calibration] = Field({})  # by method
    estimators: Estimators | None = None


def profile_path(data: Path) -> Path:
    return data / PROFILE


def stored_profile(data: Path) -> CalibrationProfile | None:
    return read_json_file(profile_path(data), CalibrationProfile)


def profile_in_use(data: Path) -> CalibrationProfile | None:
    return stored_profile(data) or _shipped()


def estimators_in_use(data: Path) -> Estimators:
    """The stored ones, unless they were fitted for another version of the method."""
    stored, shipped = stored_profile(data), shipped_estimators()
    own = stored.estimators if stored else None
    return own if own and own.version == shipped.version else shipped


def shipped_estimators() -> Estimators:
    profile = _shipped()
    assert profile and profile.estimators
    return profile.estimators


@lru_cache(1)
def _shipped() -> CalibrationProfile | None:
    return read_json_file(SHIPPED, CalibrationProfile)
