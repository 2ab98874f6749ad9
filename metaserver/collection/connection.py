"""A partner plugin as the core calls it, with its tools and its secrets."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from metaserver.collection.partner_tools import PartnerHttp, PartnerMail
from metaserver.config.partners import PartnerSetup
from metaserver.contract.failures import CredentialsRefused
from metaserver.contract.partner import Deliver, Feed, Job, Reply, Ticket
from metaserver.contract.secrets import Secret, spellings
from metaserver.contract.tools import Tools
from metaserver.errors import InputError
from metaserver.net.smtp import Mailer
from metaserver.runtime.reasons import one_line


class Connection(ABC):
    """New settings make a new one, while calls in flight end on the old."""

    def __init__(
        self, setup: PartnerSetup, data: Path, senders: Sequence[str], secrets: Sequence[tuple[str, Secret]]
    ) -> None:
        self.setup, self.senders, self.secrets = setup, senders, secrets
        self.folder = _folder_of(setup, data)
        self._placeholders()  # reading the secrets now has them scrubbed even before their first use

    @abstractmethod
    async def submit(self, job: Job) -> Reply: ...

    @abstractmethod
    async def poll(self, job: Job) -> Reply: ...

    @abstractmethod
    async def cancel(self, job: Job) -> None: ...

    @abstractmethod
    async def sweep(self, deliver: Deliver) -> None: ...

    @abstractmethod
    async def aclose(self) -> None: ...

    def packed(self, ticket: Ticket) -> str:
        """A link in a ticket may repeat a secret. It is stored with the setting's name in its place."""
        return _replaced(json.dumps(ticket), {secret: name for name, secret in self._placeholders().items()})

    def unpacked(self, text: str) -> Ticket:
        return json.loads(_replaced(text, self._placeholders()))

    def _placeholders(self) -> dict[str, str]:
        placeholders = {}
        for key, secret in self.secrets:
            with suppress(CredentialsRefused):
                for number, spelling in enumerate(spellings(secret.reveal())):
                    placeholders[f"[secret:{key}:{number}]"] = json.dumps(spelling)[1:-1]
        return placeholders


class PluginConnection(Connection):
    """The plugin runs in this process. `store_tools` are the fields of `Tools` that need a season."""

    def __init__(self, setup: PartnerSetup, data: Path, mailer: Mailer, **store_tools: Any) -> None:
        self.http = PartnerHttp(setup.settings)
        tools = Tools(
            partner=setup.name,
            http=self.http,
            mail=PartnerMail(mailer),
            folder=_folder_of(setup, data),
            data_folder=data,
            **store_tools,
        )
        try:
            self.partner = setup.kind(setup.settings, tools)
            self.http.own(self.partner.addresses())
            senders = self.partner.senders()
        except Exception as error:
            raise InputError(f"partners.{setup.name}: {one_line(error)}") from None
        super().__init__(setup, data, senders, list(secrets_in(dict(setup.settings))))

    async def submit(self, job: Job) -> Reply:
        return await self.partner.submit(job)

    async def poll(self, job: Job) -> Reply:
        return await self.partner.poll(job)

    async def cancel(self, job: Job) -> None:
        await self.partner.cancel(job)

    async def sweep(self, deliver: Deliver) -> None:
        await cast(Feed, self.partner).sweep(deliver)

    async def aclose(self) -> None:
        await self.http.aclose()


def _folder_of(setup: PartnerSetup, data: Path) -> Path:
    return data / "partners" / setup.name


def secrets_in(settings: dict[str, object]) -> Iterator[tuple[str, Secret]]:
    for key, value in settings.items():
        if isinstance(value, Secret):
            yield key, value
        elif isinstance(value, dict):
            yield from secrets_in(value)


def _replaced(text: str, replacements: dict[str, str]) -> str:
    """In one pass, so that nothing is replaced inside a replacement."""
    pattern = "|".join(map(re.escape, replacements))
    return re.sub(pattern, lambda match: replacements[match[0]], text) if pattern else text
