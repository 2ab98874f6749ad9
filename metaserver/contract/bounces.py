"""Recognises the report of a mail that could not be delivered."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from email.message import EmailMessage


def bounce_reason(mail: EmailMessage) -> str | None:
    """Why a mail couldn't be delivered, if this one is the report of that. A notice of delay is not."""
    subject = str(mail.get("Subject") or "undeliverable")
    for part in mail.walk():
        if str(part.get("Action", "")).lower().startswith("failed"):
            return str(part.get("Diagnostic-Code") or subject)
    return subject if "X-Failed-Recipients" in mail else None
