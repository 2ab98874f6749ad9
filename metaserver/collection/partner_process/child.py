"""The plugin's side. Only the contract's own types leave it, so no plugin code runs where they arrive.

Usage: python -m metaserver.collection.partner_process.child SOCKET PIPE, as file descriptors.
"""

from __future__ import annotations

import asyncio
import json
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from metaserver.collection.connection import PluginConnection
from metaserver.collection.partner_process.channel import Channel
from metaserver.config.mail import MailSection
from metaserver.config.partners import PartnerSection, partner_setup
from metaserver.contract import secrets
from metaserver.contract.partner import Feed, Job, Offer, PartnerSettings, Reply
from metaserver.errors import MetaserverError, describe
from metaserver.net.smtp import Mailer
from metaserver.registry import Registry
from metaserver.runtime.orphans import kill_when_closed
from metaserver.structures.files import RawFile, Receipt

log = logging.getLogger("metaserver.partner")


class Child(logging.Handler):
    """It is also the handler that sends this process's log to the daemon."""

    connection: PluginConnection

    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter]) -> None:
        super().__init__()
        functions = {
            "start": self._start,
            "submit": partial(self._ask, "submit"),
            "poll": partial(self._ask, "poll"),
            "cancel": self._cancel,
            "sweep": self._sweep,
            "ping": lambda: None,
        }
        self.channel = Channel(streams, cast("dict[str, Callable[..., Any]]", functions))
        self._loop = asyncio.get_running_loop()
        self._last_failure = ""

    def emit(self, record: logging.LogRecord) -> None:
        self._tell("log", record.name, record.levelno, secrets.scrubbed(self.format(record)))

    def _tell(self, name: str, *arguments: Any) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self.channel.tell, name, *arguments)

    def _start(
        self,
        registry: Registry,
        name: str,
        section: PartnerSection,
        mail: MailSection,
        data: Path,
        known: secrets.KnownSecrets,
    ) -> tuple[PartnerSettings, list[str], list[tuple[str, secrets.Secret]]]:
        secrets.add_known(known)
        with self._plugin_code():
            setup = partner_setup(name, section, registry)
            self.connection = connection = PluginConnection(
                setup,
                data,
                Mailer(mail),
                collected=partial(self.channel.call, "collected"),
                held_up=lambda target_id, why: self._tell("held_up", str(target_id), why and str(why)),
            )
            common = {key: getattr(setup.settings, key) for key in PartnerSettings.model_fields}
            own_secrets = [
                (key, secrets.Secret.model_construct(env=each.env, file=each.file))
                for key, each in connection.secrets
            ]
            return PartnerSettings.model_construct(**common), list(map(str, connection.senders)), own_secrets

    async def _ask(self, call: str, job: Job) -> Reply:
        with self._plugin_code():
            reply = await getattr(self.connection.partner, call)(job)
            if not isinstance(reply, Reply):
                raise TypeError(f"{call} must return a Reply, not {type(reply).__name__}")
            return Reply(
                files=_plain_files(reply.files),
                done=bool(reply.done),
                ticket=json.loads(json.dumps(reply.ticket)),
                problem=str(reply.problem) if reply.problem else None,
                contact=bool(reply.contact),
            )

    async def _cancel(self, job: Job) -> None:
        with self._plugin_code():
            await self.connection.cancel(job)

    async def _sweep(self) -> None:
        with self._plugin_code():
            await cast(Feed, self.connection.partner).sweep(self._deliver)

    async def _deliver(self, offer: Offer) -> list[Receipt]:
        self.channel.tell("secrets", secrets.known())
        versions = {str(path): str(version) for path, version in offer.versions.items()}
        plain = Offer(target_id=str(offer.target_id), files=_plain_files(offer.files), versions=versions)
        return await self.channel.call("deliver", plain)

    @contextmanager
    def _plugin_code(self) -> Iterator[None]:
        try:
            yield
        except MetaserverError as error:
            raise _as_ours(error) from None
        except TimeoutError:
            raise TimeoutError from None
        except (Exception, SystemExit) as error:
            if describe(error) != self._last_failure:
                log.exception("A partner plugin failed")
            self._last_failure = describe(error)
            raise MetaserverError(self._last_failure) from None
        finally:
            self.channel.tell("secrets", secrets.known())


def _plain_files(files: Iterable[RawFile]) -> list[RawFile]:
    return [
        RawFile(
            str(file.path),
            self_score=None if file.self_score is None else float(file.self_score),
            source=Path(file.source) if isinstance(file.source, Path) else bytes(file.source),
        )
        for file in files
    ]


def _as_ours(error: MetaserverError) -> MetaserverError:
    """A plugin's own subclass becomes the class that it derives from."""
    kind = next(each for each in type(error).__mro__ if each.__module__.startswith("metaserver."))
    if kind is type(error):
        return error
    plain = kind(str(error))
    plain.retry_after = getattr(error, "retry_after", None)
    return plain


async def _serve(descriptor: int) -> None:
    child = Child(await asyncio.open_connection(sock=socket.socket(fileno=descriptor)))
    logging.getLogger().addHandler(child)
    logging.getLogger("metaserver").setLevel(logging.INFO)
    await child.channel.serve()
    os._exit(0)


if __name__ == "__main__":
    daemon_socket, daemon_pipe = map(int, sys.argv[1:])
    for each in (daemon_socket, daemon_pipe):
        os.set_inheritable(each, False)
    kill_when_closed(daemon_pipe, os.getpid())  # not the programs that it starts, which may outlast a restart
    asyncio.run(_serve(daemon_socket))
