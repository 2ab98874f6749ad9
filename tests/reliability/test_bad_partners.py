"""An added partner has a process of its own: the contract holds there, and its faults stay there."""

import os
import signal

import psutil
import pytest
from aiohttp import web

from metaserver.errors import InputError
from tests.support.clock import clock  # noqa: F401
from tests.support.collecting import POOL, collecting, until, website
from tests.support.daemon import Daemon, eventually
from tests.support.kills import have_ended
from tests.support.mail import imap, imap_port, mail_section, new_mail, smtp  # noqa: F401

PLUGIN = """
import os, re, time
from pydantic import field_validator
from metaserver.hookspecs import *

def misbehave(how, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "began").write_text(str(os.getpid()))
    if how == "sleep":
        time.sleep(600)
    elif how == "hold the interpreter":
        re.match("(a+)+$", "a" * 99 + "b")
    elif how == "exit":
        os._exit(3)

class Settings(PartnerSettings):
    how: str = ""
    url: WebAddress | None = None
    token: Secret | None = None

    @field_validator("how")
    @classmethod
    def _check(cls, how):
        if how == "exit at once":
            os._exit(3)
        return how

class FirstTime(Partner):
    name, description, Settings = "first-time", "Misbehaves the first time", Settings

    async def submit(self, job):
        if not (self.tools.folder / "began").exists():
            misbehave(self.settings.how, self.tools.folder)
        return Reply(files=[RawFile("model.pdb", (self.tools.data_folder / "model").read_bytes())], done=True)

class StuckFeed(Feed):
    name, description, Settings = "stuck-feed", "Misbehaves", Settings

    async def sweep(self, deliver):
        misbehave(self.settings.how, self.tools.folder)

class Busy(TryLater):
    pass

class ByMail(Partner):
    name, description, Settings, needs_mailbox = "by-mail", "Uses every tool", Settings, True
    was_busy = False

    async def submit(self, job):
        if not self.was_busy:
            self.was_busy = True
            raise Busy(f"busy for {self.settings.token.reveal()}", 0.1)
        page = await self.tools.http.request("GET", self.settings.url)
        await self.tools.mail.send_text("server@example.net", job.token, page.text)
        return Reply(ticket={"name": job.target.id})

    async def poll(self, job):
        parts = [part for mail in job.mails for part in mail.iter_attachments()]
        files = [RawFile(job.ticket["name"], part.get_payload(decode=True), 0.5) for part in parts]
        return Reply(files=files, done=bool(files))

@hookimpl
def register_partners(register):
    for kind in (FirstTime, StuckFeed, ByMail):
        register(kind)
"""


@pytest.fixture
def plugins(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/odd.py").write_text(PLUGIN)
    (tmp_path / "model").write_bytes(POOL.files[0].content)
    return tmp_path / "plugins"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_partners_that_block_stall_neither_the_daemon_nor_its_end(tmp_path, plugins, ending):
    config = '[partners.first-time]\nhow = "hold the interpreter"\n[partners.stuck-feed]\nhow = "sleep"\n'
    with Daemon(tmp_path, config, ["--plugins", str(plugins)]) as daemon:
        daemon.add_target("T1", POOL.sequence)
        marks = [daemon.data / "partners" / name / "began" for name in ("first-time", "stuck-feed")]
        eventually(lambda: all(mark.exists() and mark.read_text() for mark in marks))
        blocked = [psutil.Process(int(mark.read_text())) for mark in marks]
        assert daemon.request("/healthz", token=None)[0] == 200
        assert daemon.upload("T1", POOL.files[:1])[0]["status"] == "accepted"
        assert daemon.stop(ending) == (0 if ending == signal.SIGTERM else -ending)
        assert "Traceback" not in daemon.log and "unfinished" not in daemon.log
        eventually(lambda: have_ended(blocked), timeout=30)


@pytest.mark.parametrize("how", ["sleep", "exit"])
async def test_a_process_that_sticks_or_dies_is_replaced(tmp_path, plugins, how, monkeypatch):
    monkeypatch.setattr("metaserver.collection.partner_process.parent.LONGEST_CANCEL", 0.2)
    section = {"kind": "first-time", "how": how, "call_timeout": 1, "backoff": 0.1}
    async with collecting(tmp_path, plugins=plugins, odd=section) as run:
        await run.add()
        assert (await run.reaches("done", "odd")).models == 1
        assert run.health("odd").last_error
    first = int((tmp_path / "partners/odd/began").read_text())
    assert first != os.getpid() and not psutil.pid_exists(first)


async def test_a_plugin_that_blocks_is_a_holdup(tmp_path, clock, plugins):  # noqa: F811
    async with collecting(tmp_path, plugins=plugins, odd={"kind": "stuck-feed", "how": "sleep"}) as run:
        await until((tmp_path / "partners/odd/began").exists)
        assert "blocks" in (await run.held_up(clock, "The plugin of odd")).why


async def test_its_settings_are_checked_in_its_own_process(tmp_path, plugins):
    async with collecting(tmp_path, plugins=plugins) as run:
        with pytest.raises(InputError, match=r"partners\.odd: its plugin's process died"):
            await run.reconfigure(odd={"kind": "first-time", "how": "exit at once"})
        with pytest.raises(InputError, match=r"partners\.odd\.who: unknown key"):
            await run.reconfigure(odd={"kind": "first-time", "who": ""})


async def test_http_mail_tickets_secrets_and_errors_work_there(tmp_path, plugins, smtp, imap, monkeypatch):  # noqa: F811
    async def page(request):
        return web.Response(text="from the site")

    monkeypatch.setenv("ODD_KEY", "odd-key-2468")
    async with website(page) as url:
        section = {"kind": "by-mail", "url": url, "token": {"env": "ODD_KEY"}}
        async with collecting(tmp_path, mail_section(smtp, imap), plugins, odd=section) as run:
            await run.add()
            token = (await run.reaches("pending", "odd")).token
            assert run.health("odd").last_error == "busy for [secret]"
            imap.deliver(new_mail("", token, attachments=POOL.files[:1]))
            assert [(each.path, each.self_score) for each in await run.holds(1)] == [("T1", 0.5)]
    assert [mail.get_content().strip() for mail in smtp.received] == ["from the site"]
