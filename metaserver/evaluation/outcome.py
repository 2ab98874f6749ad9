"""All that the analyses need to know of one evaluated target. It is small, so the daemon stores it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from metaserver.contract.consensus import Difficulty
from metaserver.registry import Registry
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.calibration.track_records import Result, record_measure
from metaserver.scoring.method_spec import FIRST_VERSION
from metaserver.structures.residues import Kind

GDT_TS, TM_SCORE, MAXSUB, CORRECT = "gdt-ts", "tm-score", "maxsub", "correct residues"
USUAL_TRUTH = ""  # in a plan: whichever `usual_truth` gives for the target

# One value for each model. NaN, which is null in JSON, stands for none.
Column = Annotated[
    np.ndarray, PlainValidator(lambda values: np.array(values, float)), PlainSerializer(np.ndarray.tolist)
]


def usual_truth(kinds: Iterable[Kind]) -> str:
    """The measure by which assessors judge chains of these kinds."""
    return GDT_TS if "protein" in kinds else TM_SCORE


def usual_truth_of(outcomes: Iterable[Outcome]) -> str:
    return usual_truth([kind for each in outcomes for kind in each.kinds] or ["protein"])


class Estimated(BaseModel):
    """What the default method expected of one measure, and what came true."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    truth: Column
    values: Column
    intervals: Mapping[int, tuple[Column, Column]]  # by level: the lower ends, and the upper
    probabilities: Column | None = None  # of a DockQ of 0.23 or more


class ResidueErrors(BaseModel):
    """How one rule's values followed the true lDDT along each of some models, the best ranked first."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    pearson: Column
    error: Column


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    target: str
    sequence: str
    is_complex: bool = False
    kinds: tuple[Kind, ...] = ("protein",)
    difficulty: Difficulty | None = None
    mean_pair_gdt_ts: float | None = None
    models: list[str]  # in order of name, which also breaks ties
    servers: list[str]
    orders: Column  # each server's own rank for its model
    own_scores: Column  # the server's score for its model, or else its mean confidence
    truth: Mapping[str, Column]  # by measure, from 0 to 1; `CORRECT` is a count
    sources: Mapping[str, str]  # by measure: "table" or "native"
    scores: Mapping[str, Column]  # by method, or `qa:` and a QA group's name
    single_model_scores: Mapping[str, Column] = Field({}, exclude=True)  # only where they were asked for
    own_numbers: Mapping[str, Column] = {}  # the predictors' pLDDT, ipTM and so on, for the simple rules
    estimates: Mapping[str, Estimated] = {}  # by measure, if the default method is among those evaluated
    residues: Mapping[str, ResidueErrors] = {}  # by rule, if there is a native too
    observations: Any = Field(None, exclude=True, repr=False)  # only for fitting the estimators
    parameters: Mapping[str, Mapping[str, Any]] = {}  # by method
    versions: Mapping[str, str] = {}  # by method, with those of what it reads
    plugin_versions: Mapping[str, str] = {}  # of all that were installed; see `Registry.versions`
    notes: list[str] = []
    pool_digest: str = ""  # as in the target's summary; only the daemon sets it

    def is_outdated(self, registry: Registry) -> bool:
        """Whether a plugin has a new version, or there is a new method, or a new measure of the truth."""
        if any(
            self.plugin_versions.get(key, FIRST_VERSION) != now for key, now in registry.versions().items()
        ):
            return True
        untried = any(
            name not in self.truth
            and (self.is_complex or not measure.complexes_only)
            and (self.has_nucleic_acid or not measure.nucleic_only)
            and f"similarity {registry.source_of(name).name}" not in self.plugin_versions
            for name, measure in registry.measures.items()
        )
        return (
            untried and "native" in self.sources.values()
        ) or not registry.methods.keys() <= self.parameters.keys()

    @property
    def has_nucleic_acid(self) -> bool:
        return self.kinds != ("protein",)

    @property
    def molecule(self) -> TargetGroup:
        return TargetGroup(self.target, self.sequence)

    def rows_by_server(self) -> dict[str, np.ndarray]:
        """Each server's rows, its first model first."""
        by_order = np.argsort(self.orders, kind="stable")
        servers = np.array(self.servers)[by_order]
        return {server: by_order[servers == server] for server in sorted(set(self.servers))}

    def result(self, measure: str | None = None) -> Result:
        """What it adds to the track records: by default in the measure that suits it, or else in any."""
        suited = record_measure(self.is_complex, "protein" in self.kinds), usual_truth(self.kinds)
        known = (name for name in (*suited, *self.truth) if name in self.truth and name != CORRECT)
        measure = measure or next(known, GDT_TS)
        pairs = zip(self.servers, self.truth.get(measure, ()), strict=False)
        return Result.of(
            [(server, float(value)) for server, value in pairs if value >= 0], self.sequence, measure
        )
