"""A program on this machine, such as ColabFold, Boltz or `sbatch`. No shell comes between."""

from __future__ import annotations

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator

from metaserver.hookspecs import (
    Job,
    JobRejected,
    Partner,
    PartnerSettings,
    Reply,
    Secret,
    environment_without_secrets,
)

from . import supervisor
from .folders import files_in, is_open_for_writing, list_files, tail
from .templates import filled_text, job_values, placeholders

Text = Annotated[str, placeholders("input", "output")]
KILL_AFTER = 5  # seconds that a cancelled command has to end by itself


class CommandSettings(PartnerSettings):
    command: tuple[Text, ...] = Field(
        min_length=1, description="The program and its arguments, with `{input}` and `{output}`."
    )
    environment: dict[str, str | Secret] = Field(
        {},
        description="Further variables, as texts or secrets. The command inherits no variable that holds "
        "one of the config's secrets.",
    )
    input: Text = Field(">{target}\n{sequence}\n", description="The text of the input file.")
    input_per_chain: Text | None = Field(
        None, description="Instead of `input`, a text that is repeated for each chain and each ligand."
    )
    done_file: Text | None = Field(
        None,
        description="For a command that only queues the work: a pattern in the output folder to wait for.",
    )
    poll_interval: PositiveFloat = 5
    max_pending: PositiveInt | None = 1

    @field_validator("command")
    @classmethod
    def _program_exists(cls, command: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        program = command[0]
        if "/" in program:  # a path starts at the config file, like any other
            program = str(Path((info.context or {}).get("folder", ""), Path(program).expanduser()).absolute())
        if not shutil.which(program):
            raise ValueError(f"there is no program {program!r}")
        return (program, *command[1:])


class LocalCommand(Partner):
    name = "command"
    description = "A program on this machine, whose output folder is collected"
    Settings = CommandSettings
    settings: CommandSettings

    async def submit(self, job: Job) -> Reply:
        await asyncio.to_thread(self._launch, job)
        return Reply()

    async def poll(self, job: Job) -> Reply:
        return await asyncio.to_thread(self._check, job)

    async def cancel(self, job: Job) -> None:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            if group := _running_group(job.folder):
                with suppress(ProcessLookupError):
                    os.killpg(group, ending)
                await asyncio.sleep(KILL_AFTER)

    def _launch(self, job: Job) -> None:
        """Does nothing if the command is running or has run, so a crash of the daemon can't double it."""
        if _running_group(job.folder) or (job.folder / supervisor.STATUS).exists():
            return
        values = self._values(job)
        values["output"].mkdir(parents=True, exist_ok=True)
        values["input"].write_text(self._input(values))
        arguments = [filled_text(argument, values) for argument in self.settings.command]
        with (job.folder / supervisor.LOG).open("ab") as log:
            subprocess.run(
                [sys.executable, "-I", "-S", supervisor.__file__, *arguments],
                cwd=job.folder,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                check=True,
            )

    def _check(self, job: Job) -> Reply:
        status_file = job.folder / supervisor.STATUS
        if not status_file.exists():
            self._launch(job)  # again, if a reboot cut it short
            return Reply()
        if status := int(status_file.read_text()):
            last_lines = (
                tail(job.folder / supervisor.LOG, 2000).decode(errors="replace").strip().splitlines()[-2:]
            )
            raise JobRejected(f"the command ended with status {status}: {' '.join(last_lines)}")
        values = self._values(job)
        output = values["output"]
        if self.settings.done_file and not any(output.glob(filled_text(self.settings.done_file, values))):
            return Reply()
        paths = sorted(list_files(output).files)
        if any(is_open_for_writing(output / path) for path in paths):
            return Reply()
        return Reply(files=files_in(output, paths), done=True)

    def _values(self, job: Job) -> dict[str, Any]:
        return {
            **job_values(job),
            "input": job.folder / f"{job.target.id}.fasta",
            "output": job.folder / "output",
        }

    def _input(self, values: dict[str, Any]) -> str:
        if template := self.settings.input_per_chain:
            return "".join(filled_text(template, {**values, **chain}) for chain in values["each chain"])
        return filled_text(self.settings.input, values)

    def _environment(self) -> dict[str, str]:
        return environment_without_secrets() | {
            name: value.reveal() if isinstance(value, Secret) else value
            for name, value in self.settings.environment.items()
        }


def _running_group(folder: Path) -> int | None:
    """The command's process group. A lock tells, because a process number may have been reused."""
    with suppress(FileNotFoundError), (folder / supervisor.LOCK).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(lock.read() or 0)
    return None
