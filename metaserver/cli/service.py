"""What makes the daemon a service: its log, and its answers to signals."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

from metaserver.contract.secrets import scrubbed
from metaserver.daemon import Daemon
from metaserver.errors import MetaserverError
from metaserver.runtime.background import CoalescingTasks

log = logging.getLogger(__name__)
LONGEST_STOP = 4.0  # seconds
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class SafeFormatter(logging.Formatter):
    """Shows no secret, and lets no name forge a line or steer a terminal."""

    def format(self, record: logging.LogRecord) -> str:
        lines = scrubbed(super().format(record)).split("\n")
        return "\n    ".join(
            CONTROL_CHARACTER.sub(lambda found: ascii(found[0])[1:-1], line) for line in lines
        )


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("metaserver").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a log that can't be written has nowhere to say so


async def run_until_stopped(
    start: AbstractAsyncContextManager[Daemon], announce: Callable[[Daemon], None]
) -> None:
    """Reload on SIGHUP. Return on SIGINT or SIGTERM, even while it is starting."""
    loop, stopping, reloads = asyncio.get_running_loop(), asyncio.Event(), CoalescingTasks()
    started: asyncio.Future[Daemon] = loop.create_future()

    async def serve() -> None:
        async with start as daemon:
            _tune_for_serving()
            started.set_result(daemon)
            with suppress(OSError):  # the log may be on a full disk
                announce(daemon)
            await stopping.wait()

    def stop() -> None:
        if not stopping.is_set():
            stopping.set()
            _exit_soon_anyway()
            if not started.done():
                serving.cancel()

    async def reload() -> None:
        try:
            await (await asyncio.shield(started)).reload()
        except MetaserverError as error:
            log.error("Kept the running configuration: %s", error)

    serving = asyncio.create_task(serve())
    loop.add_signal_handler(signal.SIGHUP, reloads.request, "reload", reload)
    loop.add_signal_handler(signal.SIGINT, stop)
    loop.add_signal_handler(signal.SIGTERM, stop)
    with suppress(asyncio.CancelledError):
        await serving


def _tune_for_serving() -> None:
    """Commands put off garbage collection. A daemon needs it often and briefly, and a prompt event loop."""
    gc.freeze()
    gc.set_threshold(2000)
    sys.setswitchinterval(0.001)


def _exit_soon_anyway() -> None:
    """Whatever was acknowledged is on disk, so a call that won't return need not be waited for."""

    def exit_now() -> None:
        log.warning("Stopped without waiting for unfinished work")
        os._exit(0)

    timer = threading.Timer(LONGEST_STOP, exit_now)
    timer.daemon = True
    timer.start()
