"""One evaluated target's estimates beside the truth, and the data for fitting the estimators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import Estimated
from metaserver.evaluation.residue_fit import ResiduePoints, residue_points
from metaserver.evaluation.truth import Truth
from metaserver.hookspecs import Evidence, Floats, Indexes, Target
from metaserver.scoring.calibration.estimators import LEVELS
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.estimates.accuracy import DOCKQ, fold_measure, kind_of_pool
from metaserver.scoring.estimates.assembly import POSE, AssemblyEvidence, is_between_proteins
from metaserver.scoring.estimates.expectations import Expectation, expectations
from metaserver.scoring.native_chains import ACCEPTABLE_DOCKQ
from metaserver.scoring.ranking import Ranking, evidence_among
from metaserver.scoring.verdicts import verdict_of

SOURCES_ALONE = 6  # of each pool, which also stand as pools of their own
SMALLER_POOLS = (2, 4, 10)  # in sources


@dataclass(frozen=True)
class FoldPoints:
    """The models of one pool whose accuracy is known."""

    kind: str
    scores: Values
    truth: Values


@dataclass(frozen=True)
class InterfacePoints:
    evidence: AssemblyEvidence
    dockq: Values  # NaN where it is not known
    is_right: Values  # 1 or 0, or NaN

    @classmethod
    def of(cls, evidence: AssemblyEvidence, dockq: Values) -> InterfacePoints:
        return cls(evidence, dockq, np.where(np.isnan(dockq), np.nan, dockq >= ACCEPTABLE_DOCKQ))


@dataclass(frozen=True)
class Observations:
    molecule: TargetGroup
    folds: Sequence[FoldPoints] = ()
    interfaces: InterfacePoints | None = None
    residues: Sequence[ResiduePoints] = ()


def estimated_measures(target: Target) -> list[str]:
    """The truths that the estimates for such a target are checked against."""
    measures = [measure] if (measure := fold_measure(target)) else []
    if target.is_complex and is_between_proteins(target):
        measures += [DOCKQ, POSE] if len(target.chains) > 2 else [DOCKQ]
    return measures


def _estimated_truths(target: Target, truth: Truth) -> dict[str, Values]:
    """The DockQ is the weakest link's. A table's is taken to be that, but a native's is a mean."""
    values = {name: truth.values[name] for name in estimated_measures(target) if name in truth.values}
    if (weakest := values.pop(POSE, None)) is not None and truth.sources.get(DOCKQ) != "table":
        values[DOCKQ] = weakest
    return values


def estimated(ranking: Ranking, positions: Iterable[int], truth: Truth) -> dict[str, Estimated]:
    """By measure. The truth is in the order of the positions."""
    target, expected = ranking.pool.target, expectations(ranking)
    rows = [expected.get(position, Expectation()) for position in positions]

    def of(measure: str, values: Values) -> Estimated:
        found = [getattr(row, measure.replace("-", "_")) for row in rows]
        ends = {
            level: np.array([each.intervals[level] if each else (None, None) for each in found], float).T
            for level in LEVELS
        }
        return Estimated(
            truth=values,
            values=np.array([each and each.value for each in found], float),
            intervals={level: (low, high) for level, (low, high) in ends.items()},
            probabilities=np.array([row.probability for row in rows], float) if measure == DOCKQ else None,
        )

    return {measure: of(measure, values) for measure, values in _estimated_truths(target, truth).items()}


def observe(
    ranking: Ranking, names: Mapping[int, str], known: Truth, lddt: Mapping[int, Floats]
) -> Observations | None:
    """The ranking is the default method's, and the truth is in the order of the names.

    `lddt` is each residue's, by position, if there is a native.

    Few seasons have pools of every kind, so each is also ranked in parts, and with its pLDDT hidden.
    """
    pool, spec = ranking.pool, ranking.spec
    is_ranked = np.isin(list(names), [each.position for each in ranking.scored])
    positions = np.array(list(names))[is_ranked]
    truth = {name: values[is_ranked] for name, values in _estimated_truths(pool.target, known).items()}
    if not len(positions):
        return None

    def among(rows: Indexes) -> Evidence:
        models = {each: (names[each], pool.models[each]) for each in positions[rows].tolist()}
        matrices = {name: pool.matrix(name, positions[rows]) for name in spec.needs.measures}
        return evidence_among(pool, spec, models, matrices)

    def fold_points(rows: Indexes, measure: str) -> Iterator[FoldPoints]:
        evidence, is_known = among(rows), ~np.isnan(truth[measure][rows])
        hidden = replace(evidence, confidence=evidence.confidence * np.nan)
        # Where pLDDT makes no other kind of pool, the version with pLDDT is kept.
        versions = {kind_of_pool(each): each for each in (hidden, evidence)}
        for kind, version in versions.items():
            fold = verdict_of(pool.engine.registry, spec, version).fold
            if kind and fold is not None and is_known.any():
                yield FoldPoints(kind, fold[is_known].astype(float), truth[measure][rows][is_known])

    target, whole, folds = pool.target, among(np.arange(len(positions))), []
    if (measure := fold_measure(target)) and measure in truth:
        folds = [points for rows in _parts(whole, target.id) for points in fold_points(rows, measure)]
    interfaces = None
    if DOCKQ in truth:
        interfaces = InterfacePoints.of(AssemblyEvidence.of(whole), truth[DOCKQ])
    residues = residue_points(ranking, lddt) if lddt else []
    return Observations(TargetGroup(target.id, target.sequence), folds, interfaces, residues)


def _parts(evidence: Evidence, seed: str) -> list[Indexes]:
    """The whole pool, a few sources together, and some sources alone, with all their models and with one."""
    sources = sorted(
        set(evidence.families), key=lambda name: crc32(f"{seed} {name}".encode(errors="replace"))
    )
    groups = [
        sources,
        *(sources[:size] for size in SMALLER_POOLS),
        *([one] for one in sources[:SOURCES_ALONE]),
    ]
    parts = [np.flatnonzero(np.isin(evidence.families, group)) for group in groups]
    parts += [rows[:1] for rows in parts[1 + len(SMALLER_POOLS) :]]
    return list({rows.tobytes(): rows for rows in parts}.values())
