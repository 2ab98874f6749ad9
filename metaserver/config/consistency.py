"""Mistakes in the configuration that only several sections together show."""

from __future__ import annotations

from urllib.parse import urlsplit

from metaserver.config.root import Config
from metaserver.errors import InputError


def check_consistency(config: Config) -> None:
    mail, send = config.mail, config.answers.send
    if send == "mail" and not mail.smtp:
        raise InputError('answers.send: "mail" needs [mail.smtp]')
    if send == "dry-run" and not mail.address:
        raise InputError('answers.send: "dry-run" needs mail.address, to write the mails from')
    if config.alerts.mail_to and not mail.smtp:
        raise InputError("alerts.mail_to: it needs [mail.smtp]")
    if config.queries.senders and not mail.imap:
        raise InputError("queries.senders: queries by mail need [mail.imap]")
    config.queries.secret_path()
    if config.alerts.webhook and urlsplit(config.alerts.webhook.reveal()).scheme not in ("http", "https"):
        raise InputError("alerts.webhook: the secret should be an address that starts with https://")
