"""The one reader of the daemon's mailbox. It offers each new mail to its handlers in turn."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from metaserver.collection.job_cache import JobCache
from metaserver.collection.mail.message import IncomingMail
from metaserver.config.mail import ImapSection
from metaserver.errors import StoreError
from metaserver.net.imap import Position, fetch_after
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.reasons import one_line
from metaserver.runtime.scheduler import Poller, Scheduler

log = logging.getLogger(__name__)

# It returns True for a mail that is its own, once that is on disk. After a crash it may see a mail again.
Handler = Callable[[IncomingMail], Awaitable[bool]]
HEALTH_KEY = "(mailbox)"  # no partner can have this name


class Mailbox:
    def __init__(self, cache: JobCache, scheduler: Scheduler) -> None:
        self.handlers: list[Handler] = []
        self._cache, self._scheduler = cache, scheduler
        self._poller: Poller | None = None
        self.health = cache.stored_health(HEALTH_KEY, "the mailbox", Backoff())

    async def configure(self, imap: ImapSection | None) -> None:
        await self.stop()
        if imap:
            # A refused login backs off too: mail servers refuse any while their user database is down.
            self.health = self._cache.stored_health(HEALTH_KEY, "the mailbox", Backoff(imap.poll_interval))
            self.health.try_again()
            read = partial(self._read, imap)
            self._poller = self._scheduler.every("Reading the mailbox", imap.poll_interval, read, self.health)

    async def stop(self) -> None:
        if self._poller:
            await self._poller.stop()

    async def _read(self, imap: ImapSection) -> None:
        store = self._cache.store
        position = Position(*await in_own_thread(store.mailbox_position))
        while mails := await in_own_thread(fetch_after, imap, position):
            for position, content, is_too_large in mails:
                if content:
                    await self._offer(content, is_too_large)
                await in_own_thread(store.save_mailbox_position, position.mailbox, position.uid)

    async def _offer(self, content: bytes, is_too_large: bool) -> None:
        try:
            mail = await in_own_thread(IncomingMail.read, content, is_too_large)
            for handler in self.handlers:
                if await handler(mail):
                    return
            log.info("ignored a mail without a job's token or a known sender: %s", one_line(mail.sender))
        except StoreError:
            raise  # the mail is offered again when there is room
        except Exception as error:  # one odd mail must not block those behind it
            self.health.erred(error)
