"""What `metaserver check` tries. No sequence is sent, and no mail unless it is asked for."""

from __future__ import annotations

import asyncio
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from yarl import URL

from metaserver.answers.alerts import webhook_body
from metaserver.answers.outbox import call_webhook
from metaserver.collection.connection import PluginConnection, secrets_in
from metaserver.collection.target_list.follower import list_address, list_client
from metaserver.collection.target_list.rows import read_target_list
from metaserver.config.mail import ImapSection
from metaserver.config.partners import PartnerSetup, enabled_partners
from metaserver.config.root import Config
from metaserver.config.targets import CaspList
from metaserver.contract.failures import CredentialsRefused, JobRejected
from metaserver.contract.secrets import SHORTEST_STRONG_SECRET
from metaserver.daemon import check_config
from metaserver.errors import InputError, MetaserverError
from metaserver.net.http import MEGABYTE
from metaserver.net.imap import check_mailbox
from metaserver.net.smtp import Mailer
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.reasons import one_line
from metaserver.scoring.runners.vetting import vetted_registry
from metaserver.scoring.runners.workers import Workers
from metaserver.store.outbox import Alert

TIMEOUT = 30  # seconds
ANY_ANSWER = range(300, 500)  # a front page may well want a login, or be missing
TEST_ALERT = "This is a test of the alerts."
Trial = Callable[[], Awaitable[str]]


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "note", "FAILED"]
    detail: str


async def check_up(config: Config, offline: bool, send_alert: bool) -> list[Finding]:
    registry = vetted_registry(config.plugins, config.scoring)
    with closing(Workers(config.scoring)) as workers:
        check_config(config, registry, workers)
    findings = [Finding("config", "ok", "every key is understood")]
    findings += [Finding(f"plugin {name}", "FAILED", reason) for name, reason in registry.failures.items()]
    partners = enabled_partners(config.partners, config.mail, registry).values()
    trials = _trials(config, partners, offline) | (_test_alerts(config) if send_alert else {})
    findings += await asyncio.gather(*(_outcome(name, trial) for name, trial in trials.items()))
    return [*findings, *_short_secrets(partners), *_notes(config)]


def _trials(config: Config, partners: Iterable[PartnerSetup], offline: bool) -> dict[str, Trial]:
    trials: dict[str, Trial] = {"disk": partial(in_own_thread, _disk, config)}
    for setup in partners:
        trials[f"partner {setup.name}"] = partial(_partner, config, setup, offline)
    if config.mail.smtp and not offline:
        trials["mail server"] = partial(_mail_server, config)
    if config.mail.imap and not offline:
        trials["mailbox"] = partial(_mailbox, config.mail.imap)
    if config.targets.casp and not offline:
        trials["CASP list"] = partial(_target_list, config.targets.casp)
    return trials


def _test_alerts(config: Config) -> dict[str, Trial]:
    async def by_mail(address: str) -> str:
        await Mailer(config.mail).send_text(address, f"[{config.answers.server_name}] Test", TEST_ALERT)
        return "sent"

    async def by_webhook() -> str:
        body = webhook_body(config.answers.server_name, Alert(id="test", text=TEST_ALERT))
        await call_webhook(config.alerts, body)
        return "sent"

    trials: dict[str, Trial] = {f"alert to {to}": partial(by_mail, to) for to in config.alerts.mail_to}
    return trials | ({"alert by webhook": by_webhook} if config.alerts.webhook else {})


async def _outcome(name: str, trial: Trial) -> Finding:
    try:
        return Finding(name, "ok", await asyncio.wait_for(trial(), TIMEOUT))
    except TimeoutError:
        return Finding(name, "FAILED", f"no answer within {TIMEOUT} s")
    except (MetaserverError, OSError) as error:
        return Finding(name, "FAILED", one_line(str(error)))


def _disk(config: Config) -> str:
    folder = next(path for path in (config.data, *config.data.parents) if path.exists())
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"trial")
    free = shutil.disk_usage(folder).free / MEGABYTE
    if free < config.alerts.min_free_mb:
        raise InputError(f"only {free:,.0f} MB are free in {folder}, less than alerts.min_free_mb")
    return f"{folder} can be written to and has {free / 1000:,.1f} GB free"


async def _partner(config: Config, setup: PartnerSetup, offline: bool) -> str:
    for _, secret in secrets_in(dict(setup.settings)):
        secret.reveal()
    connection = PluginConnection(setup, config.data, Mailer(config.mail))
    addresses = connection.partner.addresses()
    if offline or not addresses:
        return "its settings are complete"
    site = URL(addresses[0]).origin()
    async with aclosing(connection.http) as http:
        with suppress(JobRejected):  # a redirect to another site is an answer too
            await http.request("GET", str(site), accept=ANY_ANSWER)
    return f"{site} answers"


async def _mail_server(config: Config) -> str:
    await Mailer(config.mail).check()
    return "it takes the connection and any login"


async def _mailbox(imap: ImapSection) -> str:
    await in_own_thread(check_mailbox, imap)
    return f"{imap.folder} can be read"


async def _target_list(casp: CaspList) -> str:
    async with aclosing(list_client(casp)) as http:
        listing = read_target_list((await http.request("GET", list_address(casp))).content)
    for target_id, reason in listing.unreadable.items():
        raise InputError(f"{target_id}: {reason}")
    return f"{len(listing.rows)} targets"


def _short_secrets(partners: Iterable[PartnerSetup]) -> Iterator[Finding]:
    for setup in partners:
        for key, secret in secrets_in(dict(setup.settings)):
            with suppress(CredentialsRefused):  # the partner's own check has failed
                if len(secret.reveal()) < SHORTEST_STRONG_SECRET:
                    risk = "it can't be told from data, and stays in any file that quotes it"
                    text = f"{key} has under {SHORTEST_STRONG_SECRET} characters, so {risk}"
                    yield Finding(f"partner {setup.name}", "note", text)


def _notes(config: Config) -> list[Finding]:
    """What is allowed, but would surprise an operator in mid-season."""
    send, queries, alerts = config.answers.send, config.queries, config.alerts
    notes = [
        ("queries", not (queries.by_http or queries.senders), "none is taken, by HTTP or by mail"),
        ("answers", send != "mail", f'none leaves while answers.send is "{send}"'),
        ("answers", send == "mail" and not config.answers.author, "answers.author lacks a registration code"),
        ("answers", send == "mail" and not config.mail.imap, "without [mail.imap], no rejection is seen"),
        ("alerts", not (alerts.mail_to or alerts.webhook), "they go only to the log and the outbox page"),
    ]
    return [Finding(name, "note", text) for name, applies, text in notes if applies]
