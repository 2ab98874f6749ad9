"""The mail that concerns the desk: queries, bounces, and what organisers write back."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from email.utils import parsedate_to_datetime

from metaserver.answers.alerts import Alerts
from metaserver.answers.letters import letters_quoted_in
from metaserver.answers.reading import fields_in_mail, is_query
from metaserver.answers.reception import Reception
from metaserver.answers.register import Register
from metaserver.collection.mail.message import IncomingMail
from metaserver.errors import InputError
from metaserver.net.hosts import address_matches
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.outbox import Letter
from metaserver.store.records import now

MAIL_ROBOTS = ("mailer-daemon@", "postmaster@")


class Incoming:
    """Each `take_` method is one of the mailbox's handlers."""

    def __init__(self, season: Season, register: Register, reception: Reception, alerts: Alerts) -> None:
        self.season, self.register, self.reception, self.alerts = season, register, reception, alerts

    async def take_reply(self, mail: IncomingMail) -> bool:
        """A bounce comes from anywhere, and proves itself by quoting a letter's id."""
        quoted = (self.register.letters.get(each) for each in letters_quoted_in(mail.content))
        if not (letter := next(filter(None, quoted), None)):
            return False
        failure = _delivery_failure(mail)
        detail = one_line(failure or _gist(mail))
        changes = {"detail": detail} | ({"state": "bounced"} if failure else {})
        await self.register.record(letter.model_copy(update=changes))
        if letter.kind != "alert":  # or an alert that bounces would raise the next
            await self._alert(
                mail, f"{_about(letter)} {'bounced' if failure else 'drew a reply'}", detail, letter.target
            )
        await self.register.save()
        return True

    async def take_query(self, mail: IncomingMail) -> bool:
        queries = self.season.config.queries
        if not address_matches(mail.sender, queries.senders):
            return False
        fields = fields_in_mail(mail.message, queries.fields)
        if not is_query(fields, queries.fields):
            return False
        with suppress(InputError):  # the operator has been told
            await self.reception.take_fields(fields, "mail", _sent_at(mail.message))
        return True

    async def take_complaint(self, mail: IncomingMail) -> bool:
        """Acceptance is silent, so whatever an organiser writes on an answered target needs reading."""
        config = self.season.config
        organisers = config.answers.casp.reply_addresses + config.answers.cameo.reply_addresses
        if not address_matches(mail.sender, organisers + config.queries.senders):
            return False
        answered = {each.target for each in self.register.letters.values() if each.query and each.target}
        if not (target := mail.named_target(answered)):
            return False
        await self._alert(
            mail, f"{mail.sender} wrote about {target}, perhaps to reject it", _gist(mail), target
        )
        await self.register.save()
        return True

    async def _alert(self, mail: IncomingMail, event: str, detail: str, target: str | None) -> None:
        trouble = f"mail {hashlib.sha256(mail.content).hexdigest()}"
        await self.alerts.raise_once(trouble, f"{event}: {detail}", target)


def _about(letter: Letter) -> str:
    return f"The {letter.kind} for {letter.target} to {letter.to}"


def _gist(mail: IncomingMail) -> str:
    return f"{mail.subject}: {mail.text}"


def _delivery_failure(mail: IncomingMail) -> str | None:
    """Why it wasn't delivered, if this mail reports that. A notice of delay doesn't."""
    reports = [part for part in mail.message.walk() if "Action" in part]
    for report in reports:
        if str(report["Action"]).lower().startswith("failed"):
            return str(report.get("Diagnostic-Code") or _gist(mail))
    return _gist(mail) if not reports and mail.sender.startswith(MAIL_ROBOTS) else None


def _sent_at(message: EmailMessage) -> datetime:
    """A query's hours count from then, however long the daemon was away."""
    try:
        date = parsedate_to_datetime(str(message.get("Date", "")))
        return min(now(), date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC))
    except (ValueError, OverflowError):
        return now()
