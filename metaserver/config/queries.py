"""The `[queries]` section: who may ask for a prediction, and in what words."""

from __future__ import annotations

from pydantic import Field, IPvAnyNetwork, PositiveFloat

from metaserver.config.section import Section
from metaserver.contract.failures import CredentialsRefused
from metaserver.contract.fields import AllowedHost, MailPattern, WebAddress
from metaserver.contract.secrets import Secret

SHORTEST_SECRET = 16


class FieldNames(Section):
    """The names of a query's fields, as agreed at registration. Case and punctuation don't count."""

    target: tuple[str, ...] = Field(("TARGET", "TARGET-NAME", "TITLE"), description="The target's id.")
    sequence: tuple[str, ...] = Field(
        ("SEQUENCE",), description="Bare letters or FASTA. There may be a field for each chain."
    )
    reply_to: tuple[str, ...] = Field(("REPLY-E-MAIL", "EMAIL"), description="Where the answer goes.")
    stoichiometry: tuple[str, ...] = Field(("STOICHIOMETRY",), description="Such as `A2B1`.")
    ligand: tuple[str, ...] = Field(
        ("LIGAND", "SMILES"),
        description="One ligand, as SMILES or a CCD code. InChI is ignored. A code that is also SMILES, "
        "such as `CO`, belongs in the FASTA, under a `|ccd` header.",
    )
    archive: tuple[str, ...] = Field(
        ("TARBALL_LOCATION",), description="The address of an archive of models, which makes it a QA query."
    )


class QueriesSection(Section):
    """No query is taken until `secret`, `allowed_addresses` or `senders` is set."""

    secret: Secret | None = Field(
        None, description="A secret of 16 characters or more, which opens `/query/<secret>`."
    )
    allowed_addresses: tuple[IPvAnyNetwork, ...] = Field(
        (),
        description="Opens `/query` to these addresses or networks. With `secret`, both must hold. Behind "
        "a proxy, set `server.trusted_proxies`.",
    )
    senders: tuple[MailPattern, ...] = Field(
        (),
        description="The addresses and `@domains` whose queries by mail are taken. Their time runs from "
        "the Date header. A sender can be forged unless your mail server checks it.",
    )
    download_hosts: tuple[AllowedHost, ...] = Field(
        ("predictioncenter.org", "www.predictioncenter.org"),
        description="Where a QA archive may be, redirects included.",
    )
    max_download_mb: PositiveFloat = Field(2500, description="The largest QA archive.")
    download_retry_interval: PositiveFloat = Field(120, description="The wait after a failure to fetch it.")
    proxy: WebAddress | None = Field(None, description="An HTTP proxy for it.")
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
