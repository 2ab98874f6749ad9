"""The `[queries]` section: who may ask for a prediction, and in what words."""

from __future__ import annotations

from pydantic import Field, IPvAnyNetwork, PositiveFloat

from metaserver.config.section import Section
from metaserver.contract.failures import CredentialsRefused
from metaserver.contract.fields import AllowedHost, MailPattern, WebAddress
from metaserver.contract.secrets import Secret

SHORTEST_SECRET = 16


class FieldNames(Section):
    """They are agreed at registration. Case and punctuation don't count."""

    target: tuple[str, ...] = ("TARGET", "TARGET-NAME", "TITLE")
    sequence: tuple[str, ...] = ("SEQUENCE",)
    reply_to: tuple[str, ...] = ("REPLY-E-MAIL", "EMAIL")
    stoichiometry: tuple[str, ...] = ("STOICHIOMETRY",)
    ligand: tuple[str, ...] = ("LIGAND", "SMILES")
    archive: tuple[str, ...] = ("TARBALL_LOCATION",)


class QueriesSection(Section):
    secret: Secret | None = Field(None, description="Opens /query/<secret>.")
    allowed_addresses: tuple[IPvAnyNetwork, ...] = Field((), description="Of callers; opens /query.")
    senders: tuple[MailPattern, ...] = Field((), description="Whose queries by mail are taken.")
    download_hosts: tuple[AllowedHost, ...] = ("predictioncenter.org", "www.predictioncenter.org")
    max_download_mb: PositiveFloat = 2500
    download_retry_interval: PositiveFloat = 120
    proxy: WebAddress | None = None
    fields: FieldNames = Field(default_factory=FieldNames)

    @property
    def by_http(self) -> bool:
        return bool(self.secret or self.allowed_addresses)

    def secret_path(self) -> str:
        """What follows /query/."""
        if self.secret is None:
            return ""
        if len(secret := self.secret.reveal()) < SHORTEST_SECRET or "/" in secret:
            raise CredentialsRefused(f"queries.secret needs {SHORTEST_SECRET} characters or more, and no '/'")
        return secret
