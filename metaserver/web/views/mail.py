"""A message of the outbox as its receiver would read it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from metaserver.collection.mail.message import parse_mail
from metaserver.store.outbox import Message

HEADERS = ("From", "To", "Date", "Message-ID")


@dataclass(frozen=True)
class ReadableMail:
    headers: dict[str, str]
    parts: list[tuple[str | None, str]]  # each text, with its file name if it is attached


def readable_mail(message: Message, content: bytes) -> ReadableMail:
    if message.channel == "webhook":
        return ReadableMail({"To": message.to}, [(None, content.decode())])
    mail = parse_mail(content)
    parts = [
        (part.get_filename(), cast(bytes, part.get_payload(decode=True)).decode(errors="replace"))
        for part in mail.walk()
        if not part.is_multipart()
    ]
    return ReadableMail({name: str(mail[name]) for name in HEADERS if name in mail}, parts)
