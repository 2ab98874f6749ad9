"""The `[partners.<name>]` sections. What else a section may hold depends on its kind."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field, ValidationError

from metaserver.config.mail import MailSection
from metaserver.config.section import Section
from metaserver.errors import InputError, first_mistake

if TYPE_CHECKING:  # they load NumPy, which commands such as `status` don't need
    from metaserver.hookspecs import Partner, PartnerSettings
    from metaserver.registry import Registry

INBOX = "inbox"


class PartnerSection(Section):
    model_config = ConfigDict(extra="allow")

    kind: str | None = Field(None, description="The kind of partner; by default the table's name.")
    enabled: bool = Field(True, description="Whether the partner is used.")
    family: str | None = Field(None, description="Partners of the same family share one vote.")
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
    enabled = enabled_sections(sections, mail, registry)
    return {name: partner_setup(name, section, registry) for name, section in enabled.items()}


def enabled_sections(
    sections: Mapping[str, PartnerSection], mail: MailSection, registry: Registry
) -> dict[str, PartnerSection]:
    """With the checks that run no plugin's code."""
    enabled = {name: each for name, each in {INBOX: PartnerSection(), **sections}.items() if each.enabled}
    for name, section in enabled.items():
        if partner_kind(name, section, registry).needs_mailbox and not mail.imap:
            raise InputError(f"partners.{name}: its models come by mail, so [mail.imap] must be filled in")
    return enabled


def partner_kind(name: str, section: PartnerSection, registry: Registry) -> type[Partner]:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise InputError(
            f"partners.{name!r}: a name has up to 64 letters, digits, dots, dashes and underscores"
        )
    try:
        return registry.partners.named(section.kind or name)
    except InputError as error:
        raise InputError(f"partners.{name}.kind: {error}") from None


def partner_setup(name: str, section: PartnerSection, registry: Registry) -> PartnerSetup:
    kind = partner_kind(name, section, registry)
    try:
        settings = section.settings_for(kind)
    except ValidationError as error:
        raise InputError(first_mistake(error, "partners", name)) from None
    return PartnerSetup(name, kind, settings)
