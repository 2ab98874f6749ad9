"""The `[mail]` section: the daemon's own address, and the servers that send and keep its mail."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from metaserver.config.section import Section
from metaserver.contract.fields import MailAddress
from metaserver.contract.secrets import Secret

Security = Literal["tls", "starttls", "none"]


class MailServer(Section):
    host: str = Field(description="The server's name.")
    port: int | None = Field(None, ge=1, le=65535, description="By default, the usual one for `security`.")
    security: Security = Field(description="How the connection is encrypted.")
    user: str | None = Field(None, description="The name to log in with.")
    password: Secret | None = Field(None, description="A secret.")
    timeout: PositiveFloat = Field(60, description="How long to wait for the server.")

    @model_validator(mode="after")
    def _user_comes_with_password(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError("give both user and password")
        return self


class SmtpSection(MailServer):
    security: Security = "starttls"


class ImapSection(MailServer):
    """The mailbox is opened read-only, so people can read it too. The first start looks three days back."""

    security: Security = "tls"
    user: str
    password: Secret
    folder: str = Field("INBOX", description="The folder to read.")
    poll_interval: PositiveFloat = Field(30, description="How often it is read.")
    max_mail_mb: PositiveFloat = Field(64, description="A larger mail is not read, and raises an alert.")


class MailSection(Section):
    address: MailAddress | None = Field(None, description="The daemon's own address.")
    plus_addressing: bool = Field(True, description="Whether mail to `name+token@host` reaches `name@host`.")
    smtp: SmtpSection | None = None
    imap: ImapSection | None = None

    @model_validator(mode="after")
    def _servers_come_with_address(self) -> Self:
        if (self.smtp or self.imap) and not self.address:
            raise ValueError("address is needed: the one that mail is sent from and comes to")
        return self
