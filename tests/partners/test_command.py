import sys
from datetime import timedelta

import psutil

from metaserver.store.records import now
from tests.support.collecting import DIMER, POOL, QUICK, collecting, until

WAITS_THEN_WRITES = """
import os, shutil, sys, time
from pathlib import Path
place, fasta, output = map(Path, sys.argv[1:4])
with (place / "runs").open("a") as runs:
    print(os.getpid(), file=runs)
(place / "seen").write_text(repr([fasta.read_text(), sys.argv[4:], os.environ.get("METASERVER_TOKEN")]))
while not (place / "go").exists():
    time.sleep(0.02)
shutil.copytree(place / "models", output, dirs_exist_ok=True)
"""


def python(code, *arguments, **settings):
    return {"kind": "command", "command": [sys.executable, "-c", code, *arguments], **QUICK, **settings}


async def test_a_command_outlives_a_restart_and_runs_once(tmp_path, monkeypatch):
    monkeypatch.setenv("METASERVER_TOKEN", "daemon-token")
    DIMER.write(tmp_path / "models")
    arguments = [str(tmp_path), "{input}", "{output}", "$HOME; {target}"]
    section = python(WAITS_THEN_WRITES, *arguments, input_per_chain=">{chain}|protein\n{sequence}\n")
    try:
        async with collecting(tmp_path / "data", local=section) as run:
            await run.add(pool=DIMER)
            await run.reaches("pending", "local")
    finally:
        (tmp_path / "go").touch()
    async with collecting(tmp_path / "data", local=section) as run:
        await run.reaches("done", "local")
        assert await run.names() == [("local", "alpha_TS1"), ("local", "alpha_TS2")]
    fasta = f">A|protein\n{DIMER.sequence}\n>B|protein\n{DIMER.sequence}\n"
    assert (tmp_path / "seen").read_text() == repr([fasta, ["$HOME; T1"], None])
    assert len((tmp_path / "runs").read_text().split()) == 1


async def test_a_failure_quotes_its_last_words_without_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "licence-key-42")
    code = "import os, sys; sys.exit('no GPU for ' + os.environ['KEY'])"
    async with collecting(tmp_path, local=python(code, environment={"KEY": {"env": "LICENCE"}})) as run:
        await run.add()
        assert (await run.reaches("failed", "local")).detail.endswith("status 1: no GPU for [secret]")


async def test_a_command_does_not_inherit_the_secrets_of_others(tmp_path, monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", "never-used-yet")
    monkeypatch.setenv("GPU", "1")
    smtp = {"host": "127.0.0.1", "user": "me", "password": {"env": "SMTP_PASSWORD"}}
    code = "import os, sys; sys.exit(str([name in os.environ for name in ('SMTP_PASSWORD', 'GPU')]))"
    async with collecting(tmp_path, {"address": "me@example.org", "smtp": smtp}, local=python(code)) as run:
        await run.add()
        assert (await run.reaches("failed", "local")).detail.endswith("[False, True]")


async def test_queued_work_is_collected_when_its_done_file_appears(tmp_path):
    async with collecting(tmp_path, queue=python("pass", done_file="{target}*.done")) as run:
        await run.add()
        folder = (await until(lambda: list(tmp_path.glob("partners/queue/*/exit-status"))))[0].parent
        POOL.write(folder / "output")
        due = run.job("queue").due
        await until(lambda: run.job("queue").due > due + 0.2)
        assert await run.names() == []
        (folder / "output/T1_run.done").touch()
        assert (await run.reaches("done", "queue")).models == 6


async def test_a_command_is_ended_at_the_deadline(tmp_path):
    section = python(WAITS_THEN_WRITES, str(tmp_path), "{input}", "{output}")
    try:
        async with collecting(tmp_path / "data", local=section) as run:
            await run.add()
            await until((tmp_path / "seen").exists)
            process = psutil.Process(int((tmp_path / "runs").read_text()))
            await run.season.update_target("T1", deadline=now() - timedelta(seconds=1))
            await run.reaches("expired", "local")
            await until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    finally:
        (tmp_path / "go").touch()
