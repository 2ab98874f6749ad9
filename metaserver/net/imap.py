"""Fetches new mail. The mailbox is opened read-only, so people can read it too."""

from __future__ import annotations

import imaplib
import logging
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from metaserver.config.mail import ImapSection
from metaserver.contract.secrets import scrubbed
from metaserver.net.errors import LoginRefused, Unavailable, in_plain_words
from metaserver.net.http import MEGABYTE
from metaserver.net.login import password_in

log = logging.getLogger(__name__)

BATCH = 50
FIRST_LOOK_BACK = 3 * 24 * 3600  # a mailbox may hold last season's mail


@dataclass(frozen=True)
class Position:
    """How far a mailbox has been read. Mail numbers hold only as long as `mailbox` stays the same."""

    mailbox: str = ""
    uid: int = 0


def fetch_after(imap: ImapSection, position: Position) -> list[tuple[Position, bytes | None]]:
    """The next few mails, oldest first; None stands for one that is too large. This blocks."""
    with _connected(imap) as server:
        _ok(server.select(f'"{imap.folder}"', readonly=True))
        validity = server.response("UIDVALIDITY")[1][0]
        mailbox = f"{imap.user} {imap.host} {imap.folder} {int(validity or 0)}"
        mails: list[tuple[Position, bytes | None]] = []
        room = imap.max_mail_mb * MEGABYTE
        for uid in _new_uids(server, position.uid if position.mailbox == mailbox else 0)[:BATCH]:
            content = _content(server, uid, imap.max_mail_mb)
            mails.append((Position(mailbox, uid), content))
            if (room := room - len(content or b"")) < 0:
                break
        return mails


def _new_uids(server: imaplib.IMAP4, last: int) -> list[int]:
    if last:
        criteria = ["UID", f"{last + 1}:*"]
    else:
        criteria = ["SINCE", imaplib.Time2Internaldate(time.time() - FIRST_LOOK_BACK)[1:12]]
    found = _ok(server.uid("SEARCH", *criteria))[0] or b""
    # A range that ends in * always includes the newest mail, even if that is old.
    return sorted(uid for uid in map(int, found.split()) if uid > last)


def _content(server: imaplib.IMAP4, uid: int, max_mb: float) -> bytes | None:
    size = re.search(r"RFC822\.SIZE (\d+)", str(_ok(server.uid("FETCH", str(uid), "(RFC822.SIZE)"))))
    if size and int(size[1]) > max_mb * MEGABYTE:
        log.warning("mail %d is left unread: it is larger than mail.imap.max_mail_mb (%g)", uid, max_mb)
        return None
    parts = _ok(server.uid("FETCH", str(uid), "(BODY.PEEK[])"))
    return next((part[1] for part in parts if isinstance(part, tuple)), None)


def _ok(answer: tuple[str, list[Any]]) -> list[Any]:
    status, data = answer
    if status != "OK":
        raise imaplib.IMAP4.error(data)
    return data


@contextmanager
def _connected(imap: ImapSection) -> Iterator[imaplib.IMAP4]:
    password = password_in(imap.password)
    try:
        if imap.security == "tls":
            server: imaplib.IMAP4 = imaplib.IMAP4_SSL(
                imap.host, imap.port or 993, ssl_context=ssl.create_default_context(), timeout=imap.timeout
            )
        else:
            server = imaplib.IMAP4(imap.host, imap.port or 143, imap.timeout)
        try:
            if imap.security == "starttls":
                server.starttls(ssl.create_default_context())
            _sign_in(server, imap, password)
            yield server
            server.logout()
        finally:
            with suppress(OSError):
                server.shutdown()
    except (OSError, imaplib.IMAP4.error) as error:
        raise Unavailable(scrubbed(f"mailbox at {imap.host}: {in_plain_words(error)}")) from None


def _sign_in(server: imaplib.IMAP4, imap: ImapSection, password: str) -> None:
    try:
        server.login(imap.user, password)
    except imaplib.IMAP4.abort:
        raise
    except (imaplib.IMAP4.error, UnicodeError):
        raise LoginRefused(f"mailbox at {imap.host} refused the user or password") from None
