"""The operator's changes to a target, with a warning before one ends an open query."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, field_validator

from metaserver.answers.service import QueryService
from metaserver.answers.state import QueryState, deadline_of
from metaserver.errors import Conflict, Unconfirmed
from metaserver.runtime.clock import now
from metaserver.store.records import TargetRecord
from metaserver.structures.io.fasta import as_fasta, parse_target
from metaserver.structures.target import Target
from metaserver.wording import count, in_utc

YEARS = range(1970, 3000)  # beyond them, a time may not convert to another zone


class Correction(BaseModel):
    """Only the fields that are sent change. Null clears any but the sequence."""

    model_config = ConfigDict(extra="forbid")

    sequence: str = ""
    stoichiometry: str | None = None
    description: str | None = None
    deadline: AwareDatetime | None = None

    @field_validator("deadline")
    @classmethod
    def _is_usable(cls, deadline: datetime | None) -> datetime | None:
        if deadline and deadline.year not in YEARS:
            raise ValueError(f"the year {deadline.year} can't be right")
        return deadline and deadline.astimezone(UTC)


class Corrections:
    def __init__(self, queries: QueryService) -> None:
        self.queries, self.season = queries, queries.season

    def open_queries(self, target_id: str) -> list[QueryState]:
        """Those on the target, and the one whose pool it is."""
        queries = self.queries.store.queries.values()
        states = (self.queries.state_of(each) for each in queries if target_id in (each.target, each.pool))
        return [state for state in states if state.is_live]

    def as_submitted(self, record: TargetRecord) -> tuple[str, str]:
        """The sequence and the stoichiometry, as text that declares the target."""
        if record.given_sequence:
            return record.given_sequence, record.given_stoichiometry
        if not record.subunits:  # its models tell
            return as_fasta(Target(record.id, self.season.summaries[record.id].subunits)), ""
        return as_fasta(record.declared), record.declared.stoichiometry if record.declared.is_complete else ""

    def changes(self, record: TargetRecord, correction: Correction) -> dict[str, Any]:
        """The fields of the record that would differ."""
        sent, fields = correction.model_fields_set, dict[str, Any]()
        if sent & {"sequence", "stoichiometry"}:
            sequence, stoichiometry = self.as_submitted(record)
            sequence = correction.sequence if "sequence" in sent else sequence
            stoichiometry = (correction.stoichiometry or "") if "stoichiometry" in sent else stoichiometry
            subunits = parse_target(record.id, sequence, stoichiometry).subunits
            fields |= {"subunits": subunits, "given_sequence": sequence, "given_stoichiometry": stoichiometry}
        if "description" in sent:
            fields["description"] = correction.description or ""
        if "deadline" in sent:
            fields["deadline"] = correction.deadline
        return {name: value for name, value in fields.items() if getattr(record, name) != value}

    async def correct(self, target_id: str, correction: Correction, is_confirmed: bool = False) -> None:
        record = self.season.record(target_id)
        if not (changes := self.changes(record, correction)):
            return
        if (warning := self._warning(record, changes)) and not is_confirmed:
            raise Unconfirmed(warning)
        if (deadline := changes.get("deadline")) and deadline > now():
            changes["closed_by_operator"] = False
        if record.listed:
            changes["as_listed"] = record.as_listed or record
        await self.season.update_target(target_id, **changes)
        for state in self.open_queries(target_id) if "subunits" in changes else ():
            # An answer that has gone is numbered along the wrong sequence.
            is_replaceable = state.query.kind == "TS" and state.organiser.provisional and state.progress.parts
            if is_replaceable and not state.why_not_now:
                await self.queries.answering.answer_now(self.queries.store.queries[state.query.id])

    def in_words(self, record: TargetRecord, correction: Correction) -> str:
        """What adding a target under this record's name would do."""
        changes, steps = self.changes(record, correction), ["restore it"] if record.removed else []
        if "subunits" in changes:
            before = Target(record.id, record.subunits or self.season.summaries[record.id].subunits)
            after = Target(record.id, changes["subunits"])
            steps.append(f"replace its sequence, of {_size(before)}, with another of {_size(after)}")
        if "description" in changes:
            steps.append(f"change its description from “{record.description}” to “{changes['description']}”")
        if "deadline" in changes:
            old, new = (in_utc(each) if each else "none" for each in (record.deadline, changes["deadline"]))
            steps.append(f"change its deadline from {old} to {new}")
        opening = f"{record.id} {'was removed' if record.removed else 'exists'}."
        effect = f"Going on will {', and '.join(steps) or 'change nothing'}."
        return " ".join(filter(None, [opening, effect, self._warning(record, changes)]))

    async def close(self, target_id: str) -> None:
        """Its partners are no longer asked. An open query is still answered."""
        state = "evaluated" if self.season.record(target_id).state == "evaluated" else "closed"
        await self.season.update_target(target_id, closed_by_operator=True, state=state)

    async def reopen(self, target_id: str) -> None:
        record = self.season.record(target_id)
        if record.is_open:
            return
        if record.cancelled:
            raise Conflict(f"{target_id} is cancelled on the CASP list")
        if record.deadline and record.deadline <= now():
            raise Conflict(f"the deadline of {target_id} has passed; a later one reopens it")
        if not record.deadline and (now() - record.created).days >= self.season.config.targets.open_days:
            raise Conflict(f"{target_id} is older than targets.open_days; a deadline reopens it")
        await self.season.update_target(target_id, closed_by_operator=False, state="collecting")

    async def answer_now(self, target_id: str) -> list[QueryState]:
        """Every open query that can be answered; Conflict if none can."""
        self.season.record(target_id)
        if not (states := self.open_queries(target_id)):
            raise Conflict(f"{target_id} has no open query")
        for state in [each for each in states if not each.why_not_now] or states:
            await self.queries.answering.answer_now(self.queries.store.queries[state.query.id])
        return self.open_queries(target_id)

    def _warning(self, record: TargetRecord, changes: dict[str, Any]) -> str | None:
        changed = record.model_copy(update=changes)
        for state in self.open_queries(record.id):
            if state.query.target == record.id and (deadline := deadline_of(state.query, changed)) <= now():
                return (
                    f"{in_utc(deadline)} has passed, so that deadline would end the open query from "
                    f"{state.query.reply_to}, and nothing more would be sent."
                )
        return None


def _size(target: Target) -> str:
    return f"{count(target.length, 'residue')} ({target.stoichiometry})" if target.subunits else "no residues"
