"""Models that already exist, in AlphaFold DB and elsewhere, looked up through 3D-Beacons."""

from __future__ import annotations

import hashlib
import re
from typing import Any, Literal
from urllib.parse import quote

from pydantic import Field, PositiveInt

from metaserver.hookspecs import (
    AllowedHost,
    Job,
    JobRejected,
    Partner,
    PartnerSettings,
    Reply,
    Response,
    WebAddress,
)

from .downloads import download_new

NOT_FOUND = 404
# Anything else is experimental, or unknown: a blind run must not see the answer.
PREDICTED = ("TEMPLATE-BASED", "AB-INITIO", "DEEP-LEARNING")


class BeaconsSettings(PartnerSettings):
    url: WebAddress = Field(
        "https://www.ebi.ac.uk/pdbe/pdbe-kb/3dbeacons/api/v2", description="The 3D-Beacons API."
    )
    providers: tuple[str, ...] = Field(
        ("AlphaFold DB",),
        description="Each counts as a server, and needs its download host in `allowed_hosts`. A "
        "template-based one may have modelled the target on its own solved structure.",
    )
    models_per_provider: PositiveInt = Field(5, description="Those that cover most of the target are taken.")
    lookup: Literal["sequence", "md5"] = Field(
        "sequence", description='`"md5"` sends only a digest of the sequence.'
    )
    accessions: dict[str, str] = Field(
        {},
        description='UniProt accessions, such as `{ T1234 = "P05067" }`, for targets that are part of an '
        "entry.",
    )
    allowed_hosts: tuple[AllowedHost, ...] = ("alphafold.ebi.ac.uk",)
    max_chains: PositiveInt | None = 1
    many_servers: bool = True


class Beacons(Partner):
    name = "3d-beacons"
    description = "AlphaFold DB and other model collections, through 3D-Beacons"
    Settings = BeaconsSettings
    settings: BeaconsSettings

    async def submit(self, job: Job) -> Reply:
        response = await self._look_up(job)
        links = {} if response.status == NOT_FOUND else self._links(response.json())
        if not links:
            raise JobRejected(f"no model of this protein from {', '.join(self.settings.providers)}")
        return Reply(ticket={"links": links})

    async def poll(self, job: Job) -> Reply:
        return await download_new(self.tools.http, job, job.ticket["links"], done=True)

    async def _look_up(self, job: Job) -> Response:
        sequence = job.target.subunits[0].sequence
        if accession := self.settings.accessions.get(job.target.id):
            path, query = f"uniprot/summary/{quote(accession, safe='')}.json", None
        else:
            digest = hashlib.md5(sequence.encode(), usedforsecurity=False).hexdigest()
            path = "sequence/summary"
            query = {
                "id": digest if self.settings.lookup == "md5" else sequence,
                "type": self.settings.lookup,
            }
        url = f"{self.settings.url.rstrip('/')}/{path}"
        return await self.tools.http.request("GET", url, query=query, accept=[NOT_FOUND])

    def _links(self, reply: Any) -> dict[str, str]:
        entries = reply if isinstance(reply, list) else [reply]
        summaries = [structure["summary"] for entry in entries for structure in entry.get("structures") or []]
        summaries = [summary for summary in summaries if summary.get("model_category") in PREDICTED]
        summaries.sort(key=lambda summary: -(summary.get("coverage") or 0))
        links = {}
        for provider in self.settings.providers:
            urls = [
                summary["model_url"]
                for summary in summaries
                if summary["provider"].lower() == provider.lower()
            ]
            server = re.sub(r"\W+", "-", provider)
            for number, url in enumerate(urls[: self.settings.models_per_provider], 1):
                links[f"{server}_TS{number}"] = url
        return links
