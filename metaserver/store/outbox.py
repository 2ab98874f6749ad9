"""Queries, alerts and the messages that they cause: in memory, and written behind to the catalogue."""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import zstandard
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from pydantic_core import to_json

from metaserver.runtime.background import in_own_thread
from metaserver.runtime.clock import now
from metaserver.runtime.holdups import Holdups
from metaserver.runtime.write_behind import WriteBehind
from metaserver.store.catalogue import readable_rows
from metaserver.store.database import Database
from metaserver.store.queries import Query

MessageState = Literal["queued", "sent", "written", "superseded", "expired", "failed", "bounced"]


@dataclass(frozen=True, slots=True, kw_only=True)  # a season has thousands
class Message:
    """A mail, or a call of the webhook. In a dry run it is written, not sent."""

    id: str = field(default_factory=lambda: secrets.token_hex(12))  # unguessable, and part of its Message-ID
    kind: Literal["acknowledgement", "answer", "alert"]
    channel: Literal["mail", "disk", "webhook"] = "mail"
    to: str
    subject: str
    target: str | None = None
    query: str | None = None
    part: int | None = None  # of an answer, from 1
    models: tuple[int, ...] | None = None  # the numbers of those that an answer holds or scores
    state: MessageState = "queued"
    detail: str = ""  # what went wrong last, or what came back
    attempts: int = 0
    created: AwareDatetime = field(default_factory=now)
    sent: AwareDatetime | None = None


class Alert(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str  # names the problem, so that each is raised once
    text: str
    target: str | None = None
    raised: AwareDatetime = Field(default_factory=now)


Record = Query | Message | Alert
TABLES: dict[type[Record], str] = {Query: "queries", Message: "letters", Alert: "alerts"}
CONTENTS = "letter_contents"


class OutboxStore:
    """On a full disk, changes wait in memory, and answers still go out, once."""

    def __init__(self, database: Database, holdups: Holdups) -> None:
        self.database = database
        self.queries: dict[str, Query] = {}
        self.messages: dict[str, Message] = {}
        self.alerts: dict[str, Alert] = {}
        self.on_queued: Callable[[Message], None] = lambda message: None
        self._queued: dict[str, Message] = {}
        self._answers: defaultdict[str, dict[str, Message]] = defaultdict(dict)  # by query
        self._unsaved = WriteBehind[tuple[str, str], Record | bytes]("the outbox", self._write, holdups)
        self.save, self.try_save = self._unsaved.save, self._unsaved.try_save

    async def load(self) -> None:
        for kind, table in TABLES.items():
            for _, record in await in_own_thread(readable_rows, self.database, table, "record", kind):
                self._remember(record)

    def put(self, record: Record) -> None:
        """All that is put with no `await` in between is saved in one transaction."""
        self._remember(record)
        self._unsaved.put((TABLES[type(record)], record.id), record)

    def queue(self, message: Message, content: bytes) -> None:
        self.put(message)
        self._unsaved.put((CONTENTS, message.id), content)
        self.on_queued(message)

    async def record(self, record: Record) -> None:
        self.put(record)
        await self.try_save()

    async def content(self, message: Message) -> bytes:
        """It is saved first, or a restart would know nothing of a mail that has left, and answer again."""
        if isinstance(content := self._unsaved.get((CONTENTS, message.id)), bytes):
            await self.try_save()
            return content
        return await in_own_thread(self._stored_content, message.id)

    def queued(self, channel: str) -> list[Message]:
        return [message for message in self._queued.values() if message.channel == channel]

    def answers_to(self, query_id: str) -> list[Message]:
        """Oldest first."""
        return list(self._answers[query_id].values())

    def _remember(self, record: Record) -> None:
        if isinstance(record, Query):
            self.queries[record.id] = record
        elif isinstance(record, Message):
            self.messages[record.id] = self._queued[record.id] = record
            if record.state != "queued":
                del self._queued[record.id]
            if record.kind == "answer" and record.query:
                self._answers[record.query][record.id] = record
        else:
            self.alerts[record.id] = record

    def _write(self, batch: Mapping[tuple[str, str], Record | bytes]) -> None:
        """All or nothing, so that no query counts as answered without its mails."""
        compress = zstandard.ZstdCompressor(write_checksum=True).compress
        packed = {
            key: compress(value) if isinstance(value, bytes) else to_json(value).decode()
            for key, value in batch.items()
        }
        with self.database.transaction() as db:
            for (table, key), value in packed.items():
                column = "zstd" if table == CONTENTS else "record"
                update = f"ON CONFLICT (id) DO UPDATE SET {column} = excluded.{column}"  # it keeps its place
                db.execute(f"INSERT INTO {table} VALUES (?, ?) {update}", (key, value))

    def _stored_content(self, message_id: str) -> bytes:
        with self.database.transaction() as db, self.database.decoding():
            (packed,) = db.execute(f"SELECT zstd FROM {CONTENTS} WHERE id = ?", [message_id]).fetchone()
            return zstandard.decompress(packed)
