"""Tells the operator of each trouble once: in the log, on the outbox page, and by mail or webhook."""

from __future__ import annotations

import json
import logging
import textwrap

from metaserver.answers.letters import Drafts
from metaserver.answers.register import Register
from metaserver.runtime.reasons import one_line
from metaserver.season.season import Season
from metaserver.store.outbox import Alert, Letter

log = logging.getLogger(__name__)


class Alerts:
    def __init__(self, season: Season, register: Register) -> None:
        self.season, self.register = season, register

    async def raise_once(self, trouble: str, text: str, target: str | None = None) -> None:
        if trouble in self.register.alerts:
            return
        config, alert = self.season.config, Alert(id=trouble, text=one_line(text), target=target)
        log.warning("Alert: %s", alert.text)
        subject = f"[{config.answers.server_name}] {textwrap.shorten(alert.text, 100, placeholder='...')}"
        link = f"\n{config.server.url.rstrip('/')}/outbox\n" if config.server.url else ""
        drafts = Drafts(config.mail)
        for address in config.alerts.mail_to:
            letter = Letter(kind="alert", to=address, subject=subject, target=target)
            drafts.add_mail(letter, f"{alert.text}\n{link}")
        if config.alerts.webhook:
            letter = Letter(kind="alert", channel="webhook", to="webhook", subject=subject, target=target)
            drafts.add(letter, webhook_body(config.answers.server_name, alert))
        await self.register.record(alert, *drafts.letters, contents=drafts.contents)


def webhook_body(server: str, alert: Alert) -> bytes:
    """Chat services show `text`, in which they would take `<...>` for a link or a call to everyone."""
    text = alert.text.replace("<", "‹").replace(">", "›")
    body = {"text": f"[{server}] {text}", "target": alert.target, "time": alert.raised.isoformat()}
    return json.dumps(body).encode()
