"""The season at a glance: a line for each target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from operator import attrgetter

from metaserver.store.jobs import JobRecord
from metaserver.store.records import OPEN_STATES, Summary, TargetRecord
from metaserver.structures.target import Target
from metaserver.web.views.query_string import Listing, Slice

NO_SCREEN = "-"
SCREEN_KEY = {"screen": f"Only this screen's targets, best first; with {NO_SCREEN}, those of no screen."}


@dataclass(frozen=True)
class BoardRow:
    id: str
    description: str
    state: str
    created: datetime
    deadline: datetime | None
    residues: int | None
    stoichiometry: str | None
    models: int
    servers: int
    sources: int  # the independent ones
    partners_asked: int
    partners_answered: int
    difficulty: str | None
    mean_pair_gdt_ts: float | None
    method: str | None
    leader: str | None
    leader_number: int | None
    leader_score: float | None
    leader_confidence: float | None
    leader_expected_gdt_ts: float | None
    leader_expected_tm_score: float | None
    leader_probability: float | None  # of a complex, that its assembly is right
    trouble: str | None  # why its file can't be opened
    screen: str  # the one that it belongs to, if any; only then has it the next three
    leader_ipsae: float | None
    leader_iptm: float | None
    leader_agreement: float | None
    asks_partners: bool

    @property
    def shown_difficulty(self) -> str | None:
        """Agreement says nothing of it among one predictor's samples, nor of a complex's interfaces."""
        return self.difficulty if self.sources > 1 and self.stoichiometry in (None, "A1") else None


def board_row(
    record: TargetRecord,
    summary: Summary,
    jobs: Sequence[JobRecord],
    trouble: str | None,
) -> BoardRow:
    target = Target(record.id, summary.subunits or record.subunits)
    scores = summary.screen_row
    return BoardRow(
        id=record.id,
        description=record.description,
        state="cancelled" if record.cancelled else record.state,
        created=record.created,
        deadline=record.deadline,
        residues=target.length or None,
        stoichiometry=target.stoichiometry or None,
        models=summary.models,
        servers=len(summary.servers),
        sources=len(summary.sources or summary.servers),  # format 1 kept only those
        partners_asked=sum(job.state != "skipped" for job in jobs),
        partners_answered=sum(job.models > 0 for job in jobs),
        difficulty=summary.difficulty,
        mean_pair_gdt_ts=summary.mean_pair_gdt_ts,
        method=summary.method,
        leader=summary.leader,
        leader_number=summary.leader_number,
        leader_score=summary.leader_score,
        leader_confidence=summary.leader_confidence,
        leader_expected_gdt_ts=summary.leader_expected_gdt_ts,
        leader_expected_tm_score=summary.leader_expected_tm_score,
        leader_probability=summary.leader_probability,
        trouble=trouble,
        screen=record.screen,
        leader_ipsae=scores.ipsae if scores else None,
        leader_iptm=scores.iptm if scores else None,
        leader_agreement=scores.agreement if scores else None,
        asks_partners=record.asks_partners,
    )


def listed_targets(rows: Sequence[BoardRow], listing: Listing) -> Slice[BoardRow]:
    """By default the newest come first, or in a screen the best. By deadline, the open ones come first."""

    def deadline(row: BoardRow) -> tuple[bool, bool, datetime]:
        ends = row.state not in OPEN_STATES, row.deadline is None
        is_closed, is_blank = (is_last != listing.is_descending for is_last in ends)
        return is_closed, is_blank, row.deadline or row.created

    rows = sorted(rows, key=attrgetter("created"), reverse=True)
    if listing.screen == NO_SCREEN:
        rows = [row for row in rows if not row.screen]
    elif listing.screen:
        rows = sorted((row for row in rows if row.screen == listing.screen), key=_screen_order, reverse=True)
    return listing.apply(
        rows,
        lambda row: " ".join(filter(None, [row.id, row.description, row.state, row.difficulty, row.leader])),
        {field.name: attrgetter(field.name) for field in fields(BoardRow)} | {"deadline": deadline},
    )


def _screen_order(row: BoardRow) -> list[float]:
    fold = row.leader_expected_gdt_ts or row.leader_expected_tm_score
    scores = row.leader_probability, row.leader_ipsae, row.leader_iptm, fold
    return [-1 if score is None else score for score in scores]
