"""The life of a job: when it starts and ends, and what a reply does to it. Nothing here waits or writes."""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from metaserver.contract.partner import PartnerSettings, Reply
from metaserver.runtime.clock import now
from metaserver.store.jobs import JobRecord, JobState
from metaserver.store.records import TargetRecord
from metaserver.structures.files import Receipt
from metaserver.structures.residues import KIND_NAMES
from metaserver.structures.target import Target

TOKEN = re.compile(r"job[0-9a-f]{16}")


def new_job(record: TargetRecord, partner: str) -> JobRecord:
    return JobRecord(
        target=record.id, partner=partner, token=f"job{secrets.token_hex(8)}", asked=request_digest(record)
    )


def request_digest(record: TargetRecord) -> str:
    # A protein's kind is left out, or stored jobs would all start again.
    units = [(unit.sequence, unit.copies or 1, *{unit.entity_type} - {"protein"}) for unit in record.subunits]
    return hashlib.sha256(repr(units).encode()).hexdigest()[:16]


def deadline(job: JobRecord, record: TargetRecord, settings: PartnerSettings) -> datetime:
    given = None if settings.past_deadline or job.retried else record.closes or record.deadline
    return given or job.created + timedelta(hours=settings.give_up_hours)


def is_wanted(record: TargetRecord, retried: bool = False) -> bool:
    """Whether partners are asked for this target."""
    return (record.is_open or retried) and record.asks_partners and not (record.cancelled or record.removed)


def why_unsuitable(target: Target, settings: PartnerSettings) -> str | None:
    if not target.subunits:
        return "the target was given no sequence"
    if refused := [KIND_NAMES[kind] for kind in target.kinds if kind not in settings.takes]:
        taken = ", ".join(KIND_NAMES[kind] for kind in settings.takes)
        return f"the target holds {' and '.join(refused)}, and this partner takes only {taken}"
    if settings.max_chains and len(target.chains) > settings.max_chains:
        return f"{len(target.chains)} chains are more than max_chains ({settings.max_chains})"
    if settings.max_residues and target.length > settings.max_residues:
        return f"{target.length} residues are more than max_residues ({settings.max_residues})"
    longest = max(len(subunit.sequence) for subunit in target.polymers)
    if settings.max_chain_residues and longest > settings.max_chain_residues:
        return (
            f"a chain of {longest} residues is longer than max_chain_residues ({settings.max_chain_residues})"
        )
    if target.length < settings.min_residues:
        return f"{target.length} residues are fewer than min_residues ({settings.min_residues})"
    return None


def why_held(
    job: JobRecord, record: TargetRecord, settings: PartnerSettings, upgraded: datetime | None
) -> str | None:
    """An upgrade alone must not send what the earlier version skipped."""
    is_allowed = job.retried or "takes" in settings.model_fields_set
    if is_allowed or not (record.declared.has_nucleic_acid and record.predates(upgraded)):
        return None
    return (
        "it dates from before nucleic acids were taken; to send it, ask again or set this partner's `takes`"
    )


def as_taken(target: Target, settings: PartnerSettings) -> Target:
    """Without its ligands, for a partner that takes none. The chains are never left out."""
    return target if "ligand" in settings.takes else Target(target.id, target.polymers)


def end(job: JobRecord, state: JobState, detail: str = "") -> None:
    job.state, job.detail, job.ended = state, detail, now()


def reopen(job: JobRecord) -> None:
    job.state, job.detail, job.ended = "pending" if job.submitted else "queued", "", None
    call_now(job)


def collect_again(job: JobRecord) -> None:
    """Back to where it stood before its first model came."""
    assert job.first_ticket is not None
    job.ticket, job.models, job.deliveries, job.collects_again = job.first_ticket, 0, (), True
    reopen(job)


def call_now(job: JobRecord) -> None:
    job.due = 0
    job.backoff.reset()


def postpone(job: JobRecord, settings: PartnerSettings) -> None:
    job.backoff.first, job.backoff.longest = settings.backoff, settings.max_backoff
    job.backoff.failed()
    job.due = job.backoff.until


def count_bad_reply(job: JobRecord, problem: str, settings: PartnerSettings) -> bool:
    """Returns whether attempts are left."""
    job.bad_replies += 1
    job.detail = problem
    postpone(job, settings)
    return job.bad_replies < settings.attempts


def model_count(job: JobRecord, receipts: Sequence[Receipt]) -> int:
    # Models stored just before a crash come back as duplicates, and are still this job's.
    return max(job.models + sum(receipt.status == "accepted" for receipt in receipts), usable(receipts))


def usable(receipts: Sequence[Receipt]) -> int:
    return sum(receipt.status in ("accepted", "duplicate") for receipt in receipts)


def why_ask_again(reply: Reply, receipts: Sequence[Receipt]) -> str | None:
    """Why a reply is worth asking for again. One bad member of an archive isn't: it would come again."""
    whole_files = {file.path for file in reply.files}
    for receipt in receipts:
        if receipt.status == "refused" and (receipt.path in whole_files or not usable(receipts)):
            return f"{receipt.path}: {receipt.detail}"
    return reply.problem
