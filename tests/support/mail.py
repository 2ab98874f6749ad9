"""Real mail servers on loopback: aiosmtpd takes what the daemon sends, and pymap keeps its mailbox.

Import the fixtures `smtp` and `imap` into a test module or a conftest.
"""

import imaplib
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

ADDRESS = "metaserver@example.org"
USER, PASSWORD, PASSWORD_VARIABLE = "metaserver", "mailbox-pass-4711", "TEST_MAILBOX_PASSWORD"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Smtp:
    port: int = field(default_factory=free_port)
    received: list[EmailMessage] = field(default_factory=list)
    answer: str = "250 OK"  # to each mail; one that is refused isn't kept

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.answer.startswith("250"):
            self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return self.answer

    def section(self):
        return {"host": "127.0.0.1", "port": self.port, "security": "none"}


@dataclass
class Imap:
    port: int
    folder: str

    def deliver(self, mail):
        with signed_in(self.port) as client:
            client.append(self.folder, None, None, bytes(mail))

    def section(self):
        return {
            "host": "127.0.0.1",
            "port": self.port,
            "security": "none",
            "user": USER,
            "password": {"env": PASSWORD_VARIABLE},
            "folder": self.folder,
            "poll_interval": 0.1,
        }


def signed_in(port):
    client = imaplib.IMAP4("127.0.0.1", port)
    client.login(USER, PASSWORD)
    return client


def mail_section(smtp=None, imap=None):
    return {"address": ADDRESS, "smtp": smtp and smtp.section(), "imap": imap and imap.section()}


def new_mail(text, subject="Your models", sender="server@example.net", to=ADDRESS, attachments=()):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = sender, to, subject
    mail.set_content(text)
    for file in attachments:
        mail.add_attachment(file.content, "application", "octet-stream", filename=file.path)
    return mail


@contextmanager
def running_smtp(server, **options):
    controller = Controller(server, hostname="127.0.0.1", port=server.port, **options)
    controller.start()
    try:
        yield server
    finally:
        controller.stop()


@contextmanager
def running_imap():
    """Yields its port."""
    port = free_port()
    command = [
        Path(sys.executable).with_name("pymap"),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--no-tls",
    ]
    command += ["--no-service", "admin", "--no-service", "managesieve"]
    command += ["dict", "--demo-user", USER, "--demo-password", PASSWORD]
    with subprocess.Popen(command) as server:
        try:
            while not _listens(port):
                assert server.poll() is None, "pymap didn't start"
                time.sleep(0.05)
            yield port
        finally:
            server.terminate()


@pytest.fixture
def smtp():
    with running_smtp(Smtp()) as server:
        yield server


@pytest.fixture(scope="session")
def imap_port():
    with running_imap() as port:
        yield port


@pytest.fixture
def imap(imap_port, monkeypatch):
    """An empty folder of its own for each test. It needs the fixture `imap_port` imported too."""
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    folder = f"test{time.monotonic_ns()}"
    with signed_in(imap_port) as client:
        client.create(folder)
    return Imap(imap_port, folder)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
