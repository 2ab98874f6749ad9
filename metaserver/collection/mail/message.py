"""What a mail says about who sent it and what it is for."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.errors import InvalidHeaderDefect
from email.message import EmailMessage

from metaserver.collection.job_rules import TOKEN

TOKEN_HEADERS = ("To", "Cc", "Delivered-To", "X-Original-To", "Subject")


@dataclass(frozen=True)
class IncomingMail:
    content: bytes = field(repr=False)
    message: EmailMessage = field(repr=False)
    sender: str  # the address in From, in lower case; empty if that is ambiguous
    subject: str
    text: str = field(repr=False)  # the names of attachments, and every part that is text
    tokens: tuple[str, ...]  # of jobs; those in headers come first
    is_too_large: bool  # then only its headers have been read

    @classmethod
    def read(cls, content: bytes, is_too_large: bool = False) -> IncomingMail:
        message = parse_mail(content)
        names = [name for part in message.walk() if (name := part.get_filename())]
        bodies = [
            part.get_payload(decode=True) for part in message.walk() if part.get_content_maintype() == "text"
        ]
        text = "\n".join(
            [*names, *(body.decode(errors="replace") for body in bodies if isinstance(body, bytes))]
        )
        headers = " ".join(str(value) for name in TOKEN_HEADERS for value in message.get_all(name, []))
        tokens = tuple(dict.fromkeys(TOKEN.findall(f"{headers} {text}".lower())))
        return cls(
            content, message, _sender(message), str(message.get("Subject", "")), text, tokens, is_too_large
        )

    def named_target(self, target_ids: Iterable[str]) -> str | None:
        """The first of these that the subject names, or else the text."""
        # T1208 must not be found in T1208s1, nor run1 in run1-b, but T1208_1.pdb and T1208TS014 do name it.
        choices = "|".join(map(re.escape, sorted(target_ids, key=len, reverse=True)))
        found = choices and re.search(
            rf"(?<![^\W_])({choices})(?=TS\d|[\W_]|$)", f"{self.subject}\n{self.text}"
        )
        return found[1] if found else None


def parse_mail(content: bytes) -> EmailMessage:
    return message_from_bytes(content, policy=policy.default)


def _sender(message: EmailMessage) -> str:
    headers = message.get_all("From", [])
    addresses = [address.addr_spec.lower() for header in headers for address in header.addresses]
    # In `known@host <stranger@host>`, a mail server checks one address and the parser takes the other.
    is_malformed = any(
        isinstance(defect, InvalidHeaderDefect) for header in headers for defect in header.defects
    )
    return addresses[0] if len(addresses) == 1 and not is_malformed else ""
