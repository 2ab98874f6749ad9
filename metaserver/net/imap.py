"""Fetches new mail. The mailbox is opened read-only, so people can read it too."""

from __future__ import annotations

import imaplib
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from metaserver.config.mail import ImapSection
from metaserver.contract.secrets import scrubbed
from metaserver.net.errors import LoginRefused, Unavailable, in_plain_words
from metaserver.net.http import MEGABYTE
from metaserver.net.login import password_in

BATCH = 50
FIRST_LOOK_BACK = 3 * 24 * 3600  # a mailbox may hold last season's mail


@dataclass(frozen=True)
class Position:
    """How far a mailbox has been read. Mail numbers hold only as long as `mailbox` stays the same."""

    mailbox: str = ""
    uid: int = 0


class FetchedMail(NamedTuple):
    position: Position
    content: bytes  # empty if it has been deleted meanwhile
    is_too_large: bool  # the content is then only its headers


def check_mailbox(imap: ImapSection) -> None:
    """Sign in and open the folder. This blocks."""
    with _connected(imap):
        pass


def fetch_after(imap: ImapSection, position: Position) -> list[FetchedMail]:
    """The next few mails, oldest first. This blocks."""
    with _connected(imap) as server:
        validity = server.response("UIDVALIDITY")[1][0]
        mailbox = f"{imap.user} {imap.host} {imap.folder} {int(validity or 0)}"
        mails = []
        room = limit = imap.max_mail_mb * MEGABYTE
        for uid in _new_uids(server, position.uid if position.mailbox == mailbox else 0)[:BATCH]:
            is_too_large = _size(server, uid) > limit
            content = _content(server, uid, "HEADER" if is_too_large else "")
            mails.append(FetchedMail(Position(mailbox, uid), content, is_too_large))
            if (room := room - len(content)) < 0:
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


def _size(server: imaplib.IMAP4, uid: int) -> int:
    size = re.search(r"RFC822\.SIZE (\d+)", str(_ok(server.uid("FETCH", str(uid), "(RFC822.SIZE)"))))
    return int(size[1]) if size else 0


def _content(server: imaplib.IMAP4, uid: int, section: str) -> bytes:
    parts = _ok(server.uid("FETCH", str(uid), f"(BODY.PEEK[{section}])"))
    return next((part[1] for part in parts if isinstance(part, tuple)), b"")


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
            _ok(server.select(f'"{imap.folder}"', readonly=True))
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
