"""One model, residue by residue, against its jury."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from metaserver.scoring.interfaces import chain_pair_consensus
from metaserver.scoring.local import MOST_REFERENCES, estimated_error, member_agreement, reference_weights
from metaserver.scoring.pair_table import runs
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.web.views.charts import Chart, across, round_step, series, y_ticks
from metaserver.web.views.pictures import BackboneFile, backbone_of
from metaserver.web.views.residues import (
    UNKNOWN,
    LocalScores,
    UnreliableRegions,
    agreement_of,
    local_scores,
    places,
    rounded,
    unreliable_regions,
)
from metaserver.web.views.rows import ModelRow, stable_number

MOST_MEMBERS = 30
PERCENTS = (0, 25, 50, 75, 100)


@dataclass(frozen=True)
class Residue:
    chain: str
    position: int  # along the target's chain, from 1
    label: str
    lddt: float | None  # expected, 0-1
    agreement: float | None  # with the jury after superposition, 0-100
    error: float | None  # in Å, as that agreement implies
    confidence: float | None  # the model's own
    band: int  # of colour: 1 for an expected lDDT under 0.5 up to 4 for one from 0.9; 0 if unknown


@dataclass(frozen=True)
class AlignmentRow:
    """A jury member's line in the model-centred alignment."""

    model: str
    number: int
    agreeing: int
    letters: str  # upper case within 3.5 Å of the model, lower case elsewhere, and - where it has no residue

    @property
    def pieces(self) -> list[tuple[str, str]]:
        """The letters as (disagreeing, agreeing) runs."""
        spans = list(runs(np.array([letter.isupper() for letter in self.letters])))
        ends = [0, *(stop for _, stop in spans)]
        spans.append((len(self.letters), len(self.letters)))
        return [
            (self.letters[end:start], self.letters[start:stop])
            for end, (start, stop) in zip(ends, spans, strict=True)
        ]


@dataclass(frozen=True)
class ChainRow:
    chain: str
    in_file: str | None
    residues: int
    coverage: float
    lddt: float | None  # expected, 0-1
    agreement: float | None


@dataclass(frozen=True)
class Interface:
    chains: tuple[str, str]  # as the file names them
    qs_score: float  # against the jury


@dataclass(frozen=True)
class ModelDetails:
    row: ModelRow
    status: str  # ranked, waiting, excluded or revised
    path: str
    received: datetime | None
    notes: tuple[str, ...]
    residues: list[Residue]
    jury: list[AlignmentRow]
    chains: list[ChainRow]
    interfaces: list[Interface]
    backbone: BackboneFile


@dataclass(frozen=True)
class ModelFigures:
    unreliable: UnreliableRegions
    chart: Chart
    ruler: str
    letters: str


def details_of(
    ranking: Ranking, entry: Entry, row: ModelRow, status: str, received: datetime | None
) -> tuple[ModelDetails, ModelFigures]:
    (local,), (agreement,) = local_scores(ranking, [entry]), agreement_of(ranking, [entry])
    members = _members(ranking, entry)
    interfaces = chain_pair_consensus(ranking, [entry], MOST_REFERENCES)[0] if members else {}
    details = ModelDetails(
        row=row,
        status=status,
        path=entry.model.prediction.path,
        received=received,
        notes=entry.model.notes,
        residues=_residues(ranking, entry, local, agreement),
        jury=members,
        chains=_chains(ranking, entry, local, agreement),
        interfaces=[Interface((min(pair), max(pair)), round(score, 4)) for pair, score in interfaces.items()],
        backbone=backbone_of(ranking, entry),
    )
    letters = _letters(ranking, entry, entry.model.present)
    chart = _chart(ranking, entry, local, agreement)
    return details, ModelFigures(unreliable_regions(local, ranking.pool), chart, _ruler(ranking), letters)


def _residues(ranking: Ranking, entry: Entry, local: LocalScores, agreement: Floats) -> list[Residue]:
    model, target = entry.model, ranking.pool.target
    confidence = np.full(target.length, np.nan) if model.confidence is None else model.confidence
    values = zip(
        rounded(local.lddt, 4),
        *map(rounded, (agreement, estimated_error(agreement), confidence)),
        strict=True,
    )
    bands = np.maximum(local.bands, UNKNOWN).tolist()
    residues = []
    for row, ((chain, position), measured) in enumerate(zip(places(ranking.pool), values, strict=True)):
        prefix = f"{chain.id}:" if ranking.pool.whole.target.is_complex else ""
        label = f"{prefix}{target.sequence[row]}{position}"
        in_file = f"{model.numbers[row]}{model.insertion_codes[row].decode(errors='replace').strip()}"
        if not local.present[row]:
            label += " (not modelled)"
        elif in_file != str(position):
            label += f" ({in_file} in the file)"
        residues.append(Residue(chain.id, position, label, *measured, band=bands[row]))  # type: ignore[misc]
    return residues


def _members(ranking: Ranking, entry: Entry) -> list[AlignmentRow]:
    """Each server's best reference comes before any server's second."""
    if not any(each.weight > 0 for each in ranking.entries):
        return []
    references, weights = reference_weights(ranking, [entry])
    voters = [reference for reference, share in zip(references, weights[0], strict=True) if share > 0]
    firsts = {voter.server: voter.position for voter in reversed(voters)}
    chosen = sorted(voters, key=lambda voter: voter.position != firsts[voter.server])[:MOST_MEMBERS]
    members = [
        AlignmentRow(member.name, stable_number(member), int(agrees.sum()), _letters(ranking, member, agrees))
        for member, agrees in zip(chosen, member_agreement(ranking, entry, chosen) > 0.5, strict=True)
    ]
    return sorted(members, key=lambda member: -member.agreeing)


def _letters(ranking: Ranking, entry: Entry, marked: np.ndarray) -> str:
    columns = zip(ranking.pool.target.sequence, marked.tolist(), entry.model.present.tolist(), strict=True)
    return "".join(letter if mark else letter.lower() if there else "-" for letter, mark, there in columns)


def _chains(ranking: Ranking, entry: Entry, local: LocalScores, agreement: Floats) -> list[ChainRow]:
    labels = places(ranking.pool)
    rows = []
    for chain, in_file in zip(ranking.pool.target.chains, entry.model.chain_ids, strict=True):
        coverage = round(float(local.present[chain.span].mean()), 4)
        means = _mean(local.lddt[chain.span], 4), _mean(agreement[chain.span], 1)
        rows.append(ChainRow(labels[chain.start][0].id, in_file, len(chain.sequence), coverage, *means))
    return rows


def _mean(values: Floats, decimals: int) -> float | None:
    return None if np.isnan(values).all() else round(float(np.nanmean(values)), decimals)


def _chart(ranking: Ranking, entry: Entry, local: LocalScores, agreement: Floats) -> Chart:
    target, labels = ranking.pool.target, places(ranking.pool)
    lines = [series("Expected lDDT", 1, local.lddt.tolist(), 0, 1)]
    if entry.model.confidence is not None:
        lines.append(series("Its own confidence", 2, entry.model.confidence.tolist(), 0, 100))
    lines.append(series("Agreement after superposition", 3, agreement.tolist(), 0, 100))
    if target.is_complex:
        marks = [((chain.start + chain.stop - 1) / 2, labels[chain.start][0].id) for chain in target.chains]
    else:
        step = max(1, round_step(target.length, 8))
        marks = [(row, str(position)) for row, (_, position) in enumerate(labels) if position % step == 0]
    x_ticks = [(across(row, target.length), label) for row, label in marks]
    boundaries = [across(chain.start - 0.5, target.length) for chain in target.chains[1:]]
    return Chart(lines, x_ticks, y_ticks(PERCENTS), boundaries)


def _ruler(ranking: Ranking) -> str:
    """Each label starts above its residue."""
    is_complex, ruler = ranking.pool.whole.target.is_complex, ""
    for row, (chain, position) in enumerate(places(ranking.pool)):
        if position % 10 == 1 and (not ruler or len(ruler) < row):
            ruler = ruler.ljust(row) + (f"{chain.id}:{position}" if is_complex else str(position))
    return ruler
