import asyncio
import logging
from dataclasses import replace
from datetime import timedelta

import pytest

from metaserver.contract.secrets import scrubbed
from metaserver.errors import Conflict, InputError, NotFound, StoreError
from metaserver.store.records import TargetRecord, now
from metaserver.structures.files import RawFile
from metaserver.structures.target import Subunit
from metaserver.testing.partners import LoopbackPartner
from tests.support.archives import tar
from tests.support.collecting import DIMER, POOL, collecting, until

MODELS = {"T1": POOL.files[:2], "T2": POOL.files[:2], "T3": POOL.files[:2], "T4": POOL.files[:2]}


@pytest.fixture
async def server():
    async with LoopbackPartner(dict(MODELS)) as server:
        yield server


def logged(caplog, words):
    return sum(words in record.getMessage() for record in caplog.records)


async def test_models_that_trickle_in_are_each_downloaded_once(tmp_path, server):
    server.then_every = 0.6
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.add()
        job = await run.reaches("done", "lab")
        assert await run.names() == [("lab", "alpha_TS1"), ("lab", "beta_TS1")]
        assert run.health("lab").status == "up"
    assert job.models == 2
    assert [each.sequence for each in server.submissions] == [POOL.sequence]
    assert list(server.downloads.values()) == [1, 1]


async def test_a_restart_polls_on_without_submitting_again(tmp_path, server):
    server.pending_for_ever = True
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.add()
        await run.reaches("pending", "lab")
    server.pending_for_ever = False
    for _ in range(2):
        async with collecting(tmp_path, lab=server.section()) as run:
            await run.reaches("done", "lab")
    assert len(server.submissions) == 1
    assert server.downloads.total() == 2


async def test_an_outage_and_its_end_are_logged_once_each(tmp_path, server, caplog):
    caplog.set_level(logging.INFO, "metaserver")
    server.down = True
    async with collecting(tmp_path, lab=server.section(backoff=0.05, max_backoff=0.1)) as run:
        await run.add()
        await until(lambda: server.statuses[503] >= 3)
        assert run.health("lab").status == "down"
        assert "503" in run.health("lab").last_error
        server.down = False
        await run.reaches("done", "lab")
    assert (logged(caplog, "lab is unavailable"), logged(caplog, "lab answers again")) == (1, 1)


async def test_retry_after_holds_all_jobs_even_over_a_restart(tmp_path, server):
    server.min_gap = 600
    for _ in range(2):
        async with collecting(tmp_path, lab=server.section(concurrency=1)) as run:
            for target in MODELS:
                await run.add(target)
            await until(lambda: run.health("lab").next_try)
            await asyncio.sleep(0.5)
            assert run.health("lab").status == "up"
            assert run.health("lab").next_try > now() + timedelta(seconds=500)
    assert server.statuses == {201: 1, 429: 1}


async def test_a_stuck_partner_delays_no_other_and_keeps_to_its_concurrency(tmp_path, server):
    async with (
        LoopbackPartner(MODELS, slow=600) as stuck,
        collecting(tmp_path, stuck=stuck.section(concurrency=3), lab=server.section()) as run,
    ):
        for target in MODELS:
            await run.add(target)
        for target in MODELS:
            await run.reaches("done", "lab", target)
        assert stuck.most_at_once == 3


@pytest.mark.parametrize("key", ["timeout", "call_timeout"])
async def test_silence_times_out(tmp_path, server, key):
    server.slow = 600
    async with collecting(tmp_path, lab=server.section(**{key: 0.1})) as run:
        await run.add()
        assert "0.1 s" in await until(lambda: run.health("lab").last_error)
        assert run.job("lab").state == "queued"


async def test_max_pending_keeps_further_targets_queued(tmp_path, server):
    server.pending_for_ever = True
    async with collecting(tmp_path, lab=server.section(max_pending=1)) as run:
        await run.add("T1")
        await run.add("T2")
        await until(lambda: server.statuses[200] >= 2)
        assert len(server.submissions) == 1
        server.pending_for_ever = False
        await run.reaches("done", "lab", "T2")


async def test_a_pending_job_ends_at_its_deadline_and_resumes_if_that_moves(tmp_path, server):
    server.pending_for_ever = True
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.add()
        await run.reaches("pending", "lab")
        await run.season.update_target("T1", deadline=now() + timedelta(seconds=0.3))
        assert (await run.reaches("expired", "lab")).detail == "the deadline passed"
        server.pending_for_ever = False
        await run.season.update_target("T1", deadline=now() + timedelta(hours=1))
        await run.reaches("done", "lab")
    assert len(server.submissions) == 1


async def test_late_closed_and_unsuitable_targets_are_never_sent(tmp_path, server):
    async with collecting(
        tmp_path, lab=server.section(max_chains=1), short=server.section(max_residues=39)
    ) as run:
        await run.add("T1", deadline=now() - timedelta(hours=1))
        await run.add("T2", state="closed")
        await run.add("T3", DIMER)
        assert "deadline had passed" in (await run.reaches("skipped", "lab", "T1")).detail
        assert "max_chains (1)" in (await run.reaches("skipped", "lab", "T3")).detail
        assert "max_residues (39)" in run.job("short", "T1").detail
        assert run.collector.jobs_of("T2") == []
        await run.season.update_target("T2", cancelled=True)
        with pytest.raises(Conflict):
            await run.collector.retry("T2", "lab")
    assert not server.statuses


async def test_a_closed_target_can_be_asked_for_again(tmp_path, server):
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.add(state="evaluated", deadline=now() - timedelta(days=9))
        await run.collector.retry("T1", "lab")
        assert (await run.reaches("done", "lab")).models == 2


@pytest.mark.parametrize("action", ["try now", "pause and resume", "ask again"])
async def test_the_operator_ends_a_back_off(tmp_path, server, action):
    server.down = True
    async with collecting(tmp_path, lab=server.section(backoff=5000, max_backoff=5000)) as run:
        await run.add()
        await until(lambda: run.health("lab").status == "down")
        server.down = False
        if action == "pause and resume":
            await run.collector.pause("lab")
        await (run.collector.retry("T1", "lab") if action == "ask again" else run.collector.resume("lab"))
        await run.reaches("done", "lab")


async def test_an_outage_is_a_holdup_and_its_back_off_ignores_the_wall_clock(tmp_path, clock, server):
    server.down = True
    async with collecting(tmp_path, lab=server.section(backoff=2000, max_backoff=2000)) as run:
        await run.add()
        await until(lambda: run.health("lab").status == "down")
        assert "503" in (await run.held_up(clock, "Collecting from lab")).why
        assert server.statuses == {503: 1}
        server.down = False
        clock.set_back(3600)
        await clock.advance(2000)
        await run.reaches("done", "lab")
        await until(lambda: not run.season.holdups.overdue())


async def test_a_large_download_passes_through_the_disk(tmp_path, server, monkeypatch):
    archive = tar({"padding.pkl": bytes(3_000_000), "model.pdb": POOL.files[0].content}, compresslevel=0)
    server.models["T1"] = [RawFile("models.tar.gz", archive)]
    async with collecting(tmp_path, lab=server.section()) as run:
        receive, received = run.season.receive, []
        monkeypatch.setattr(run.season, "receive", lambda *args: received.extend(args[1]) or receive(*args))
        await run.add()
        assert (await run.reaches("done", "lab")).models == 1
        [file] = received
        assert file.source.is_relative_to(tmp_path / "partners/lab")
        await until(lambda: not file.source.exists())


async def test_a_partner_is_sent_all_chains_or_none_and_ligands_only_if_it_takes_them(tmp_path, server):
    protein, rna, ligand = *POOL.target.subunits, Subunit("GGCAUU", 1, "rna"), Subunit("ATP", 1, "ligand")
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.season.add_target(TargetRecord(id="M1", subunits=(protein, rna)))
        await run.season.add_target(TargetRecord(id="T1", subunits=(protein, ligand)))
        skipped = await run.reaches("skipped", "lab", "M1")
        assert skipped.detail == "the target holds RNA, and this partner takes only protein"
        await run.reaches("done", "lab")
    assert [submission.sequence for submission in server.submissions] == [POOL.sequence]


async def test_rubbish_is_fetched_again_and_a_retry_starts_afresh(tmp_path, server):
    server.rubbish = True
    async with collecting(tmp_path, lab=server.section(attempts=2)) as run:
        await run.add()
        assert "alpha_TS1" in (await run.reaches("failed", "lab")).detail
        assert (server.downloads["T1", "alpha_TS1"], await run.names()) == (2, [])
        server.rubbish = False
        await run.collector.retry("T1", "lab")
        assert (await run.reaches("done", "lab")).models == 2


async def test_a_job_that_the_partner_fails_says_why(tmp_path, server):
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.add("T9")
        assert "no models are prepared for T9" in (await run.reaches("failed", "lab", "T9")).detail


async def test_refused_credentials_pause_the_partner_and_leak_nowhere(tmp_path, server, caplog):
    server.token, secret, data = "right-key-123", tmp_path / "key", tmp_path / "data"
    secret.write_text("wrong-key-456\n")
    async with collecting(data, lab=server.section(token={"file": secret})) as run:
        await run.add()
        assert "Bearer [secret] is not a valid token" in await until(lambda: run.health("lab").refused)
        await asyncio.sleep(0.5)
        assert server.statuses == {401: 1}
        secret.write_text("right-key-123\n")
        server.models["T1"] = [
            replace(POOL.files[0], content=b"REMARK right-key-123\n" + POOL.files[0].content)
        ]
        await run.collector.resume("lab")
        await run.reaches("done", "lab")
        written = [(await run.stored())[0].read(), caplog.text.encode()]
    written += [file.read_bytes() for file in data.rglob("*") if file.is_file()]
    assert not any(b"-key-" in text for text in written)


async def test_a_short_secret_does_not_damage_models(tmp_path, server, monkeypatch):
    monkeypatch.setattr("metaserver.contract.secrets._revealed", set())
    monkeypatch.setenv("PIN", "12")
    async with collecting(tmp_path, lab=server.section(token={"env": "PIN"})) as run:
        await run.add()
        assert [each.read() for each in await run.holds(2)] == [file.content for file in MODELS["T1"]]
    assert scrubbed("key=12 at 5.123") == "key=[secret] at 5.123"


async def test_a_pause_outlasts_a_restart(tmp_path, server):
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.collector.pause("lab")
        await run.add()
        with pytest.raises(NotFound):
            await run.collector.pause("other")
    async with collecting(tmp_path, lab=server.section()) as run:
        await asyncio.sleep(0.3)
        assert (run.health("lab").status, server.submissions) == ("paused", [])
        await run.collector.resume("lab")
        await run.reaches("done", "lab")


async def test_a_reload_follows_the_config_and_survives_a_mistake(tmp_path, server):
    async with collecting(tmp_path, lab=server.section(enabled=False)) as run:
        await run.add()
        await run.reconfigure(lab=server.section(max_residues=10))
        await run.reaches("skipped", "lab")
        with pytest.raises(InputError, match=r"partners\.lab\.pol_interval: unknown key"):
            await run.reconfigure(lab=server.section(pol_interval=1))
        await run.reconfigure(lab=server.section())
        await run.reaches("done", "lab")
        await run.reconfigure()
        assert [report.name for report in run.collector.partners()] == ["inbox"]


async def test_a_corrected_sequence_is_submitted_anew(tmp_path, server):
    server.pending_for_ever = True
    async with collecting(tmp_path, lab=server.section()) as run:
        await run.add()
        await run.reaches("pending", "lab")
        await run.season.update_target("T1", subunits=(Subunit(f"M{POOL.sequence}"),))
        await until(lambda: len(server.submissions) == 2)
    assert server.submissions[1].sequence == f"M{POOL.sequence}"


async def test_a_reply_waits_for_room_on_the_disk(tmp_path, server, monkeypatch):
    async def full(*_):
        raise StoreError("database or disk is full")

    async with collecting(tmp_path, lab=server.section(attempts=1)) as run:
        monkeypatch.setattr(run.season, "receive", full)
        await run.add()
        await until(lambda: (job := run.job("lab")) and job.backoff.failures >= 2)
        monkeypatch.undo()
        await run.reaches("done", "lab")
    assert server.downloads.total() == 2


async def test_a_strangers_plugin_that_raises_costs_only_its_own_jobs(tmp_path, server, caplog):
    (tmp_path / "broken.py").write_text(
        "from metaserver.hookspecs import Partner, hookimpl\n"
        "class Broken(Partner):\n"
        "    name, description = 'broken', ''\n"
        "    async def submit(self, job):\n"
        "        return 1 / 0\n"
        "@hookimpl\n"
        "def register_partners(register):\n"
        "    register(Broken)\n"
    )
    partners = {"broken": {"attempts": 2, "backoff": 0.1}, "lab": server.section()}
    async with collecting(tmp_path / "data", plugins=tmp_path, **partners) as run:
        await run.add()
        assert (await run.reaches("failed", "broken")).detail == "ZeroDivisionError: division by zero"
        await run.reaches("done", "lab")
    assert logged(caplog, "return 1 / 0") == 1
