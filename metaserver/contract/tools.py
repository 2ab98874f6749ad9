"""What the core hands a partner to reach the outside with."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from metaserver.contract.failures import TryLater
from metaserver.contract.secrets import scrubbed
from metaserver.structures.files import RawFile


@dataclass(frozen=True)
class Response:
    """What `Http.request` returns."""

    url: str  # its address, after redirects
    status: int  # the HTTP status
    headers: Mapping[str, str]  # their names may be in any case
    content: bytes = field(repr=False)  # its body
    file: Path | None = None  # where a large reply to a request with `save_in` is; `content` is then empty

    def as_file(self, path: str) -> RawFile:
        """Its body as a file for a `Reply`, whether it is in memory or on disk."""
        return RawFile.on_disk(path, self.file) if self.file else RawFile(path, self.content)

    @property
    def text(self) -> str:
        """Its body as text."""
        return self.content.decode(errors="replace")

    @property
    def excerpt(self) -> str:
        """Its start, to quote in an error. It is scrubbed first, or half a secret could remain."""
        return " ".join(scrubbed(self.text)[:200].split())

    def json(self) -> Any:
        """Its body as JSON. Anything else raises `TryLater`."""
        try:
            return json.loads(self.content)
        except ValueError:
            raise TryLater("the reply isn't JSON; it may be a maintenance page") from None


class Http(Protocol):
    """Keeps to the partner's hosts, rate, time-out and download size, on every redirect too."""

    def allows(self, url: str) -> bool:
        """Whether the address is on one of the partner's own sites or allowed hosts."""

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, str] | None = None,
        json: Any = None,
        form: Mapping[str, str] | None = None,
        body: str | None = None,
        accept: Collection[int] = (),
        save_in: Path | None = None,
    ) -> Response:
        """Headers go to the partner's own sites only. An error status outside `accept` raises.

        With `save_in`, such as `job.downloads`, a large reply goes to a file in that folder.
        """


class Mail(Protocol):
    def reply_address(self, token: str) -> str:
        """An address of the daemon's mailbox that holds a job's token, where the mail server allows it."""

    async def send_text(self, to: str, subject: str, text: str, reply_to: str | None = None) -> None:
        """Returns once the mail server has accepted the mail."""


async def _nothing_collected(target_id: str) -> Mapping[str, str]:
    return {}


def _tell_no_one(target_id: str, why: str | None) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Tools:
    """What a partner has as `self.tools`."""

    partner: str  # its name in the config file
    http: Http  # for requests to its sites
    mail: Mail  # for mail to it
    folder: Path  # a folder of the partner's own, kept across restarts; create it if you need it
    data_folder: Path  # the daemon's data folder
    # Given a target's id: the `versions` of all this feed's offers that the store holds.
    collected: Callable[[str], Awaitable[Mapping[str, str]]] = _nothing_collected
    # Given a target's id and a reason: tells the operator if it lasts. A reason of None ends it.
    held_up: Callable[[str, str | None], None] = _tell_no_one
