"""Each part reports what holds it up, and withdraws the report."""

from metaserver.errors import PluginFailed, StoreError
from tests.support.collecting import POOL, collecting, until
from tests.support.mail import PASSWORD, PASSWORD_VARIABLE, imap, imap_port, mail_section  # noqa: F401


async def test_a_mailbox_that_refuses_the_login(tmp_path, clock, imap, monkeypatch):  # noqa: F811
    monkeypatch.setenv(PASSWORD_VARIABLE, "mistyped-4711")
    async with collecting(tmp_path, mail_section(imap=imap)) as run:
        assert "refused the user or password" in (await run.held_up(clock, "Reading the mailbox")).why
        monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
        await clock.advance(900)
        await until(lambda: not run.season.holdups.overdue())


async def test_scores_that_cannot_be_saved(tmp_path, clock, monkeypatch):
    def full(*_):
        raise StoreError("the disk is full")

    async with collecting(tmp_path) as run:
        await run.add()
        with monkeypatch.context() as patch:
            patch.setattr(run.season.catalogue, "save_summary", full)
            await run.season.receive("T1", POOL.files[:1])
            holdup = await run.held_up(clock, "Scoring T1")
        assert (holdup.why, holdup.target) == ("the disk is full", "T1")
        await until(lambda: not run.season.holdups.overdue())


async def test_a_scoring_plugin_that_fails(tmp_path, clock):
    async with collecting(tmp_path) as run:
        await run.add()
        live = await run.season.open("T1")
        live.plugin_failures.note("pairs", PluginFailed("radius", "it raised"))
        assert (await run.held_up(clock, "Scoring by the plugin radius")).why == "on T1, it raised"
        live.plugin_failures.clear("pairs")
        await until(lambda: not run.season.holdups.overdue())


async def test_a_target_whose_file_is_missing(tmp_path, clock):
    async with collecting(tmp_path) as run:
        await run.add()
    (tmp_path / "targets/T1.db").unlink()
    async with collecting(tmp_path) as run:
        assert "T1.db is missing" in (await run.held_up(clock, "All work on T1")).why
        await run.add()
        assert run.season.holdups.overdue() == []
