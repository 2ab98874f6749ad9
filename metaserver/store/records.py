"""What is known about a target apart from its models."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from datetime import date, datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from metaserver.errors import InputError
from metaserver.runtime.clock import now
from metaserver.structures.target import Subunit, Target

# An answered target goes on collecting. An evaluated one is closed, and has been measured against its truth.
State = Literal["collecting", "answered", "closed", "evaluated"]
OPEN_STATES = ("collecting", "answered")
TARGET_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")  # it names a file and a URL


def check_target_id(target_id: str, called: str = "target id") -> None:
    if not TARGET_ID.fullmatch(target_id):
        raise InputError(f"{called} {target_id[:100]!r}: use up to 100 letters, digits, '.', '_' and '-'")


class TargetRecord(BaseModel):
    """A target as it was declared. Sequences or copies that it leaves open come from the pool."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    subunits: tuple[Subunit, ...] = ()
    given_sequence: str = ""  # these two as they were submitted
    given_stoichiometry: str = ""
    description: str = ""
    source: str = ""  # how it arrived, such as "api" or "inbox"
    state: State = "collecting"
    created: AwareDatetime = Field(default_factory=now)
    deadline: AwareDatetime | None = None  # for the answer
    closes: AwareDatetime | None = None  # when collecting ends
    qa_deadline: AwareDatetime | None = None
    listed: bool = False  # whether the deadlines are those of CASP's list
    entry_date: date | None = None  # on that list
    extended: bool = False  # whether the list has put its deadline back
    cancelled: bool = False
    asks_partners: bool = True  # a QA query's pool holds its archive and nothing else
    screen: str = ""  # the one that it belongs to
    pdb_codes: tuple[str, ...] = ()
    closed_by_operator: bool = False
    removed: AwareDatetime | None = None  # since when it is off the board; its file stays
    # A listed target as the list had it, once the operator has corrected it.
    as_listed: TargetRecord | None = None

    @property
    def declared(self) -> Target:
        return Target(self.id, self.subunits)

    @property
    def is_from_organiser(self) -> bool:
        return self.listed or self.source == "casp" or self.source.endswith(" query")

    def predates(self, moment: datetime | None) -> bool:
        """Whether it was in the season, or on CASP's list, by then."""
        return moment is not None and (
            self.created < moment or (self.entry_date or date.max) <= moment.date()
        )

    @property
    def is_open(self) -> bool:
        """Whether models are still collected for it."""
        return self.state in OPEN_STATES


@dataclass(frozen=True, slots=True)
class ScreenRow:
    """A target in a screen. Scores are its best model's, and None where they don't apply."""

    target: str
    model: str
    path: str
    models: int
    servers: int
    probability: float | None
    ipsae: float | None
    iptm: float | None
    agreement: float | None
    dockq: float | None
    accuracy: float | None
    plddt: float | None
    sources: str
    stoichiometry: str
    residues: int
    sequences: tuple[str, ...]  # one for each letter of the stoichiometry

    @property
    def cells(self) -> dict[str, object]:
        """For a table, which has no room for the sequences."""
        return {field.name: getattr(self, field.name) for field in fields(self)[:-1]}


class Summary(BaseModel):
    """The state of a target's pool when it was last ranked in full."""

    model_config = ConfigDict(frozen=True)

    subunits: tuple[Subunit, ...] = ()  # with what the pool has settled
    models: int = 0
    pool_digest: str = ""  # it changes when a model is added, replaced or excluded
    context_digest: str = ""  # it changes with the settings, the profile and the track records
    servers: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # the independent ones; see `scoring.sources`
    method: str | None = None
    leader: str | None = None
    leader_number: int | None = None
    leader_score: float | None = None
    leader_expected_gdt_ts: float | None = None
    leader_expected_tm_score: float | None = None
    leader_probability: float | None = None
    leader_confidence: float | None = None  # its mean self-reported confidence, 0-100
    screen_row: ScreenRow | None = None  # of a screen's target
    difficulty: str | None = None
    mean_pair_gdt_ts: float | None = None
