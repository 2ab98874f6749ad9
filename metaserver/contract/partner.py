"""Partners: the servers and programs that models come from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from metaserver.contract.descriptions import FROM_DOCSTRING
from metaserver.contract.fields import AllowedHost, WebAddress
from metaserver.contract.tools import Tools
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.residues import Kind
from metaserver.structures.target import Target

if TYPE_CHECKING:
    from email.message import EmailMessage

DOWNLOADS = ".downloads"
Ticket = dict[str, Any]  # anything that JSON can hold


class PartnerSettings(BaseModel):
    """The keys that every `[partners.<name>]` table has. A kind adds its own, and may change defaults."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    poll_interval: PositiveFloat = Field(60, description="The time between polls of a job.")
    timeout: PositiveFloat = Field(
        120, description="How long to wait for a connection, or through a silence within a reply."
    )
    call_timeout: PositiveFloat = Field(
        3600, description="The time that one submission or poll may take, with its downloads."
    )
    concurrency: PositiveInt = Field(2, description="How many calls run at once.")
    max_pending: PositiveInt | None = Field(None, description="How many jobs may be at the partner at once.")
    requests_per_minute: PositiveFloat | None = Field(
        None, description="The limit on HTTP requests, which are evenly spaced."
    )
    backoff: PositiveFloat = Field(
        10, description="The wait after a failure. It doubles with each, less a random part of up to half."
    )
    max_backoff: PositiveFloat = Field(
        900, description="The longest such wait, unless Retry-After asks for more."
    )
    attempts: PositiveInt = Field(5, description="How often a reply without a usable model is tried.")
    give_up_hours: PositiveFloat = Field(72, description="When a job ends, if its target has no deadline.")
    past_deadline: bool = Field(False, description="Go on for `give_up_hours`, whatever the deadline.")
    takes: tuple[Kind, ...] = Field(
        ("protein",),
        min_length=1,
        description="The kinds of molecule that it is sent. A target with another kind of chain is "
        "skipped, while ligands are only left out.",
    )
    min_residues: PositiveInt = Field(
        1, description="Skip targets with fewer residues, counted over all chains."
    )
    max_residues: PositiveInt | None = Field(None, description="Skip targets with more.")
    max_chain_residues: PositiveInt | None = Field(None, description="Skip targets with a longer chain.")
    max_chains: PositiveInt | None = Field(None, description="Skip targets with more chains.")
    max_download_mb: PositiveFloat = Field(256, description="The largest download.")
    allowed_hosts: tuple[AllowedHost, ...] = Field(
        (), description="Further hosts that links may lead to, such as `*.example.org` or `example.org:8443`."
    )
    retry_statuses: tuple[int, ...] = Field(
        (), description='HTTP statuses that mean "busy", besides 408, 429 and 5xx.'
    )
    proxy: WebAddress | None = Field(None, description="An HTTP proxy.")
    many_servers: bool = Field(
        False, description="Take each model's server from its file name, instead of the partner's name."
    )


@dataclass(frozen=True, kw_only=True)
class Job:
    """One target at one partner."""

    target: Target  # what is to be predicted
    token: str  # unguessable, and the same after a restart; mail that holds it comes to this job
    folder: Path  # a folder of the job's own; create it if you need it
    deadline: datetime  # when the job is given up
    ticket: Ticket = field(default_factory=dict)  # the job's state, as the last reply left it
    mails: Sequence[EmailMessage] = ()  # the mails that came since the last poll

    @property
    def downloads(self) -> Path:
        """A folder for the files of a reply. It is removed once they are stored."""
        return self.folder / DOWNLOADS


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a submit or a poll brought. If its files hold no model, the same call is made again later."""

    files: Sequence[RawFile] = ()  # models or archives; a path that returns with new content is a revision
    done: bool = False  # whether the job has ended
    # The job's state for the next call, as JSON can hold it; None keeps the last.
    ticket: Ticket | None = None
    problem: str | None = None  # what was offered but couldn't be had; the call is tried again
    contact: bool = True  # False if the partner wasn't heard from, as while waiting for its mail


class Partner(ABC):
    """Submits, polls and returns raw files. Retries, deadlines and persistence belong to the core.

    It has its `self.settings` and `self.tools`. A call that blocks holds up the partner's others: put slow
    work in `asyncio.to_thread`. Calls fail by raising `TryLater`, `CredentialsRefused`, `JobRejected` or
    `Unsuitable`, as `tools.http` does by itself. After any other error, the call is tried up to `attempts`
    times.
    """

    name: ClassVar[str]  # the `kind` in the config file
    description: ClassVar[str] = FROM_DOCSTRING  # by default the docstring's first paragraph
    Settings: ClassVar[type[PartnerSettings]] = PartnerSettings  # a subclass with its own keys
    needs_mailbox: ClassVar[bool] = False  # whether its models come by mail

    def __init__(self, settings: Any, tools: Tools) -> None:
        self.settings = settings
        self.tools = tools

    def addresses(self) -> Sequence[str]:
        """URLs on the partner's own sites: the only ones that get its headers. By default, `url`."""
        url = getattr(self.settings, "url", None)
        return [url] if url else []

    def senders(self) -> Sequence[str]:
        """Addresses or `@domains` whose mail needs no token, only a target's name."""
        return ()

    @abstractmethod
    async def submit(self, job: Job) -> Reply:
        """Hand the target over. Return a ticket to poll with, or the models and `done`."""

    async def poll(self, job: Job) -> Reply:
        """Return what is new."""
        raise NotImplementedError(f"{self.name} has no poll, so its submit must return done=True")

    async def cancel(self, job: Job) -> None:  # noqa: B027
        """Stop working on a job that has been given up."""


@dataclass(frozen=True, kw_only=True)
class Offer:
    """Models that nobody asked for. An unknown target is created, from a FASTA among the files if any."""

    target_id: str  # the target that they are for
    files: Sequence[RawFile]  # models, archives or score files
    # A text for each path, such as a checksum. `tools.collected` gives back those that are stored, also after
    # a restore.
    versions: Mapping[str, str] = field(default_factory=dict)


Deliver = Callable[[Offer], Awaitable[list[Receipt]]]  # stores an offer, and returns its receipts


class Feed(Partner):
    """A partner that takes no jobs and brings what it finds, for any target."""

    @abstractmethod
    async def sweep(self, deliver: Deliver) -> None:
        """Called every `poll_interval`. `deliver` returns with the files on disk, or raises."""

    async def submit(self, job: Job) -> Reply:
        raise NotImplementedError("a feed takes no jobs")
