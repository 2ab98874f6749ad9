"""The `[mail]` section: the daemon's own address, and the servers that send and keep its mail."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from metaserver.config.section import Section
from metaserver.contract.fields import MailAddress
from metaserver.contract.secrets import Secret

Security = Literal["tls", "starttls", "none"]


class MailServer(Section):
    host: str
    port: int | None = Field(None, ge=1, le=65535)  # by default, the usual one for `security`
    security: Security
    user: str | None = None
    password: Secret | None = None
    timeout: PositiveFloat = 60

    @model_validator(mode="after")
    def _user_comes_with_password(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError("give both user and password")
        return self


class SmtpSection(MailServer):
    security: Security = "starttls"


class ImapSection(MailServer):
    security: Security = "tls"
    user: str
    password: Secret
    folder: str = "INBOX"
    poll_interval: PositiveFloat = 30
    max_mail_mb: PositiveFloat = 64


class MailSection(Section):
    address: MailAddress | None = None
    plus_addressing: bool = True  # whether mail to name+token@host reaches name@host
    smtp: SmtpSection | None = None
    imap: ImapSection | None = None

    @model_validator(mode="after")
    def _servers_come_with_address(self) -> Self:
        if (self.smtp or self.imap) and not self.address:
            raise ValueError("address is needed: the one that mail is sent from and comes to")
        return self
