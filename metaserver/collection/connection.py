"""A partner plugin's instance, with its tools and its secrets."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from metaserver.collection.partner_tools import PartnerHttp, PartnerMail
from metaserver.config.partners import PartnerSetup
from metaserver.contract.failures import CredentialsRefused
from metaserver.contract.partner import Ticket
from metaserver.contract.secrets import Secret, spellings
from metaserver.contract.tools import Tools
from metaserver.errors import InputError
from metaserver.net.smtp import Mailer
from metaserver.runtime.reasons import one_line


class Connection:
    """New settings make a new one, while calls in flight end on the old."""

    def __init__(self, setup: PartnerSetup, data: Path, mailer: Mailer, **store_tools: Any) -> None:
        self.setup = setup
        self.folder = data / "partners" / setup.name
        self.http = PartnerHttp(setup.settings)
        mail = PartnerMail(mailer)
        tools = Tools(
            partner=setup.name, http=self.http, mail=mail, folder=self.folder, data_folder=data, **store_tools
        )
        try:
            self.partner = setup.kind(setup.settings, tools)
            self.http.own(self.partner.addresses())
        except Exception as error:
            raise InputError(f"partners.{setup.name}: {one_line(error)}") from None
        self._stand_ins()  # reading the secrets now has them scrubbed even before their first use

    def packed(self, ticket: Ticket) -> str:
        """A link in a ticket may repeat a secret. It is stored with the setting's name in its place."""
        return _replaced(json.dumps(ticket), {secret: name for name, secret in self._stand_ins().items()})

    def unpacked(self, text: str) -> Ticket:
        return json.loads(_replaced(text, self._stand_ins()))

    def _stand_ins(self) -> dict[str, str]:
        stand_ins = {}
        for key, secret in secrets_in(dict(self.setup.settings)):
            with suppress(CredentialsRefused):
                for number, spelling in enumerate(spellings(secret.reveal())):
                    stand_ins[f"[secret:{key}:{number}]"] = json.dumps(spelling)[1:-1]
        return stand_ins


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
