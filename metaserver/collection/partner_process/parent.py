"""The daemon's side: it starts the process, passes calls on, and replaces a process that is blocked."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

from metaserver.collection.connection import Connection
from metaserver.collection.partner_process.channel import Channel
from metaserver.config.partners import PartnerSection, PartnerSetup, partner_kind
from metaserver.config.root import Config
from metaserver.contract import secrets
from metaserver.contract.failures import TryLater
from metaserver.contract.partner import Deliver, Job, Offer, Reply
from metaserver.errors import InputError, MetaserverError
from metaserver.registry import Registry
from metaserver.runtime.background import CoalescingTasks, in_own_thread, uninterrupted
from metaserver.runtime.scheduler import Poller, Scheduler
from metaserver.structures.files import Receipt

CHILD = "metaserver.collection.partner_process.child"
LONGEST_START = 30  # seconds, for its imports, its settings and its constructor
LONGEST_CANCEL = 5  # a process that is still blocked so long after a call was given up is killed
PING_INTERVAL = 10


class ChildProcess:
    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._functions = functions
        self.was_killed = False

    async def start(self) -> None:
        ours, theirs = socket.socketpair()
        their_pipe, self._pipe = os.pipe()
        descriptors = (theirs.fileno(), their_pipe)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", CHILD, *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,  # so that Ctrl-C does not reach it
            )
        finally:
            theirs.close()
            os.close(their_pipe)
        self.channel = Channel(await asyncio.open_connection(sock=ours), self._functions)
        self._serving = asyncio.create_task(self.channel.serve())
        self._serving.add_done_callback(lambda _: os.close(self._pipe))

    @property
    def is_alive(self) -> bool:
        return not self._serving.done()

    async def kill(self) -> None:
        self.was_killed |= self.is_alive
        self._process.kill()
        self._serving.cancel()
        await in_own_thread(self._process.wait)


class ProcessConnection(Connection):
    """Make it with `await ProcessConnection(...).open(scheduler)`."""

    def __init__(
        self, name: str, section: PartnerSection, config: Config, registry: Registry, **store_tools: Any
    ) -> None:
        self._name, self._kind, self._data = name, partner_kind(name, section, registry), config.data
        provider = registry.partners.providers[self._kind.name]
        self._start_arguments = (registry.confined_to(provider), name, section, config.mail, config.data)
        self._functions = {**store_tools, "deliver": self._pass_on, "log": _log, "secrets": secrets.add_known}
        self._child: ChildProcess | None = None
        self._starting = asyncio.Lock()
        self._tasks = CoalescingTasks()
        self._pinger: Poller | None = None
        self._ping_is_open = self._is_closed = False

    async def open(self, scheduler: Scheduler) -> Self:
        try:
            settings, senders, own_secrets = await self._start()
        except InputError:
            raise
        except MetaserverError as error:
            raise InputError(f"partners.{self._name}: {error}") from None
        super().__init__(PartnerSetup(self._name, self._kind, settings), self._data, senders, own_secrets)
        self._pinger = scheduler.every(f"The plugin of {self._name}", PING_INTERVAL, self._check_for_blocking)
        return self

    async def submit(self, job: Job) -> Reply:
        return await self._call("submit", job)

    async def poll(self, job: Job) -> Reply:
        return await self._call("poll", job)

    async def cancel(self, job: Job) -> None:
        await self._call("cancel", job)

    async def sweep(self, deliver: Deliver) -> None:
        self._deliver = deliver
        await self._call("sweep")

    async def aclose(self) -> None:
        self._is_closed = True
        self._tasks.cancel()
        if self._pinger:
            await self._pinger.stop()
        if self._child:
            await self._child.kill()

    async def _start(self) -> Any:
        if self._child:
            await self._child.kill()
        child = ChildProcess(self._functions)
        await child.start()
        self._child = child
        try:
            async with asyncio.timeout(LONGEST_START):
                return await child.channel.call("start", *self._start_arguments, secrets.known())
        except BaseException as error:
            await child.kill()
            if isinstance(error, TimeoutError):
                raise TryLater(f"its plugin didn't start within {LONGEST_START} s") from None
            if isinstance(error, ConnectionError):
                raise TryLater("its plugin's process died as it started") from None
            raise

    @uninterrupted
    async def _running_child(self) -> ChildProcess:
        async with self._starting:
            if self._is_closed:
                raise TryLater("its plugin has been stopped")
            if not (self._child and self._child.is_alive):
                await self._start()
        assert self._child
        return self._child

    async def _call(self, name: str, *arguments: Any) -> Any:
        child = await self._running_child()
        try:
            return await child.channel.call(name, *arguments)
        except asyncio.CancelledError:
            self._tasks.request(child, lambda: _kill_if_blocked(child))
            raise
        except ConnectionError:
            if child.was_killed:  # it is no fault of this call, so it costs no attempt
                raise TryLater("its plugin blocked, and was restarted") from None
            raise MetaserverError("its plugin's process died") from None

    async def _pass_on(self, offer: Offer) -> list[Receipt]:
        return await self._deliver(offer)

    async def _check_for_blocking(self) -> None:
        if self._ping_is_open:
            raise MetaserverError("it blocks in a coroutine; slow work belongs in asyncio.to_thread")
        self._tasks.request("ping", self._ping)

    async def _ping(self) -> None:
        self._ping_is_open = True
        with suppress(ConnectionError):
            if self._child:
                await self._child.channel.call("ping")
        self._ping_is_open = False


async def _kill_if_blocked(child: ChildProcess) -> None:
    try:
        await asyncio.wait_for(child.channel.call("ping"), LONGEST_CANCEL)
    except (TimeoutError, ConnectionError):
        await child.kill()


def _log(logger: str, level: int, message: str) -> None:
    logging.getLogger(logger).log(level, "%s", message)
