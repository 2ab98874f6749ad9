"""The archives in which CASP publishes the groups' models, some days after a target's deadline."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from metaserver.hookspecs import Job, Kind, Partner, PartnerSettings, RawFile, Reply, WebAddress

from .templates import filled_url, job_values, placeholders

NOT_FOUND = 404
STAGED_ROUNDS = range(10, 15)
FIRST_ROUND_WITH_HYBRIDS = 17  # in a folder of their own
STAGES = {"stage1": ".stage1", "stage2": ".stage2", "all": ""}


class CaspArchiveSettings(PartnerSettings):
    round: int = Field(ge=9, description="The CASP round, 9 or later.")
    url: WebAddress = Field("https://predictioncenter.org", description="The site with the download area.")
    stages: tuple[Literal["stage1", "stage2", "all"], ...] = Field(
        ("stage2", "all"),
        min_length=1,
        description='For rounds 10 to 14. `"stage1"` repeats models under made-up server names, which '
        "then vote twice.",
    )
    paths: tuple[Annotated[str, placeholders()], ...] = Field(
        (),
        description='In place of the usual archives, such as `["predictions/hybrid/{target}.tar.gz"]`. '
        "The job ends when the last has been fetched.",
    )
    poll_interval: PositiveFloat = 1800
    give_up_hours: PositiveFloat = 30 * 24
    past_deadline: bool = True
    max_download_mb: PositiveFloat = 2500
    concurrency: PositiveInt = 1
    many_servers: bool = True
    takes: tuple[Kind, ...] = ("protein", "rna", "dna")


class CaspArchive(Partner):
    name = "casp-archive"
    description = "CASP's archives of models"
    Settings = CaspArchiveSettings
    settings: CaspArchiveSettings

    async def submit(self, job: Job) -> Reply:
        return await self.poll(job)

    async def poll(self, job: Job) -> Reply:
        """Fetch the archives that are new. Some stages never appear, so the last one ends the job."""
        paths, fetched = self._paths(job), job.ticket.get("fetched", [])
        files = []
        for path in paths:
            if path not in fetched and (archive := await self._archive(job, path)):
                files.append(archive)
                fetched.append(path)
        return Reply(files=files, done=paths[-1] in fetched, ticket={"fetched": fetched})

    async def _archive(self, job: Job, path: str) -> RawFile | None:
        template = f"{{url}}/download_area/CASP{self.settings.round}/{path}"
        url = filled_url(template, self.settings.url, job_values(job))
        response = await self.tools.http.request("GET", url, accept=[NOT_FOUND], save_in=job.downloads)
        is_page = response.content[:100].lstrip().startswith(b"<")
        # One name for all stages, so that a model which comes again is known as a repeat.
        return (
            None if response.status == NOT_FOUND or is_page else response.as_file(f"{job.target.id}.tar.gz")
        )

    def _paths(self, job: Job) -> list[str]:
        settings, target = self.settings, job.target
        if settings.paths:
            return list(settings.paths)
        if settings.round < STAGED_ROUNDS.stop:
            stages = settings.stages if settings.round in STAGED_ROUNDS else ("all",)
            return [
                f"server_predictions/{{target}}{suffix}.3D.srv.tar.gz"
                for stage, suffix in STAGES.items()
                if stage in stages
            ]
        has_own_folders = settings.round >= FIRST_ROUND_WITH_HYBRIDS
        if "protein" not in target.kinds:
            folder = "RNA_oligo" if has_own_folders and target.is_complex else "RNA"
            return [f"predictions/{folder}/{{target}}.tar.gz"]
        if has_own_folders and target.has_nucleic_acid:
            return ["predictions/hybrid/{target}.tar.gz"]
        if len(target.subunits) > 1 or target.id.endswith("o"):
            return ["predictions/oligo/{target}.tar.gz"]
        return [
            "predictions/oligo/{target}o.tar.gz"
            if target.is_complex
            else "predictions/regular/{target}.tar.gz"
        ]
