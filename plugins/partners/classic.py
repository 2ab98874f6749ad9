"""A classic server: the query goes out by web form or mail, and the models come back by mail."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from metaserver.hookspecs import (
    Job,
    JobRejected,
    MailAddress,
    MailPattern,
    Partner,
    PartnerSettings,
    Reply,
    Secret,
    TryLater,
    WebAddress,
    bounce_reason,
)

from .downloads import download_new
from .mail_contents import links_in, models_in
from .templates import (
    filled_text,
    filled_texts,
    job_values,
    names_in,
    placeholders,
)

Text = Annotated[str, placeholders("reply_address", "token")]
CASP_FIELDS = {"TARGET-NAME": "{job_name}", "SEQUENCE": "{casp_sequence}", "REPLY-E-MAIL": "{reply_address}"}
MODEL_LINK = re.compile(r"(?i)(\.(pdb|ent|cif|mmcif|ts|zip|tar|tgz|gz|bz2|xz)|_TS\d+)($|[?&])")


class ClassicSettings(PartnerSettings):
    url: WebAddress | None = Field(None, description="The address of its form.")
    to: MailAddress | None = Field(
        None, description="Instead of `url`, the mail address that takes `KEY=value` lines."
    )
    method: Literal["POST", "GET"] = Field("POST", description="How the form is sent.")
    fields: dict[str, Text] = Field(CASP_FIELDS, description="What is sent.")
    subject: Text = Field("{job_name}", description="The subject of a submission by mail.")
    token: Secret | None = Field(None, description="A secret, for `{token}` in the fields.")
    accepted_pattern: re.Pattern[str] | None = Field(
        None, description="A regular expression that the form's answer must hold."
    )
    rejected_pattern: re.Pattern[str] | None = Field(None, description="One that it must not hold.")
    senders: tuple[MailPattern, ...] = Field(
        (),
        description="The addresses and `@domains` whose mail needs no token, only a target's name. A "
        "sender can be forged unless your mail server checks it.",
    )
    link_pattern: re.Pattern[str] = Field(
        MODEL_LINK,
        description="Which links in a mail are followed; by default those to structures and archives.",
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.url is None) == (self.to is None):
            raise ValueError("give either url, for a web form, or to, for a query by mail")
        if not self.token and "token" in names_in([self.fields, self.subject]):
            raise ValueError("{token} is used, so token is needed")
        return self


class ClassicServer(Partner):
    name = "classic"
    description = "A server that takes a web form or a mail, and mails its models back"
    Settings = ClassicSettings
    settings: ClassicSettings
    needs_mailbox = True

    def senders(self) -> tuple[str, ...]:
        return self.settings.senders

    async def submit(self, job: Job) -> Reply:
        settings = self.settings
        reply_address = self.tools.mail.reply_address(job.token)
        token = settings.token.reveal() if settings.token else ""
        values = {**job_values(job), "reply_address": reply_address, "token": token}
        fields = filled_texts(settings.fields, values)
        if settings.to:
            text = "".join(f"{key}={value.rstrip()}\n" for key, value in fields.items())
            await self.tools.mail.send_text(
                settings.to, filled_text(settings.subject, values), text, reply_address
            )
        else:
            await self._send_form(settings.url or "", fields)
        return Reply()

    async def poll(self, job: Job) -> Reply:
        """The job is done with its first model. The core still brings any mail that follows."""
        files, links = [], dict(job.ticket.get("links", {}))
        bounce = None
        for mail in job.mails:
            if reason := bounce_reason(mail):
                bounce = reason
                continue
            files += await asyncio.to_thread(models_in, mail, self.tools.partner)
            links |= links_in(mail, self.settings.link_pattern)
        if bounce and not (files or links):
            raise JobRejected(f"the query bounced: {bounce}")
        try:
            reply = await download_new(self.tools.http, job, links, done=True)
        except TryLater:
            if not files:
                raise
            reply = Reply(ticket=job.ticket)
        files += reply.files
        ticket = reply.ticket or {}
        # A link that comes again in a later mail may lead to a revised model.
        waiting = {name: url for name, url in links.items() if url not in ticket.get("fetched", [])}
        return replace(
            reply,
            files=files,
            done=bool(files) and not waiting,
            ticket={"links": waiting},
            contact=bool(job.mails or links),
        )

    async def _send_form(self, url: str, fields: dict[str, str]) -> None:
        settings = self.settings
        if settings.method == "GET":
            page = await self.tools.http.request("GET", url, query=fields)
        else:
            page = await self.tools.http.request("POST", url, form=fields)
        rejected = settings.rejected_pattern and settings.rejected_pattern.search(page.text)
        if rejected or (settings.accepted_pattern and not settings.accepted_pattern.search(page.text)):
            raise JobRejected(f"the form wasn't accepted: {page.excerpt}")
