"""What the operator's corrections do to queries, partners' jobs and the CASP list."""

from datetime import timedelta

import pytest

from metaserver.answers.status import status_of
from metaserver.errors import Conflict
from metaserver.store.records import now
from metaserver.testing.partners import LoopbackPartner
from tests.answers.test_corrections import answers_in
from tests.answers.test_target_list import LATER, following, noon, row
from tests.support.answering import POOL, SIGNED, merged, serving
from tests.support.collecting import until

PATIENT = {"answers": {"provisional_minutes": 600, "resend_minutes": 600}}
LAST_YEAR = (now() - timedelta(days=363)).isoformat()


@pytest.fixture
async def slow():
    async with LoopbackPartner({"T1": POOL.files[:1]}, first_after=3600) as partner:
        yield {"partners": {"slow": partner.section()}}


async def call(running, method, path="", **body):
    reply = await running.client.request(method, f"/api/targets{path}", json=body or None, headers=SIGNED)
    return reply.status, await reply.json()


def job_of(running):
    return next(iter(running.service.collector.jobs_of("T1")), None)


async def job_reaches(running, state):
    return await until(lambda: (job := job_of(running)) and job.state == state and job)


async def with_models(running):
    await running.ask()
    await job_reaches(running, "pending")
    await running.season.receive("T1", POOL.files[:3])
    await until(lambda: running.season.summaries["T1"].leader, timeout=120)


async def test_a_wrong_year_ends_no_open_query_unless_it_is_confirmed(tmp_path):
    async with serving(tmp_path) as running:
        await running.ask()
        for status, reply in [
            await call(running, "PATCH", "/T1", deadline=LAST_YEAR),
            await call(running, "POST", id="T1", sequence=POOL.sequence, deadline=LAST_YEAR),
        ]:
            assert status == 409 and "would end the open query" in reply["error"]
        assert status_of(running.service).queries[0].state == "waiting"
        assert (await call(running, "PATCH", "/T1?confirm=true", deadline=LAST_YEAR))[0] == 200
        await running.reaches("missed")


async def test_a_query_is_answered_now_and_its_timetable_goes_on(tmp_path, smtp, sending, slow):
    async with serving(tmp_path, **merged(sending, PATIENT), **slow) as running:
        await running.ask()
        status, reply = await call(running, "POST", "/T1/answer")
        assert status == 409 and "no model has come" in reply["error"]
        await with_models(running)
        await running.idles()
        assert not running.messages()
        assert (await call(running, "POST", "/T1/answer"))[0] == 200
        await running.reaches("provisional")
        await running.season.receive("T1", POOL.files[3:])
        await until(lambda: running.season.summaries["T1"].models == 8)
        await running.idles()
        assert len(answers_in(smtp)) == 3 and job_of(running).is_active
        await call(running, "POST", "/T1/answer")
        await until(lambda: {each.part for each in running.messages(state="sent")} == {1, 2, 3, 4, 5})


async def test_closing_stops_the_jobs_and_the_query_is_still_answered(tmp_path, sending, slow):
    async with serving(tmp_path, **merged(sending, PATIENT), **slow) as running:
        await with_models(running)
        await call(running, "POST", "/T1/close")
        await job_reaches(running, "expired")
        await running.reaches("provisional")
        assert running.season.record("T1").state == "closed"
        await call(running, "POST", "/T1/reopen")
        await job_reaches(running, "pending")


async def test_removal_stops_the_jobs_and_the_mail_until_it_is_undone(tmp_path, smtp, sending, slow):
    smtp.answer = "451 try later"
    async with serving(tmp_path, **sending, **slow) as running:
        await with_models(running)
        await running.reaches("queued")
        await running.season.remove("T1")
        await running.reaches("cancelled")
        assert (await job_reaches(running, "expired")).detail == "the target was removed"
        await until(lambda: not running.messages(state="queued"))
        await running.idles()
        smtp.answer = "250 OK"
        await running.idles()
        assert not answers_in(smtp) and not status_of(running.service).risks
        with pytest.raises(Conflict):
            await running.ask()
        await running.alerted("T1 was removed")
        await call(running, "POST", "/T1/restore")
        await job_reaches(running, "pending")
        await until(lambda: len(answers_in(smtp)) == 3)


async def test_partners_are_asked_again_about_a_corrected_sequence(tmp_path, slow):
    async with serving(tmp_path, **slow) as running:
        await running.ask()
        first = await job_reaches(running, "pending")
        await call(running, "PATCH", "/T1", description="only words")
        await running.idles()
        assert job_of(running).token == first.token
        await call(running, "PATCH", "/T1", sequence=POOL.sequence[1:])
        await until(lambda: job_of(running).token != first.token and job_of(running).state == "pending")


async def test_a_correction_stands_until_the_list_itself_changes(tmp_path, site):
    site.publish_list(row("T1"), row("T2"))
    for name in ("T1", "T2"):
        site.publish_sequence(name, f">{name}\n{POOL.sequence}")
    deadline = now() + timedelta(hours=5)
    async with serving(tmp_path, **following(site)) as running:
        await until(lambda: len(running.season.records) == 2)
        mine = {"sequence": POOL.sequence[1:], "description": "mine", "deadline": deadline.isoformat()}
        await call(running, "PATCH", "/T1", **mine)
        await running.season.remove("T2")
    async with serving(tmp_path, **following(site)) as running:
        await until(lambda: running.service.follower.skipped == {"T2": "it was removed"})
        record = running.season.record("T1")
        assert (record.given_sequence, record.description) == (mine["sequence"], "mine")
        assert (record.declared.length, record.deadline) == (39, deadline)
        site.publish_list(row("T1", expiry=LATER))
        await until(lambda: running.season.record("T1").deadline == noon(LATER))
        assert running.season.record("T1").description == "mine"


async def test_a_provisional_answer_is_replaced_after_a_corrected_sequence(tmp_path, smtp, sending):
    async with serving(tmp_path, **merged(sending, PATIENT)) as running:
        await running.ask(SEQUENCE=POOL.sequence[2:])
        await running.season.receive("T1", POOL.files[:2])
        await until(lambda: len(answers_in(smtp)) == 2, timeout=120)
        await call(running, "PATCH", "/T1", sequence=POOL.sequence)
        await until(lambda: len(answers_in(smtp)) == 4, timeout=120)
    assert [text.count(" CA ") for text in answers_in(smtp)] == [38, 38, 40, 40]
