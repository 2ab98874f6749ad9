"""The catalogue's tables on correspondence: queries, alerts, and the letters that they cause."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping
from typing import Literal

import zstandard
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from metaserver.store.database import Database
from metaserver.store.queries import Query
from metaserver.store.records import now

LetterState = Literal["queued", "sent", "written", "superseded", "expired", "failed", "bounced"]


class Letter(BaseModel):
    """A mail, or a call of the webhook. In a dry run it is written, not sent."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(default_factory=lambda: secrets.token_hex(12))  # unguessable, and part of its Message-ID
    kind: Literal["acknowledgement", "answer", "alert"]
    channel: Literal["mail", "disk", "webhook"] = "mail"
    to: str
    subject: str
    target: str | None = None
    query: str | None = None
    part: int | None = None  # of an answer, from 1
    state: LetterState = "queued"
    detail: str = ""  # what went wrong last, or what came back
    attempts: int = 0
    created: AwareDatetime = Field(default_factory=now)
    sent: AwareDatetime | None = None


class Alert(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str  # names the trouble, so that each is raised once
    text: str
    target: str | None = None
    raised: AwareDatetime = Field(default_factory=now)


Record = Query | Letter | Alert
TABLES: dict[type[Record], str] = {Query: "queries", Letter: "letters", Alert: "alerts"}


class OutboxStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def load(self) -> list[Record]:
        """Of each kind, the oldest first."""
        with self.database.transaction() as db, self.database.decoding():
            return [
                kind.model_validate_json(row["record"])
                for kind, table in TABLES.items()
                for row in db.table(table).rows_where(order_by="rowid")
            ]

    def save(self, records: Iterable[Record], contents: Mapping[str, bytes]) -> None:
        """All or nothing, so that no query counts as answered without its letters."""
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        packed = [(letter_id, compressor.compress(content)) for letter_id, content in contents.items()]
        with self.database.transaction() as db:
            for record in records:
                db.execute(
                    f"INSERT INTO {TABLES[type(record)]} VALUES (?, ?)"
                    " ON CONFLICT (id) DO UPDATE SET record = excluded.record",
                    (record.id, record.model_dump_json()),
                )
            for row in packed:
                db.execute("REPLACE INTO letter_contents VALUES (?, ?)", row)

    def content(self, letter_id: str) -> bytes:
        with self.database.transaction() as db, self.database.decoding():
            (packed,) = db.execute("SELECT zstd FROM letter_contents WHERE id = ?", [letter_id]).fetchone()
            return zstandard.decompress(packed)
