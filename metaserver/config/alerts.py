"""The `[alerts]` section: whom to tell when something needs the operator."""

from __future__ import annotations

from pydantic import Field, NonNegativeFloat

from metaserver.config.section import Section
from metaserver.config.values import Hours
from metaserver.contract.fields import MailAddress, WebAddress
from metaserver.contract.secrets import Secret


class AlertsSection(Section):
    mail_to: tuple[MailAddress, ...] = Field(
        (), description="The addresses that alerts are mailed to, in a dry run too."
    )
    webhook: Secret | None = Field(
        None,
        description="A secret that holds a URL. Each alert is posted there as JSON with `text`, `target` "
        "and `time`.",
    )
    proxy: WebAddress | None = Field(None, description="An HTTP proxy for the webhook.")
    warn_hours: Hours = Field(
        12,
        description="Raise an alert this long before a deadline that has no answer, but no sooner than "
        "halfway to it.",
    )
    min_free_mb: NonNegativeFloat = Field(
        1000, description="Raise an alert when the data folder's disk has less room than this."
    )
