"""The default ways to the mail servers: SMTP with STARTTLS, and IMAP over TLS."""

import asyncio
import ssl
from contextlib import suppress

import pytest
from aiosmtpd.smtp import AuthResult

from metaserver.config.mail import ImapSection, MailSection
from metaserver.net.errors import LoginRefused, Unavailable
from metaserver.net.imap import Position, fetch_after
from metaserver.net.smtp import Mailer
from tests.support import mail
from tests.support.certificates import certify
from tests.support.mail import imap, imap_port  # noqa: F401


@pytest.fixture
def tls(tmp_path):
    """A server's context, with a certificate that no one trusts until SSL_CERT_FILE names it."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certify(tmp_path))
    return context


async def relay(reader, writer):
    with suppress(OSError):
        while data := await reader.read(4096):
            writer.write(data)
    writer.close()


async def test_the_mailbox_is_read_over_tls_if_its_certificate_holds(tmp_path, tls, imap, monkeypatch):  # noqa: F811
    async def unwrap(reader, writer):
        plain_reader, plain_writer = await asyncio.open_connection("127.0.0.1", imap.port)
        await asyncio.gather(relay(reader, plain_writer), relay(plain_reader, writer))

    imap.deliver(mail.new_mail("sealed"))
    async with await asyncio.start_server(unwrap, "127.0.0.1", ssl=tls) as server:
        settings = imap.section() | {"port": server.sockets[0].getsockname()[1]}
        del settings["security"]
        section = ImapSection.model_validate(settings)
        with pytest.raises(Unavailable, match="certificate"):
            await asyncio.to_thread(fetch_after, section, Position())
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "fullchain.pem"))
        [(_, content, _)] = await asyncio.to_thread(fetch_after, section, Position())
    assert b"sealed" in content


async def test_mail_leaves_after_starttls_and_a_login(tmp_path, tls, monkeypatch):
    def authenticator(*exchange):
        return AuthResult(success=exchange[-1].password.decode() == mail.PASSWORD, handled=False)

    options = {"tls_context": tls, "require_starttls": True, "authenticator": authenticator}
    with mail.running_smtp(mail.Smtp(), **options) as smtp:
        login = {"user": mail.USER, "password": {"env": mail.PASSWORD_VARIABLE}}
        section = {"address": mail.ADDRESS, "smtp": {"host": "127.0.0.1", "port": smtp.port, **login}}
        mailer = Mailer(MailSection.model_validate(section))
        with pytest.raises(Unavailable, match="certificate"):
            await mailer.check()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "fullchain.pem"))
        for wrong in ("mistyped-4711", "pässword-4711"):
            monkeypatch.setenv(mail.PASSWORD_VARIABLE, wrong)
            with pytest.raises(LoginRefused):
                await mailer.check()
        monkeypatch.setenv(mail.PASSWORD_VARIABLE, mail.PASSWORD)
        await mailer.send_text("a@example.net", "T1", "sealed")
    assert [each.get_content().strip() for each in smtp.received] == ["sealed"]
