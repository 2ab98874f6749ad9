"""Turns texts into mails, ready for the outbox."""

from __future__ import annotations

import re
from collections.abc import Mapping

from metaserver.config.mail import MailSection
from metaserver.net.smtp import Mailer
from metaserver.store.outbox import Letter

QUOTED_ID = re.compile(rb"letter([0-9a-f]{24})@")


class Drafts:
    """Letters that are saved together."""

    def __init__(self, mail: MailSection) -> None:
        self._mailer = Mailer(mail)
        self.letters: list[Letter] = []
        self.contents: dict[str, bytes] = {}

    def add(self, letter: Letter, content: bytes) -> None:
        self.letters.append(letter)
        self.contents[letter.id] = content

    def add_mail(self, letter: Letter, text: str, attachments: Mapping[str, str] | None = None) -> None:
        # A header's parser would decode `=?...?=` in a partner's words into anything, line breaks included.
        message = self._mailer.compose(letter.to, letter.subject.replace("=?", "= ?"), text)
        # The id stays the same on every attempt, so a receiver can tell a repeat, and a bounce quotes it.
        domain = str(message["From"]).rpartition("@")[2]
        message.replace_header("Message-ID", f"<letter{letter.id}@{domain}>")
        message["Auto-Submitted"] = "auto-generated"
        for name, content in (attachments or {}).items():
            message.add_attachment(content.encode(), "application", "octet-stream", filename=name)
        self.add(letter, bytes(message))


def letters_quoted_in(content: bytes) -> list[str]:
    return [letter_id.decode() for letter_id in QUOTED_ID.findall(content)]
