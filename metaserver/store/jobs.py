"""The catalogue's tables on polling: jobs, the health of partners, and mail."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, TypeAdapter

from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import now
from metaserver.runtime.health import HealthRecord
from metaserver.store.catalogue import readable_rows
from metaserver.store.database import Database

# Queued is not yet submitted. Failed was rejected, or brought nothing that is a model. Skipped is outside the
# partner's limits, has no sequence or came too late. Expired had no model by its deadline or its closing.
JobState = Literal["queued", "pending", "done", "failed", "skipped", "expired"]


@dataclass(slots=True, kw_only=True, eq=False)  # a season has thousands, and a BaseModel is far larger
class JobRecord:
    """One target at one partner. It is queued until submitted, then pending until it ends."""

    target: str
    partner: str
    token: str
    asked: str  # a digest of the sequences and copies: when they change, the job starts again
    state: JobState = "queued"
    detail: str = ""  # why it ended, or what went wrong last
    ticket: str = "{}"  # JSON
    models: int = 0
    created: AwareDatetime = field(default_factory=now)
    submitted: AwareDatetime | None = None
    ended: AwareDatetime | None = None
    retried: bool = False  # by the operator or after a loss, which lifts the deadline
    deliveries: tuple[str, ...] = ()  # the ids under which the target's file lists its stored replies
    first_ticket: str | None = None  # one with which polling would bring all its models again
    collects_again: bool = False  # from that ticket, since the target's file has lost some
    bad_replies: int = 0
    # Not stored, or every poll would be a write. After a restart, each job is due once.
    due: Annotated[float, Field(exclude=True)] = 0  # on the monotonic clock
    backoff: Annotated[Backoff, Field(exclude=True)] = field(default_factory=Backoff)

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "pending")

    def to_json(self) -> str:
        return JOB_JSON.dump_json(self).decode()


JOB_JSON = TypeAdapter(JobRecord)


class JobStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def jobs(self) -> list[JobRecord]:
        jobs = [job for _, job in readable_rows(self.database, "jobs", "record", JobRecord)]
        return sorted(jobs, key=lambda job: (job.target, job.partner))

    def health(self) -> dict[str, HealthRecord]:
        return dict(readable_rows(self.database, "partners", "health", HealthRecord))

    def save(self, jobs: Iterable[JobRecord], health: dict[str, HealthRecord]) -> None:
        with self.database.transaction() as db:
            for job in jobs:
                db.execute("REPLACE INTO jobs VALUES (?, ?, ?)", (job.target, job.partner, job.to_json()))
            for name, record in health.items():
                db.execute("REPLACE INTO partners VALUES (?, ?)", (name, record.model_dump_json()))

    def add_mail(self, token: str, content: bytes) -> int:
        with self.database.transaction() as db:
            return db.table("job_mails").insert({"token": token, "content": content}).last_rowid or 0

    def newest_mails(self) -> dict[str, int]:
        with self.database.transaction() as db:
            return dict(db.execute("SELECT token, max(id) FROM job_mails GROUP BY token"))

    def mails(self, token: str, up_to: int) -> list[bytes]:
        with self.database.transaction() as db:
            rows = db.execute(
                "SELECT content FROM job_mails WHERE token = ? AND id <= ? ORDER BY id", (token, up_to)
            )
            return [content for (content,) in rows]

    def drop_mails(self, token: str, up_to: int) -> None:
        with self.database.transaction() as db:
            db.execute("DELETE FROM job_mails WHERE token = ? AND id <= ?", (token, up_to))

    def mailbox_position(self) -> tuple[str, int]:
        with self.database.transaction() as db:
            return db.execute("SELECT mailbox, uid FROM mailbox").fetchone() or ("", 0)

    def save_mailbox_position(self, mailbox: str, uid: int) -> None:
        with self.database.transaction() as db:
            db.execute("REPLACE INTO mailbox VALUES (1, ?, ?)", (mailbox, uid))
