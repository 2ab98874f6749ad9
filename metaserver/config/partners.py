"""The `[partners.<name>]` sections. What else a section may hold depends on its kind."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, ValidationError

from metaserver.config.mail import MailSection
from metaserver.config.section import Section
from metaserver.errors import InputError, first_mistake
from metaserver.hookspecs import Partner, PartnerSettings
from metaserver.registry import Registry

INBOX = "inbox"


class PartnerSection(Section):
    model_config = ConfigDict(extra="allow")

    kind: str | None = None  # by default, the section's name
    enabled: bool = True
    family: str | None = None  # servers of one family aren't independent of each other
    _context: Any = None

    def model_post_init(self, context: Any) -> None:
        self._context = context

    def settings_for(self, kind: type[Partner]) -> PartnerSettings:
        return kind.Settings.model_validate(self.model_extra, context=self._context)


@dataclass(frozen=True)
class PartnerSetup:
    """A section whose kind is found and whose settings are checked."""

    name: str
    kind: type[Partner]
    settings: PartnerSettings


def enabled_partners(
    sections: Mapping[str, PartnerSection], mail: MailSection, registry: Registry
) -> dict[str, PartnerSetup]:
    """Check the enabled sections. The inbox needs none."""
    setups = {
        name: _setup(name, section, registry)
        for name, section in {INBOX: PartnerSection(), **sections}.items()
        if section.enabled
    }
    for name, setup in setups.items():
        if setup.kind.needs_mailbox and not mail.imap:
            raise InputError(f"partners.{name}: its models come by mail, so [mail.imap] must be filled in")
    return setups


def _setup(name: str, section: PartnerSection, registry: Registry) -> PartnerSetup:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise InputError(
            f"partners.{name!r}: a name has up to 64 letters, digits, dots, dashes and underscores"
        )
    try:
        kind = registry.partners.named(section.kind or name)
    except InputError as error:
        raise InputError(f"partners.{name}.kind: {error}") from None
    try:
        settings = section.settings_for(kind)
    except ValidationError as error:
        raise InputError(first_mistake(error, "partners", name)) from None
    return PartnerSetup(name, kind, settings)
