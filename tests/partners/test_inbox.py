import asyncio
import json

import pytest

from tests.structures.files import SEQUENCE, write
from tests.support.collecting import POOL, collecting, until
from tests.support.screens import PREYS, job, jobs

INBOX = {"poll_interval": 0.05, "settle": 0.1}
MODEL = POOL.files[0].content


def put(folder, path, content):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_bytes(content)


async def test_it_is_on_by_default_and_creates_targets(tmp_path):
    async with collecting(tmp_path) as run:
        POOL.write(tmp_path / "inbox/open")
        put(tmp_path, "inbox/given/sequence.fasta", f">given\nMM{POOL.sequence}\n".encode())
        put(tmp_path, "inbox/given/my-lab/best.pdb", MODEL)
        assert {each.server for each in await run.holds(6, "open")} == {"alpha", "beta"}
        await run.holds(1, "given")
        assert await run.names("given") == [("my-lab", "best")]
        assert run.season.record("given").declared.sequence == f"MM{POOL.sequence}"
        assert run.season.record("open").subunits == ()
    assert len(list((tmp_path / "inbox/open").iterdir())) == 6


async def test_half_written_files_wait(tmp_path):
    folder = tmp_path / "inbox/T1"
    half = MODEL.index(b"\n", len(MODEL) // 2) + 1
    put(folder, "appended.pdb", MODEL[:half])
    put(folder, "moved.pdb.part", MODEL)
    async with collecting(tmp_path, inbox=INBOX) as run:
        with (folder / "open.pdb").open("wb", buffering=0) as still_open:
            still_open.write(MODEL[:half] + b"TER\n")
            put(folder, "whole.pdb", MODEL)
            await run.holds(1)
            await asyncio.sleep(0.3)
            assert await run.names() == [("whole", "whole")]
            still_open.seek(0)
            still_open.write(MODEL)
        with (folder / "appended.pdb").open("ab") as appended:
            appended.write(MODEL[half:])
        (folder / "moved.pdb.part").rename(folder / "moved.pdb")
        assert [each.read() for each in await run.holds(4)] == [MODEL] * 4


async def test_a_file_without_a_closing_line_is_taken_in_the_end(tmp_path):
    put(tmp_path, "inbox/T1/esmfold.pdb", MODEL[: MODEL.index(b"TER")])
    async with collecting(tmp_path, inbox={**INBOX, "settle_cut_off": 0.3}) as run:
        assert len(await run.holds(1)) == 1


async def test_a_restart_reads_only_what_has_changed(tmp_path, monkeypatch):
    POOL.write(tmp_path / "inbox/T1")
    async with collecting(tmp_path, inbox=INBOX) as run:
        await run.holds(6)
    put(tmp_path, "inbox/T1/alpha_TS1", POOL.native.content)
    async with collecting(tmp_path, inbox=INBOX) as run:
        parse, received = run.season.parse, []
        monkeypatch.setattr(run.season, "parse", lambda *args: received.extend(args[0]) or parse(*args))
        assert (await run.holds(7))[-1].read() == POOL.native.content
    assert [file.path for file in received] == ["alpha_TS1"]


async def test_a_score_file_that_comes_late_still_meets_its_model(tmp_path):
    folder = tmp_path / "inbox/T1/boltz_results_x/predictions/x"
    put(folder, "x_model_0.pdb", MODEL)
    async with collecting(tmp_path, inbox=INBOX) as run:
        await run.holds(1)
        put(folder, "confidence_x_model_0.json", json.dumps({"confidence_score": 0.75}).encode())
        live = await run.season.open("T1")
        await until(lambda: [model.prediction.self_score for model in live.pool.models] == [0.75])


async def test_each_file_of_a_run_is_delivered_once_and_from_the_disk(tmp_path, monkeypatch):
    async with collecting(tmp_path, inbox=INBOX) as run:
        parse, received = run.season.parse, []
        monkeypatch.setattr(run.season, "parse", lambda *args: received.extend(args[0]) or parse(*args))
        for seed in range(3):
            folder = tmp_path / "inbox/T1/boltz_results_x/predictions/x"
            put(folder, f"x_model_{seed}.pdb", POOL.files[seed].content)
            put(folder, f"confidence_x_model_{seed}.json", b'{"confidence_score": 0.5}')
            await run.holds(seed + 1)
        await until(lambda: len(received) >= 6)
    assert sorted(file.source for file in received) == sorted(folder.iterdir())


async def test_a_file_overwritten_while_it_is_stored_keeps_text_and_coordinates_together(
    tmp_path, monkeypatch
):
    other = POOL.files[1].content
    monkeypatch.setattr("metaserver_plugins.partners.inbox.RETRY", 0.1)
    async with collecting(tmp_path, inbox=INBOX) as run:
        await run.add()
        live = await run.season.open("T1")
        receive = live.stored.receive

        def overwrite_first(*arguments, **options):
            del live.stored.receive
            put(tmp_path, "inbox/T1/model.pdb", other)
            return receive(*arguments, **options)

        live.stored.receive = overwrite_first
        put(tmp_path, "inbox/T1/model.pdb", MODEL)
        assert [each.read() for each in await run.holds(1)] == [other]
        first_ca = next(line for line in other.splitlines() if line[12:16] == b" CA ")
        assert live.pool.models[0].ca[0, 0] == pytest.approx(float(first_ca[30:38]), abs=1e-3)


async def test_a_running_jobs_open_log_blocks_nothing(tmp_path, clock):
    folder, name = tmp_path / "inbox/T1", "job_{}_rank_001_alphafold2_ptm_model_1_seed_000.{}"
    put(folder, name.format("unrelaxed", "pdb"), MODEL)
    put(folder, name.format("scores", "json"), b'{"ptm": 0.5}')
    put(folder, "other-lab/best.pdb", POOL.files[1].content)
    with (folder / "log.txt").open("wb", buffering=0) as log:
        log.write(b"Running\n")
        async with collecting(tmp_path, inbox={**INBOX, "settle_cut_off": 600}) as run:
            await run.holds(2)
            await asyncio.sleep(0.2)
            await clock.advance(61)
            assert run.season.holdups.overdue() == []


async def test_a_model_that_stays_open_is_a_holdup(tmp_path, clock):
    (tmp_path / "inbox/T1").mkdir(parents=True)
    async with collecting(tmp_path, inbox={**INBOX, "settle": 0}) as run:
        with (tmp_path / "inbox/T1/model.pdb").open("wb", buffering=0) as still_open:
            still_open.write(MODEL)
            holdup = await run.held_up(clock, "Collecting T1 from inbox")
            assert holdup.why == "model.pdb is still open for writing"
        await run.holds(1)
        await until(lambda: not run.season.holdups.overdue())


async def test_a_long_delivery_holds_up_no_other_target(tmp_path, monkeypatch):
    async with collecting(tmp_path, inbox=INBOX) as run:
        store, began, may_end = run.season.store, asyncio.Event(), asyncio.Event()

        async def slow_for_one(target_id, *rest):
            if target_id == "large":
                began.set()
                await may_end.wait()
            return await store(target_id, *rest)

        monkeypatch.setattr(run.season, "store", slow_for_one)
        put(tmp_path, "inbox/large/model.pdb", MODEL)
        await began.wait()
        put(tmp_path, "inbox/small/model.pdb", MODEL)
        await run.holds(1, "small")
        may_end.set()
        assert len(await run.holds(1, "large")) == 1


async def test_setting_the_clock_back_does_not_stop_it(tmp_path, clock):
    async with collecting(tmp_path, inbox=INBOX) as run:
        put(tmp_path, "inbox/T1/first.pdb", MODEL)
        await run.holds(1)
        clock.set_back(3600)
        put(tmp_path, "inbox/T1/second.pdb", POOL.files[1].content)
        assert len(await run.holds(2)) == 2


async def test_what_cannot_be_collected_is_named_and_left(tmp_path, caplog):
    put(tmp_path, "inbox/bad name/model.pdb", MODEL)
    put(tmp_path, "inbox/stray.pdb", MODEL)
    put(tmp_path, "inbox/T1/model.pdb", MODEL)
    (tmp_path / "inbox/T1/link.pdb").symlink_to(tmp_path / "inbox/stray.pdb")
    async with collecting(tmp_path, inbox=INBOX) as run:
        await run.holds(1)
        assert "bad name" in await until(lambda: run.health("inbox").last_error)
        assert await run.names() == [("model", "model")]
    assert all(name in caplog.text for name in ("bad name", "stray.pdb", "link.pdb"))
    assert (tmp_path / "inbox/bad name/model.pdb").exists()


async def test_a_link_to_a_run_and_a_file_beside_the_folders_are_holdups(tmp_path, clock):
    put(tmp_path, "run/model.pdb", MODEL)
    put(tmp_path, "inbox/loose.pdb", MODEL)
    put(tmp_path, "inbox/T2/model.pdb", MODEL)
    (tmp_path / "inbox/T2/best.pdb").symlink_to("model.pdb")  # that one is collected anyway
    (tmp_path / "inbox/T1").mkdir()
    (tmp_path / "inbox/T1/run").symlink_to(tmp_path / "run")
    async with collecting(tmp_path, inbox=INBOX) as run:
        assert (await run.held_up(clock, "Collecting T1 from inbox")).why.startswith("run is a link")
        assert "into a folder" in (await run.held_up(clock, "Collecting loose.pdb from inbox")).why
        (tmp_path / "inbox/T1/run").unlink()
        (tmp_path / "inbox/loose.pdb").rename(tmp_path / "inbox/T1/loose.pdb")
        await run.holds(1)
        await until(lambda: not run.season.holdups.overdue())


@pytest.mark.parametrize("sequences", [[SEQUENCE], [SEQUENCE, *PREYS.values()]], ids=["bait", "library"])
@pytest.mark.parametrize("one_job_first", [False, True])
async def test_a_fasta_file_that_comes_first_does_not_merge_a_screen(tmp_path, sequences, one_job_first):
    folder = tmp_path / "inbox/pulldown"
    write(folder, {"input.fasta": "".join(f">{row}\n{each}\n" for row, each in enumerate(sequences))})
    async with collecting(tmp_path, inbox=INBOX) as run:
        records = run.season.records
        await until(lambda: "pulldown" in records and records["pulldown"].subunits)
        if one_job_first:
            write(folder, job("bait_weak", PREYS["weak"], 0.3))
            await run.holds(2, "pulldown")
        write(tmp_path / "rest", jobs())
        for job_folder in (tmp_path / "rest").iterdir():
            if not (folder / job_folder.name).exists():
                job_folder.rename(folder / job_folder.name)
        await until(lambda: len(run.season.screens.targets("pulldown")) == len(records) == 3)
        found = []
        for target_id in list(records):
            await run.holds(2, target_id)
            pool = (await run.season.open(target_id)).pool
            found.append((pool.target.sequence, len(pool.names)))
        assert sorted(found) == sorted((SEQUENCE + prey, 2) for prey in PREYS.values())
        assert not any(record.asks_partners for record in records.values())


async def test_a_target_with_a_deadline_never_becomes_a_screen(tmp_path):
    write(tmp_path / "inbox/T1", {"input.fasta": f">bait\n{SEQUENCE}\n"})
    async with collecting(tmp_path, inbox=INBOX) as run:
        await until(lambda: (record := run.season.records.get("T1")) and record.subunits)
        await run.season.update_target("T1", deadline="2099-01-01T00:00Z")
        write(tmp_path / "inbox/T1", jobs())
        await run.holds(6)
        assert list(run.season.records) == ["T1"] and run.season.record("T1").asks_partners


async def test_a_jobs_own_input_is_not_declared_even_if_it_is_longer_than_its_models(tmp_path):
    put(tmp_path, "inbox/T1/job/input.fasta", f">tagged\nMHHHHHH{POOL.sequence}\n".encode())
    put(tmp_path, "inbox/T1/job/model.pdb", MODEL)
    async with collecting(tmp_path, inbox=INBOX) as run:
        await run.holds(1)
        assert run.season.record("T1").subunits == ()
