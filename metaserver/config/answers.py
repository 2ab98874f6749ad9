"""The `[answers]` section: whether answers are sent, when, and in what shape."""

from __future__ import annotations

from datetime import time
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from metaserver.config.section import Section
from metaserver.config.values import Hours, Minutes, TimeOfDay, may_use
from metaserver.contract.fields import MailAddress, MailPattern

Subject = Annotated[str, may_use("target", "server")]
Packing = Literal["mail-per-model", "one-mail", "attachments"]
Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Organiser(Section):
    """A query belongs to the organiser whose `reply_addresses` hold its reply address."""

    reply_addresses: tuple[MailPattern, ...]
    acknowledge: bool
    acknowledge_to: MailAddress | None = Field(None, description="For reply addresses of the same domain.")
    acknowledge_subject: Subject = "{target} - query received by {server}"
    subject: Subject = "{target}"
    packing: Packing
    provisional: bool = Field(True, description="False sends one answer only.")


class Casp(Organiser):
    reply_addresses: tuple[MailPattern, ...] = ("@predictioncenter.org",)
    acknowledge: bool = True
    acknowledge_to: MailAddress | None = "casp-meta@predictioncenter.org"
    packing: Packing = "mail-per-model"
    hours: Hours = Field(72, description="From a query to its deadline.")
    qa_hours: Hours = 48
    round: int | None = Field(None, ge=9, description="Sets the QA format; by default the list's, or 16.")
    qmode: Literal[1, 2, 3] = 2


class Cameo(Organiser):
    reply_addresses: tuple[MailPattern, ...] = ("@cameo3d.org",)
    acknowledge: bool = False
    packing: Packing = "attachments"
    provisional: bool = Field(False, description="Nothing shows that a later mail replaces the first.")
    deadline_day: Weekday = "wednesday"
    deadline_time: TimeOfDay = Field(time(0), description="In UTC.")


class AnswersSection(Section):
    send: Literal["off", "dry-run", "mail"] = "off"
    server_name: str = Field("metaserver", pattern=r"^[!-~]{1,64}$")
    author: str | None = Field(None, pattern=r"^[!-~]{1,64}$", description="By default, the server's name.")
    provisional_minutes: Minutes = Field(60, description="From a query to its first answer.")
    resend_minutes: Minutes = Field(360, description="At least, from one answer to the next.")
    margin_minutes: Minutes = Field(120, gt=0, description="From the last answer to the deadline.")
    retry_interval: PositiveFloat = Field(10, description="After a failure to send; it doubles with each.")
    max_retry_interval: PositiveFloat = 300
    casp: Casp = Field(default_factory=Casp)
    cameo: Cameo = Field(default_factory=Cameo)
