"""Sends mail."""

from __future__ import annotations

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid

from metaserver.config.mail import MailSection
from metaserver.contract.secrets import scrubbed
from metaserver.net.errors import LoginRefused, NetworkError, Rejected, Unavailable, in_plain_words
from metaserver.net.login import password_in
from metaserver.runtime.background import in_own_thread

USUAL_PORTS = {"tls": 465, "starttls": 587, "none": 25}
LONGEST_LINE = 998  # that mail servers must accept


class Mailer:
    """Raises `Unavailable` in an outage, `LoginRefused` for a bad login, `Rejected` for a bad mail."""

    def __init__(self, section: MailSection) -> None:
        self.section = section

    def reply_address(self, token: str) -> str:
        address = self._own_address()
        return address.replace("@", f"+{token}@") if self.section.plus_addressing else address

    def compose(self, to: str, subject: str, text: str, reply_to: str | None = None) -> EmailMessage:
        """A plain-text mail whose lines arrive as they are, which ATOM records need."""
        message = EmailMessage(SMTP)
        message["From"] = self._own_address()
        message["To"] = to
        message["Subject"] = " ".join(subject.split())
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = make_msgid(domain=self._own_address().partition("@")[2])
        if reply_to:
            message["Reply-To"] = reply_to
        plain = text.isascii() and max(map(len, text.splitlines()), default=0) <= LONGEST_LINE
        message.set_content(text, cte="7bit" if plain else "quoted-printable")
        return message

    async def send_text(self, to: str, subject: str, text: str, reply_to: str | None = None) -> None:
        await self.send(to, bytes(self.compose(to, subject, text, reply_to)))

    async def send(self, to: str, content: bytes) -> None:
        def send_now() -> None:
            with self._connected() as server:
                server.sendmail(self._own_address(), to, content)

        await in_own_thread(send_now)

    async def check(self) -> None:
        """Connect and sign in, sending nothing."""

        def connect() -> None:
            with self._connected() as server:
                server.noop()

        await in_own_thread(connect)

    def _own_address(self) -> str:
        if not self.section.address:
            raise LoginRefused("mail.address isn't set")
        return self.section.address

    @contextmanager
    def _connected(self) -> Iterator[smtplib.SMTP]:
        if not (smtp := self.section.smtp):
            raise LoginRefused("no mail can be sent until [mail.smtp] is filled in")
        port = smtp.port or USUAL_PORTS[smtp.security]
        try:
            if smtp.security == "tls":
                context = ssl.create_default_context()
                server: smtplib.SMTP = smtplib.SMTP_SSL(
                    smtp.host, port, timeout=smtp.timeout, context=context
                )
            else:
                server = smtplib.SMTP(smtp.host, port, timeout=smtp.timeout)
            with closing(server):
                if smtp.security == "starttls":
                    server.starttls(context=ssl.create_default_context())
                if smtp.user and smtp.password:
                    _sign_in(server, smtp.user, password_in(smtp.password))
                yield server
                # The mail has been accepted by now: a failed QUIT must not send it again.
                with suppress(OSError):
                    server.quit()
        except OSError as error:
            raise _failure(smtp.host, error) from None


def _sign_in(server: smtplib.SMTP, user: str, password: str) -> None:
    try:
        server.login(user, password)
    except UnicodeError:  # which would quote the password
        raise LoginRefused("mail.smtp: the user and the password must be ASCII") from None


def _failure(host: str, error: OSError) -> NetworkError:
    code = 0
    words: str | bytes = in_plain_words(error)
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code, words = next(iter(error.recipients.values()))
    elif isinstance(error, smtplib.SMTPResponseException):
        code, words = error.smtp_code, error.smtp_error
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    reason = scrubbed(f"mail server {host}: {code} {text}" if code else f"mail server {host}: {text}")
    if isinstance(error, smtplib.SMTPNotSupportedError) or code in (530, 534, 535, 538):
        return LoginRefused(reason)
    if code >= 500 and not isinstance(error, smtplib.SMTPConnectError):
        return Rejected(reason)
    return Unavailable(reason)
