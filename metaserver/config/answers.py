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

    reply_addresses: tuple[MailPattern, ...] = Field(
        description="The addresses and `@domains` that answers may go to. They tell whose query it is."
    )
    acknowledge: bool = Field(description="Whether a query is acknowledged by mail.")
    acknowledge_to: MailAddress | None = Field(
        None,
        description="Where acknowledgements go, if the reply address has the same domain. Otherwise they "
        "go to the reply address.",
    )
    acknowledge_subject: Subject = Field(
        "{target} - query received by {server}", description="The subject of an acknowledgement."
    )
    subject: Subject = Field("{target}", description="The subject of an answer.")
    packing: Packing = Field(description="How the models are put into mails.")
    provisional: bool = Field(
        True,
        description="Whether an early answer is followed by better ones. A single answer goes when all "
        "partners have finished, or else at `margin_minutes`. If no partner was asked, it "
        "goes once no model has come for `provisional_minutes`.",
    )


class Casp(Organiser):
    reply_addresses: tuple[MailPattern, ...] = ("@predictioncenter.org",)
    acknowledge: bool = True
    acknowledge_to: MailAddress | None = "casp-meta@predictioncenter.org"
    packing: Packing = "mail-per-model"
    hours: Hours = Field(
        72,
        description="The time from a structure query to its deadline, unless the target's own deadline is "
        "earlier. If CASP's list extends that, the new one holds.",
    )
    qa_hours: Hours = Field(48, description="The same for a QA query and the list's QA date.")
    round: int | None = Field(
        None,
        ge=9,
        description="The round whose QA format is written: by default the list's, or else 16. Up to round "
        "14, the archive's name gives the stage.",
    )
    qmode: Literal[1, 2, 3] = Field(
        2,
        description="In a QA answer, 1 scores each model, 2 adds values per residue, and 3 names the best "
        "five.",
    )


class Cameo(Organiser):
    """CAMEO gets one answer by default, since nothing shows that it lets a later mail replace the first."""

    reply_addresses: tuple[MailPattern, ...] = ("@cameo3d.org",)
    acknowledge: bool = False
    packing: Packing = "attachments"
    provisional: bool = False
    deadline_day: Weekday = Field("wednesday", description="The day of the weekly deadline.")
    deadline_time: TimeOfDay = Field(time(0), description="Its time of day, in UTC.")


class AnswersSection(Section):
    send: Literal["off", "dry-run", "mail"] = Field(
        "off", description='`"dry-run"` writes the mails to `<data>/outbox/`, and `"mail"` sends them.'
    )
    server_name: str = Field(
        "metaserver", pattern=r"^[!-~]{1,64}$", description="Your server's registered name."
    )
    author: str | None = Field(
        None,
        pattern=r"^[!-~]{1,64}$",
        description="Your CASP registration code; by default the server's name. CAMEO never gets it.",
    )
    provisional_minutes: Minutes = Field(60, description="How long the first answer waits for slow partners.")
    resend_minutes: Minutes = Field(360, description="The least time from one answer to the next.")
    margin_minutes: Minutes = Field(
        120,
        gt=0,
        description="How long before the deadline the last answer goes, but no sooner than halfway to it.",
    )
    retry_interval: PositiveFloat = Field(
        10, description="The wait after a failure to send. It doubles with each failure."
    )
    max_retry_interval: PositiveFloat = Field(300, description="The longest such wait.")
    casp: Casp = Field(default_factory=Casp)
    cameo: Cameo = Field(default_factory=Cameo)
