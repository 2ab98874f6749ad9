"""The `[alerts]` section: whom to tell when something needs the operator."""

from __future__ import annotations

from pydantic import Field, NonNegativeFloat

from metaserver.config.section import Section
from metaserver.config.values import Hours
from metaserver.contract.fields import MailAddress, WebAddress
from metaserver.contract.secrets import Secret


class AlertsSection(Section):
    mail_to: tuple[MailAddress, ...] = ()
    webhook: Secret | None = Field(None, description="Its address, which usually holds a key.")
    proxy: WebAddress | None = Field(None, description="For the webhook.")
    warn_hours: Hours = Field(12, description="Before a deadline that has no answer yet.")
    min_free_mb: NonNegativeFloat = Field(1000, description="On the data folder's disk.")
