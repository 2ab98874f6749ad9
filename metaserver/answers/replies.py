"""Mail that raises an alert: bounces, organisers' remarks on an answer, and mail too large to read."""

from __future__ import annotations

import hashlib
from dataclasses import replace

from metaserver.answers.alerts import Alerts
from metaserver.answers.outbox import messages_quoted_in
from metaserver.collection.mail.message import IncomingMail
from metaserver.contract.bounces import bounce_reason
from metaserver.net.hosts import address_matches
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.outbox import OutboxStore

MAIL_ROBOTS = ("mailer-daemon@", "postmaster@")


class Replies:
    """Each `take_` method is one of the mailbox's handlers."""

    def __init__(self, season: Season, store: OutboxStore, alerts: Alerts) -> None:
        self.season, self.store, self.alerts = season, store, alerts

    async def take_too_large(self, mail: IncomingMail) -> bool:
        """It may hold a partner's models, which would otherwise be awaited in vain."""
        if mail.is_too_large:
            text = (
                f"A mail from {mail.sender} was not read, as it exceeds mail.imap.max_mail_mb: {mail.subject}"
            )
            await self._alert(mail, text, mail.named_target(self.season.records))
            await self.store.save()
        return mail.is_too_large

    async def take_reply(self, mail: IncomingMail) -> bool:
        """A bounce may come from any address. It is recognised by the message's id, which it quotes."""
        quoted = (self.store.messages.get(each) for each in messages_quoted_in(mail.content))
        if not (message := next(filter(None, quoted), None)):
            return False
        failure = _delivery_failure(mail)
        detail = one_line(failure or _subject_and_text(mail))
        self.store.put(replace(message, detail=detail, state="bounced" if failure else message.state))
        if message.kind != "alert":  # or an alert that bounces would raise the next
            event = "bounced" if failure else "drew a reply"
            text = f"The {message.kind} for {message.target} to {message.to} {event}: {detail}"
            await self._alert(mail, text, message.target)
        await self.store.save()
        return True

    async def take_complaint(self, mail: IncomingMail) -> bool:
        """Organisers don't confirm an answer, so their mail about an answered target raises an alert."""
        config = self.season.config
        organisers = config.answers.casp.reply_addresses + config.answers.cameo.reply_addresses
        if not address_matches(mail.sender, organisers + config.queries.senders):
            return False
        answered = {each.target for each in self.store.messages.values() if each.query and each.target}
        if not (target := mail.named_target(answered)):
            return False
        await self._alert(
            mail,
            f"{mail.sender} wrote about {target}, perhaps to reject it: {_subject_and_text(mail)}",
            target,
        )
        await self.store.save()
        return True

    async def _alert(self, mail: IncomingMail, text: str, target: str | None) -> None:
        await self.alerts.raise_once(f"mail {hashlib.sha256(mail.content).hexdigest()}", text, target)


def _subject_and_text(mail: IncomingMail) -> str:
    return f"{mail.subject}: {mail.text}"


def _delivery_failure(mail: IncomingMail) -> str | None:
    """Some mail servers report one in plain text only."""
    is_plain_report = mail.sender.startswith(MAIL_ROBOTS) and all(
        "Action" not in one for one in mail.message.walk()
    )
    return _subject_and_text(mail) if is_plain_report else bounce_reason(mail.message)
