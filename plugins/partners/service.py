"""Any JSON or form service, described wholly by its settings."""

from __future__ import annotations

import asyncio
import io
import math
import re
import zipfile
import zlib
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urljoin

from pydantic import Field, model_validator

from metaserver.hookspecs import (
    InputError,
    Job,
    JobRejected,
    Partner,
    PartnerSettings,
    RawFile,
    Reply,
    Response,
    Secret,
    WebAddress,
)

from .downloads import download_new
from .templates import (
    filled,
    filled_text,
    filled_texts,
    filled_url,
    job_values,
    names_in,
    placeholders,
)

ACCEPTED = 202
ZIP_START = b"PK\3\4"
TEMPLATE = placeholders("url", "token", "job_id")
Text = Annotated[str, TEMPLATE]
Table = Annotated[dict[str, Any], TEMPLATE]


class ServiceSettings(PartnerSettings):
    """Each key that ends in `_at` names a place in a reply.

    That is a JSON path, in which `[]` goes through a list (`outputs[].files[].url`), or `header:NAME`, or
    `pattern:` and a regular expression.
    """

    url: WebAddress = Field(description="The service's address, which is `{url}` in the other keys.")
    token: Secret | None = Field(None, description="A secret, which is `{token}`.")
    authorization: Text = Field(
        "Bearer {token}", description='The Authorization header, if there is a token; `""` for none.'
    )
    headers: dict[str, Text] = Field({}, description='Further headers, such as `{ X-Api-Key = "{token}" }`.')

    submit_url: Text = Field("{url}", description="Where a target is submitted.")
    submit_method: Literal["POST", "PUT", "GET"] = Field(
        "POST", description="With GET, the form goes in the address."
    )
    submit_json: Table | None = Field(
        None,
        description="The JSON to send. A well-known service with a request of your own takes only protein "
        "until you set `takes`.",
    )
    submit_form: dict[str, Text] | None = Field(None, description="Instead, the form to send.")
    submit_text: Text | None = Field(None, description="Instead, the text to send.")

    job_id_at: str | None = Field(None, description="The job's id, which is `{job_id}`.")
    poll_url: Text | None = Field(
        None, description="Where a job is polled. Without it, the reply to the submission is the result."
    )
    pending_statuses: tuple[int, ...] = Field(
        (ACCEPTED,), description='HTTP statuses of a poll that mean "not yet".'
    )
    state_at: str | None = Field(
        None, description="The job's state. Without it, the first result ends the job."
    )
    done_states: tuple[str, ...] = Field(
        ("done", "completed", "complete", "finished", "success", "succeeded"),
        description="States that mean success, in upper or lower case.",
    )
    failed_states: tuple[str, ...] = Field(
        ("failed", "error", "cancelled"), description="States that mean failure."
    )
    error_at: str | None = Field(None, description="The reason for a failure.")

    links_at: str | None = Field(None, description="Links to the models.")
    models_at: str | None = Field(
        None,
        description="The models' text. Without this or `links_at`, the reply is itself a model or an "
        "archive.",
    )
    names_at: str | None = Field(
        None, description="The models' file names. With it, links are followed while the job still runs."
    )
    scores_at: str | None = Field(
        None, description="The models' own scores. Unnamed models become `<name>_TS1` onwards, highest first."
    )
    zipped_reply: str | None = Field(
        None, description='If a reply may come zipped, its name in the zip, such as `"*.response"`.'
    )

    @model_validator(mode="before")
    @classmethod
    def _own_request_is_for_proteins(cls, given: Any) -> Any:
        """What a well-known service takes by default holds only for its default request."""
        has_own_request = isinstance(given, dict) and "submit_json" in given
        return {"takes": ("protein",)} | given if has_own_request else given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        bodies = [self.submit_json, self.submit_form, self.submit_text]
        if sum(body is not None for body in bodies) > 1:
            raise ValueError("give only one of submit_json, submit_form and submit_text")
        if self.job_id_at and not self.poll_url:
            raise ValueError("job_id_at needs poll_url")
        if "job_id" in names_in(self.poll_url) and not self.job_id_at:
            raise ValueError("poll_url holds {job_id}, so job_id_at is needed")
        if not self.token and "token" in names_in([self.headers, self.submit_url, self.poll_url, bodies]):
            raise ValueError("{token} is used, so token is needed")
        for key in ("submit_url", "poll_url"):
            if not re.match(r"\{url\}|https?://[^{/]+(/|$)", getattr(self, key) or "{url}"):
                raise ValueError(f"{key} should start with {{url}}, or with https:// and a host")
        for key, place in self:
            if key.endswith("_at") and place and place.startswith("pattern:"):
                try:
                    re.compile(place.removeprefix("pattern:"))
                except re.error as error:
                    raise ValueError(f"{key}: {error}") from None
        return self


class Service(Partner):
    name = "http"
    description = "A JSON or form service, described in the config file"
    Settings: ClassVar[type[PartnerSettings]] = ServiceSettings
    settings: ServiceSettings

    def addresses(self) -> list[str]:
        templates = (self.settings.submit_url, self.settings.poll_url or "{url}")
        return [filled_url(template, self.settings.url, {}) for template in templates]

    async def submit(self, job: Job) -> Reply:
        settings, values = self.settings, self._values(job)
        form = filled_texts(settings.submit_form or {}, values)
        in_address = settings.submit_method == "GET"
        response = await self._request(
            job,
            settings.submit_method,
            filled_url(settings.submit_url, settings.url, values),
            headers=self._headers(values),
            query=form if in_address else None,
            form=None if in_address else form,
            json=filled(settings.submit_json, values),
            body=filled_text(settings.submit_text or "", values),
        )
        if settings.poll_url and not self._holds_models(response):
            return Reply(ticket={"job_id": self._job_id(response)})
        self._raise_if_failed(response)
        if settings.links_at:
            # Downloads are a step of their own, so that a failed one doesn't submit again.
            return Reply(ticket=self._links(response))
        return Reply(files=self._models(response), done=True)

    async def poll(self, job: Job) -> Reply:
        settings, values = self.settings, self._values(job)
        if "links" in job.ticket:
            return await self._download(job, job.ticket, True)
        url = filled_url(settings.poll_url or "{url}", settings.url, values)
        response = await self._request(
            job, "GET", url, headers=self._headers(values), accept=settings.pending_statuses
        )
        if response.status in settings.pending_statuses:
            return Reply()
        self._raise_if_failed(response)
        done = not settings.state_at or self._state_in(response, settings.done_states)
        if not done and not (settings.links_at and settings.names_at):
            return Reply()  # names that we give could change while the list still grows
        if not settings.links_at:
            return Reply(files=self._models(response), done=True)
        offered = self._links(response)
        reply = await self._download(job, offered, done)
        # Without a state to read, only the links can tell that the job has ended.
        return reply if offered["links"] or settings.state_at else replace(reply, done=False)

    async def _request(self, job: Job, method: str, url: str, **options: Any) -> Response:
        settings = self.settings
        is_parsed = settings.models_at or settings.links_at
        response = await self.tools.http.request(
            method, url, save_in=None if is_parsed else job.downloads, **options
        )
        if settings.zipped_reply and response.content.startswith(ZIP_START):
            return replace(response, content=await asyncio.to_thread(self._unzipped, response.content))
        return response

    def _unzipped(self, content: bytes) -> bytes:
        pattern, limit = self.settings.zipped_reply or "", self.settings.max_download_mb
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = [each for each in archive.infolist() if fnmatchcase(each.filename, pattern)]
                if not members:
                    raise JobRejected(f"the reply is a zip without a file called {pattern}")
                if members[0].file_size > limit * 1e6:
                    raise JobRejected(f"the reply unpacks to more than max_download_mb ({limit:g})")
                return archive.read(members[0])
        except (zipfile.BadZipFile, zlib.error) as error:
            # No outage, so that it is tried only `attempts` times.
            raise InputError(f"the reply is a damaged zip: {error}") from None

    async def _download(self, job: Job, offered: dict[str, Any], done: bool) -> Reply:
        headers = self._headers(self._values(job))
        reply = await download_new(self.tools.http, job, offered["links"], done, headers)
        files = [replace(file, self_score=offered["scores"][file.path]) for file in reply.files]
        return replace(reply, files=files)

    def _values(self, job: Job) -> dict[str, Any]:
        token = self.settings.token.reveal() if self.settings.token else ""
        return {**job_values(job), "token": token, "job_id": job.ticket.get("job_id", "")}

    def _headers(self, values: dict[str, Any]) -> dict[str, str]:
        headers = self.settings.headers
        if self.settings.token and self.settings.authorization:
            headers = {"Authorization": self.settings.authorization, **headers}
        return filled_texts(headers, values)

    def _holds_models(self, response: Response) -> bool:
        """Some services answer a quick job at once, and give an id only for a slow one."""
        place = self.settings.models_at
        if not place or response.status in self.settings.pending_statuses:
            return False
        return response.content.lstrip().startswith((b"{", b"[")) and bool(found_at(place, response))

    def _job_id(self, response: Response) -> str:
        if not (place := self.settings.job_id_at):
            return ""
        if found := found_at(place, response):
            return str(found[0])
        self._raise_if_failed(response)
        raise JobRejected(f"the reply has no job id at {place}: {response.excerpt}")

    def _state_in(self, response: Response, states: tuple[str, ...]) -> bool:
        found = found_at(self.settings.state_at, response)
        return bool(found) and str(found[0]).lower() in map(str.lower, states)

    def _raise_if_failed(self, response: Response) -> None:
        if self._state_in(response, self.settings.failed_states):
            reasons = found_at(self.settings.error_at, response)
            raise JobRejected(f"the job failed: {reasons[0] if reasons else response.excerpt}")

    def _links(self, response: Response) -> dict[str, Any]:
        listed = self._listed(self.settings.links_at, response)
        return {
            "links": {name: urljoin(response.url, link) for name, link, _ in listed},
            "scores": {name: score for name, _, score in listed},
        }

    def _models(self, response: Response) -> list[RawFile]:
        if not self.settings.models_at:
            return [response.as_file(f"{self.tools.partner}_TS1")]
        listed = self._listed(self.settings.models_at, response)
        return [RawFile(name, text.encode(), score) for name, text, score in listed]

    def _listed(self, place: str | None, response: Response) -> list[tuple[str, str, float | None]]:
        """Each item between its name and its score. Unnamed, they are `<partner>_TS1` onwards, best first."""
        items = [str(item) for item in found_at(place, response)]
        scores = list(filter(_is_number, found_at(self.settings.scores_at, response)))
        scored = list(zip(items, scores if len(scores) == len(items) else [None] * len(items), strict=True))
        names = [str(name) for name in found_at(self.settings.names_at, response)]
        if not len(set(names)) == len(names) == len(items):
            scored.sort(key=lambda pair: -(pair[1] or 0))
            names = [f"{self.tools.partner}_TS{number}" for number in range(1, len(items) + 1)]
        return [(name, item, score) for name, (item, score) in zip(names, scored, strict=True)]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def found_at(place: str | None, response: Response) -> list[Any]:
    """The values at `header:NAME`, at `pattern:REGEX` in the text, or at a JSON path like `models[].url`."""
    if not place:
        return []
    way, _, rest = place.partition(":")
    if way == "header":
        return [response.headers[rest]] if rest in response.headers else []
    if way == "pattern":
        return list(dict.fromkeys(match[match.re.groups and 1] for match in re.finditer(rest, response.text)))
    values = [response.json()]
    for step in re.findall(r"\[\]|[^.\[\]]+", place):
        if step == "[]":
            values = [item for value in values if isinstance(value, list) for item in value]
        else:
            values = [value[step] for value in values if isinstance(value, dict) and step in value]
    return [value for value in values if value is not None]
