"""Polls the list. Rows change after publication, so each reading updates every target."""

from __future__ import annotations

import logging
from datetime import date
from typing import Any

from metaserver.collection.target_list.rows import Row, read_target_list
from metaserver.config.targets import CaspList
from metaserver.errors import InputError, MetaserverError
from metaserver.net.errors import Unavailable
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import now
from metaserver.runtime.health import Health
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.records import TARGET_ID, TargetRecord
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.target import Subunit, keeping_copies

log = logging.getLogger(__name__)


def list_client(casp: CaspList) -> HttpClient:
    settings = HttpSettings(
        allowed_hosts=casp.allowed_hosts,
        proxy=casp.proxy,
        requests_per_minute=casp.requests_per_minute,
        max_download_mb=16,
    )
    return HttpClient(settings, own=[casp.url])


def list_address(casp: CaspList) -> str:
    return casp.url.rstrip("/") + casp.list_path.format(round=casp.round)


class ListFollower:
    def __init__(self, season: Season, casp: CaspList) -> None:
        self.season, self.casp = season, casp
        self.health = Health("the CASP list", Backoff(min(10, casp.poll_interval), casp.poll_interval))
        self.skipped: dict[str, str] = {}  # target id -> why
        self._http = list_client(casp)
        self._sizes: dict[str, tuple[str, str]] = {}  # each row's size when its sequence was fetched
        self._poller = season.scheduler.every(
            "Reading the CASP list", casp.poll_interval, self.poll, self.health
        )

    async def close(self) -> None:
        await self._poller.stop()
        await self._http.aclose()

    async def poll(self) -> None:
        listing = read_target_list((await self._http.request("GET", list_address(self.casp))).content)
        for target_id, reason in listing.unreadable.items():
            self._skip(target_id, reason)
        for row in sorted(listing.rows, key=self._priority):
            await self._follow(row)

    def _expiry(self, row: Row) -> date | None:
        if self.casp.deadline == "human":
            return row.human_expiry or row.server_expiry
        return row.server_expiry or row.human_expiry

    def _priority(self, row: Row) -> tuple[bool, date]:
        """Targets that can still be answered come first."""
        deadline = self.casp.deadline_on(self._expiry(row))
        return not deadline or deadline < now(), self._expiry(row) or date.max

    async def _follow(self, row: Row) -> None:
        known = self.season.records.get(row.id)
        if known is None and (reason := self._why_unwanted(row)):
            self._skip(row.id, reason)
            return
        try:
            await (self._update(row, known) if known else self._add(row))
        except MetaserverError as error:
            if isinstance(error, Unavailable) and error.retry_after:
                raise
            self._skip(row.id, str(error))
        else:
            self.skipped.pop(row.id, None)

    def _why_unwanted(self, row: Row) -> str | None:
        if not TARGET_ID.fullmatch(row.id):
            return "its name can't be a target's"
        if row.id in self.season.removed:
            return "it was removed"
        if row.cancelled:
            return "it is cancelled"
        if row.id.startswith(self.casp.skip_prefixes):
            return "it is of a special track (targets.casp.skip_prefixes)"
        return None

    async def _add(self, row: Row) -> None:
        sequence = await self._sequence(row)
        await self.season.add_target(
            TargetRecord(
                id=row.id,
                source="casp",
                entry_date=row.entry_date or date.min,
                **sequence,
                **self._facts(row),
            )
        )
        self._sizes[row.id] = row.residues, row.stoichiometry
        log.info("%s: new on the CASP list", row.id)

    async def _update(self, row: Row, known: TargetRecord) -> None:
        facts, known = self._facts(row), _as_listed(known)
        if known.listed and known.deadline and facts["deadline"] and facts["deadline"] != known.deadline:
            facts["extended"] = facts["deadline"] > known.deadline
            log.info("%s: its deadline has moved to %s", row.id, facts["deadline"])
        await self._change(row.id, facts)
        size = row.residues, row.stoichiometry
        # After a restart, only open targets are worth asking about again.
        fetched = self._sizes.get(row.id, None if known.is_open else size)
        if fetched != size and not row.cancelled:
            sequence = await self._sequence(row)
            sequence["subunits"] = keeping_copies(sequence["subunits"], known.subunits)
            if self._was_stored_without_nucleic_acid(known, sequence["subunits"]):
                log.warning("%s was stored without its nucleic acid; correct its sequence to add it", row.id)
            else:
                await self._change(row.id, sequence)
        self._sizes[row.id] = size

    def _was_stored_without_nucleic_acid(self, known: TargetRecord, subunits: tuple[Subunit, ...]) -> bool:
        """Completing it would end its running jobs, which an upgrade alone must not do."""
        gains = any(unit.is_nucleic for unit in subunits) and not known.declared.has_nucleic_acid
        return gains and bool(known.subunits) and known.predates(self.season.upgraded)

    async def _change(self, target_id: str, facts: dict[str, Any]) -> None:
        """The operator's correction stands until the list itself changes that fact."""
        record = self.season.record(target_id)
        known = _as_listed(record)
        changes = {name: value for name, value in facts.items() if getattr(known, name) != value}
        if record.as_listed and "subunits" in facts:  # the text goes with the sequence
            changes = dict(facts) if "subunits" in changes else {}
        if changes:  # updating opens the target's file, even when nothing differs
            as_listed = record.as_listed and record.as_listed.model_copy(update=changes)
            await self.season.update_target(target_id, **changes, as_listed=as_listed)

    def _facts(self, row: Row) -> dict[str, Any]:
        return {
            "listed": True,
            "description": row.description,
            "deadline": self.casp.deadline_on(self._expiry(row)),
            "qa_deadline": self.casp.deadline_on(row.qa_expiry),
            "cancelled": row.cancelled,
        } | ({"pdb_codes": row.pdb_codes} if row.pdb_codes else {})

    async def _sequence(self, row: Row) -> dict[str, Any]:
        """The fields of a record that hold it."""
        path = self.casp.sequence_path.format(round=self.casp.round, target=row.id)
        text = (await self._http.request("GET", self.casp.url.rstrip("/") + path)).text
        # The words of an error page are made of amino acids too.
        if not text.lstrip().startswith(">"):
            raise InputError("its sequence isn't published as FASTA")
        try:
            subunits = parse_target(row.id, text, row.stoichiometry).subunits
        except InputError as error:
            subunits = parse_target(row.id, text).subunits
            log.warning("%s: its models will tell the stoichiometry, since %s", row.id, error)
        return {"subunits": subunits, "given_sequence": text, "given_stoichiometry": row.stoichiometry}

    def _skip(self, target_id: str, reason: str) -> None:
        target_id, reason = one_line(target_id), one_line(reason)
        if self.skipped.get(target_id) != reason:
            log.info("%s on the CASP list is skipped: %s", target_id, reason)
        self.skipped[target_id] = reason


def _as_listed(record: TargetRecord) -> TargetRecord:
    return record.as_listed.model_copy(update={"state": record.state}) if record.as_listed else record
