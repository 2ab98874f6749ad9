"""Answers when models are excluded, revised or damaged, and when an archive is corrected."""

import re
import sqlite3
from contextlib import closing

import pytest

from metaserver.errors import StoreError
from metaserver.store.records import TargetRecord
from metaserver.structures.files import RawFile
from tests.support.answering import POOL, SIGNED, merged, serving
from tests.support.collecting import host_of, until
from tests.support.organisers import MODELS, read_qa, read_ts

SELDOM = {"answers": {"resend_minutes": 360}}


def answers_in(smtp):
    return [mail.get_content() for mail in smtp.received if mail["To"] == MODELS]


def sources_in(smtp):
    return [re.search(r"REMARK Model (\S+)", text)[1] for text in answers_in(smtp)]


def execute(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        database.execute(statement)


async def leader_of(running, files):
    await running.season.add_target(TargetRecord(id="T1", subunits=POOL.target.subunits))
    await running.season.receive("T1", files)
    await until(lambda: running.season.summaries["T1"].leader and not running.season.loaded()[0].tasks.busy)
    return (await (await running.season.open("T1")).ranking()).scored[0]


@pytest.mark.parametrize("provisional", [True, False])
async def test_retry_never_mails_a_model_that_has_since_been_excluded(tmp_path, smtp, sending, provisional):
    settings = merged(merged(sending, SELDOM), {"answers": {"casp": {"provisional": provisional}}})
    smtp.answer = "554 looks like spam"
    async with serving(tmp_path, **settings) as running:
        leader = await leader_of(running, POOL.files[:3])
        await running.ask()
        first, *_ = await until(lambda: len(failed := running.messages(state="failed")) == 3 and failed)
        await running.season.exclude("T1", leader.model.prediction.number)
        smtp.answer = "250 OK"
        reply = await running.client.post(f"/api/outbox/{first.id}/retry", headers=SIGNED)
        assert reply.status == 409 and "excluded" in await reply.text()
        await running.reaches("provisional" if provisional else "answered")
    assert len(sources_in(smtp)) == 2 and leader.name not in sources_in(smtp)


async def test_nor_does_a_mail_that_has_waited_out_an_outage(tmp_path, smtp, sending):
    smtp.answer = "451 try later"
    async with serving(tmp_path, **merged(sending, SELDOM)) as running:
        leader = await leader_of(running, POOL.files[:3])
        await running.ask()
        await running.reaches("queued")
        await running.season.exclude("T1", leader.model.prediction.number)
        await until(lambda: len(running.messages()) > 3, timeout=120)
        smtp.answer = "250 OK"
        await running.reaches("provisional")
    assert len(set(sources_in(smtp))) == 2 and leader.name not in sources_in(smtp)


async def test_a_revised_text_on_the_same_trace_is_sent_again(tmp_path, smtp, sending):
    (file,) = POOL.files[:1]
    oxygen = next(line for line in file.content.splitlines() if line[12:16] == b" O  ")
    moved = oxygen[:30] + f"{float(oxygen[30:38]) + 0.5:8.3f}".encode() + oxygen[38:]
    async with serving(tmp_path, **sending) as running:
        await running.ask()
        await running.season.receive("T1", [file], "alpha")
        await running.reaches("provisional")
        await running.season.receive("T1", [RawFile(file.path, file.content.replace(oxygen, moved))], "alpha")
        await until(lambda: len(answers_in(smtp)) == 2, timeout=60)
    assert [moved[30:54].decode() in text for text in answers_in(smtp)] == [False, True]


async def test_a_damaged_model_is_passed_over_with_an_alert(tmp_path, smtp, sending):
    async with serving(tmp_path) as running:
        leader = await leader_of(running, POOL.files)
    spoilt = "CAST(substr(zstd, 1, 20) || zeroblob(8) || substr(zstd, 29) AS BLOB)"
    execute(
        tmp_path / "targets/T1.db",
        f"UPDATE texts SET zstd = {spoilt} WHERE prediction = {leader.model.prediction.number}",
    )
    async with serving(tmp_path, **sending) as running:
        await running.ask()
        await running.reaches("provisional")
        assert leader.name in await running.alerted("damaged")
    assert [list(read_ts(text)[1]) for text in answers_in(smtp)] == [[1], [2], [3], [4], [5]]
    assert leader.name not in sources_in(smtp)


async def test_a_damaged_mail_is_written_again_and_holds_up_no_other(tmp_path, smtp, sending):
    smtp.answer = "451 try later"
    async with serving(tmp_path, **merged(sending, SELDOM)) as running:
        await leader_of(running, POOL.files[:2])
        await running.ask()
        await running.reaches("queued")
        damaged = running.messages()[0].id
    execute(tmp_path / "catalogue.db", f"UPDATE letter_contents SET zstd = x'00' WHERE id = '{damaged}'")
    smtp.answer = "250 OK"
    async with serving(tmp_path, **merged(sending, SELDOM)) as running:
        await until(lambda: len(answers_in(smtp)) == 2, timeout=120)
    assert sorted(number for text in answers_in(smtp) for number in read_ts(text)[1]) == [1, 2]


async def test_a_repeated_qa_query_is_answered_again_only_if_its_archive_has_changed(
    tmp_path, smtp, sending, site
):
    queries = {"download_hosts": [host_of(site.url)], "download_retry_interval": 0.05}
    best, second, third, worst = POOL.files[:4]
    async with serving(tmp_path, queries=queries, **sending) as running:
        archive = site.publish_archive("T1.tgz", POOL.files[:5])
        await running.ask(TARBALL_LOCATION=archive)
        await running.reaches("answered")
        await running.ask(TARBALL_LOCATION=archive)
        await until(lambda: len(site.visits) == 2)
        await running.idles()
        assert len(answers_in(smtp)) == 1

        site.pages["/T1.tgz"] = b"<html>Back soon</html>"
        await running.ask(TARBALL_LOCATION=archive)
        await running.alerted("can't be used")
        swapped = [RawFile(best.path, worst.content), second, third, RawFile(worst.path, best.content)]
        site.publish_archive("T1.tgz", swapped)
        await until(lambda: len(answers_in(smtp)) == 2, timeout=120)
        assert list(running.season.records) == ["T1-QA", "T1-QA2"]
    before, after = (read_qa(text)[1] for text in answers_in(smtp))
    assert set(after) == {file.path for file in swapped}
    assert before[best.path][0] > before[worst.path][0] and after[best.path][0] < after[worst.path][0]


async def test_a_query_that_cannot_be_stored_raises_an_alert(tmp_path, smtp, sending):
    async with serving(tmp_path, alerts={"mail_to": ["operator@example.org"]}, **sending) as running:
        for table in ("targets", "alerts", "letters"):
            refusal = "BEGIN SELECT raise(FAIL, 'the disk is full'); END"
            execute(
                tmp_path / "catalogue.db", f"CREATE TRIGGER full_{table} BEFORE INSERT ON {table} {refusal}"
            )
        with pytest.raises(StoreError):
            await running.ask()
        (alert,) = await until(lambda: smtp.received)
    assert re.search("T1 was refused.*disk is full", alert.get_content())
