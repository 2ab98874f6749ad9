"""One model, residue by residue, against its jury."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from metaserver.scoring.estimates.domains import Domain
from metaserver.scoring.estimates.residue_references import references_of
from metaserver.scoring.interfaces import chain_pair_consensus
from metaserver.scoring.local import MOST_REFERENCES, estimated_error
from metaserver.scoring.pair_table import runs
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.target import Target, residue_label
from metaserver.web.views.alignment import (
    AlignmentRow,
    aligned_members,
    marked_letters,
    partner_letter,
    ruler_of,
    voters_on,
)
from metaserver.web.views.chain_map import ChainMap, chain_map
from metaserver.web.views.charts import Chart, across, residue_ticks, series, y_ticks
from metaserver.web.views.interface_columns import own_scores
from metaserver.web.views.names import named_target, whole_rows
from metaserver.web.views.pictures import BackboneFile, backbone_of
from metaserver.web.views.residues import (
    UNKNOWN,
    LocalScores,
    UnreliableRegions,
    agreement_of,
    domains_of,
    local_scores,
    rounded,
    unreliable_regions,
)
from metaserver.web.views.rows import ModelRow
from metaserver.web.views.tracks import (
    COLOURS,
    Segment,
    Spans,
    domain_segments,
    partners_of,
    segment_numbers,
    spans_of,
)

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
    partners: list[str]  # the other chains that it touches
    domain: int | None  # in `domains`, from 1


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
    jury_size: int  # all the models that judge it, of which `jury` has 30 at most
    chains: list[ChainRow]
    interfaces: list[Interface]
    domains: list[Domain]
    backbone: BackboneFile


@dataclass(frozen=True)
class ModelFigures:
    unreliable: UnreliableRegions
    chart: Chart
    ruler: str
    letters: str
    partners: str  # a letter over each residue that touches another chain
    lddt_references: int
    chain_map: ChainMap | None
    own_scores: dict[str, float | None]
    domains: list[Segment]
    contacts: dict[str, Spans]  # by interface
    touching: Segment


def details_of(
    ranking: Ranking,
    entry: Entry,
    row: ModelRow,
    status: str,
    received: datetime | None,
    of_whole: Ranking | None,
) -> tuple[ModelDetails, ModelFigures]:
    pool, target = ranking.pool, named_target(ranking.pool, entry)
    (local,), (agreement,) = local_scores(ranking, [entry]), agreement_of(ranking, [entry])
    voters = voters_on(ranking, entry)
    interfaces = chain_pair_consensus(ranking, [entry], MOST_REFERENCES)[0] if voters else {}
    domains = domains_of(ranking, entry)
    segments = domain_segments(pool, entry, domains)
    residues = _residues(ranking, entry, local, agreement, segments)
    details = ModelDetails(
        row=row,
        status=status,
        path=entry.model.prediction.path,
        received=received,
        notes=entry.model.notes,
        residues=residues,
        jury=aligned_members(ranking, entry, voters),
        jury_size=len(voters),
        chains=_chains(target, entry, local, agreement),
        interfaces=[Interface((min(pair), max(pair)), round(score, 4)) for pair, score in interfaces.items()],
        domains=domains,
        backbone=backbone_of(ranking, entry),
    )
    is_complex = pool.whole.target.is_complex
    contacts = chain_map(ranking, entry, of_whole) if is_complex else None
    figures = ModelFigures(
        unreliable=unreliable_regions(local, pool, entry),
        chart=_chart(target, entry, local, agreement),
        ruler=ruler_of(target, is_complex),
        letters=marked_letters(ranking, entry, entry.model.present),
        partners="".join(partner_letter(residue.partners) for residue in residues),
        lddt_references=len(references_of(ranking.on_whole_target()).entries),
        chain_map=contacts,
        own_scores={name: own.get(entry.position) for name, own in own_scores(ranking, [entry]).items()},
        domains=segments,
        contacts={each.name: spans_of(pool, entry, each.residues) for each in contacts.contacts}
        if contacts
        else {},
        touching=Segment(
            "Interface", COLOURS, list(runs(np.array([bool(each.partners) for each in residues])))
        ),
    )
    return details, figures


def _residues(
    ranking: Ranking, entry: Entry, local: LocalScores, agreement: Floats, domains: list[Segment]
) -> list[Residue]:
    model, pool = entry.model, ranking.pool
    whole = named_target(pool.whole, entry)
    chain_of = [chain for chain in whole.chains for _ in chain.sequence]
    confidence = np.full(pool.target.length, np.nan) if model.confidence is None else model.confidence
    values = zip(
        rounded(local.lddt, 4),
        *map(rounded, (agreement, estimated_error(agreement), confidence)),
        np.maximum(local.bands, UNKNOWN).tolist(),
        partners_of(pool, entry),
        segment_numbers(domains, pool.target.length),
        strict=True,
    )
    residues = []
    for row, (place, measured) in enumerate(zip(whole_rows(pool, entry).tolist(), values, strict=True)):
        chain, number = chain_of[place], residue_label(whole.residue_numbers[place])
        label = f"{f'{chain.id}:' if whole.is_complex else ''}{whole.sequence[place]}{number}"
        in_file = f"{model.numbers[row]}{model.insertion_codes[row].decode(errors='replace').strip()}"
        if not local.present[row]:
            label += " (not modelled)"
        elif in_file != number:
            label += f" ({in_file} in the file)"
        residues.append(Residue(chain.id, place - chain.start + 1, label, *measured))
    return residues


def _chains(target: Target, entry: Entry, local: LocalScores, agreement: Floats) -> list[ChainRow]:
    rows = []
    for chain, in_file in zip(target.chains, entry.model.chain_ids, strict=True):
        coverage = round(float(local.present[chain.span].mean()), 4)
        means = _mean(local.lddt[chain.span], 4), _mean(agreement[chain.span], 1)
        rows.append(ChainRow(chain.id, in_file, len(chain.sequence), coverage, *means))
    return sorted(rows, key=lambda row: row.chain)


def _mean(values: Floats, decimals: int) -> float | None:
    return None if np.isnan(values).all() else round(float(np.nanmean(values)), decimals)


def _chart(target: Target, entry: Entry, local: LocalScores, agreement: Floats) -> Chart:
    starts = {chain.start for chain in target.chains}
    lines = [
        series(label, colour, values.tolist(), 0, top, starts)
        for label, colour, values, top in (
            ("Expected lDDT", 1, local.lddt, 1),
            ("Its own confidence", 2, entry.model.confidence, 100),
            ("Agreement after superposition", 3, agreement, 100),
        )
        if values is not None
    ]
    boundaries = [across(chain.start - 0.5, target.length) for chain in target.chains[1:]]
    return Chart(lines, residue_ticks(target), y_ticks(PERCENTS), boundaries)
