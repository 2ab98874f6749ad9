"""The one reader of the daemon's mailbox. It offers each new mail to its takers in turn."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from metaserver.collection.health import Health
from metaserver.collection.ledger import Ledger
from metaserver.collection.mail.imap import Position, fetch_after
from metaserver.collection.mail.message import IncomingMail
from metaserver.collection.reasons import one_line
from metaserver.config.mail import ImapSection
from metaserver.contract.failures import CredentialsRefused, TryLater
from metaserver.contract.partner import PartnerSettings
from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread

log = logging.getLogger(__name__)

# It returns True for a mail that is its own, once that is on disk. After a crash it may see a mail again.
Taker = Callable[[IncomingMail], Awaitable[bool]]
HEALTH_KEY = "(mailbox)"  # no partner can have this name


class Mailbox:
    def __init__(self, ledger: Ledger) -> None:
        self.takers: list[Taker] = []
        self._ledger = ledger
        self._reading: asyncio.Task[None] | None = None
        self.configure(None)

    def configure(self, imap: ImapSection | None) -> None:
        self.imap = imap
        self.health = Health("the mailbox", self._ledger.health[HEALTH_KEY], self._ledger.note_health)
        self._due = 0.0

    def dispatch(self) -> None:
        idle = self._reading is None or self._reading.done()
        if self.imap and idle and self.health.is_ready and time.time() >= self._due:
            self._reading = asyncio.create_task(self._read(self.imap))

    async def stop(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading], timeout=0.2)

    async def _read(self, imap: ImapSection) -> None:
        try:
            while await self._read_batch(imap):
                pass
        except (TryLater, CredentialsRefused) as error:
            # Mail servers refuse a right password while their own user database is down.
            self.health.failed(TryLater(str(error)), PartnerSettings(backoff=imap.poll_interval))
        except Exception as error:
            self.health.erred(error)
        self._due = time.time() + imap.poll_interval

    async def _read_batch(self, imap: ImapSection) -> bool:
        store = self._ledger.store
        position = Position(*await asyncio.to_thread(store.mailbox_position))
        started = time.monotonic()
        mails = await in_own_thread(fetch_after, imap, position)
        self.health.answered(time.monotonic() - started)
        for position, content in mails:
            if content:
                await self._offer(content)
            await asyncio.to_thread(store.save_mailbox_position, position.mailbox, position.uid)
        return bool(mails)

    async def _offer(self, content: bytes) -> None:
        try:
            mail = await asyncio.to_thread(IncomingMail.read, content)
            for taker in self.takers:
                if await taker(mail):
                    return
            log.info("ignored a mail without a job's token or a known sender: %s", one_line(mail.sender))
        except StoreError:
            raise  # the mail is offered again when there is room
        except Exception as error:  # one odd mail must not block those behind it
            self.health.erred(error)
