"""A query as it is stored: what was asked, and how far answering it has come."""

from __future__ import annotations

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict


class SentPart(BaseModel):
    """One mail of an answer."""

    texts: tuple[str, ...] = ()  # the digests of its models' stored texts
    digest: str  # of the mail's text, which also changes with their confidence


class Progress(BaseModel):
    model_config = ConfigDict(frozen=True)

    dry_run: bool = False
    acknowledged: bool = False
    is_requested: bool = False  # the operator wants an answer now
    answered: AwareDatetime | None = None  # when an answer last went into the outbox
    final_for: AwareDatetime | None = None  # the deadline for which the last answer has been given
    parts: dict[int, SentPart] = {}


class Query(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    kind: Literal["TS", "QA"]
    organiser: Literal["casp", "cameo"]
    target: str
    pool: str  # the target whose models are ranked: for QA, one of its own
    reply_to: str
    source: str
    received: AwareDatetime
    expires: AwareDatetime  # by the organiser's rule alone; the target's deadline may differ
    archive: str | None = None  # where a QA query's models are
    members: dict[str, str] = {}  # once it is fetched: each file's name, and the file that speaks for it
    archive_digest: str = ""
    fetched: AwareDatetime | None = None  # when the archive was last fetched
    repeats: int = 0  # how often a QA query has come again, perhaps for a corrected archive
    fetched_for: int = 0  # the last of those repeats for which the archive was fetched
    next_pool: str | None = None  # where a corrected archive goes
    models_at_start: int = 0  # in the pool when the query came
    progress: Progress = Progress()
