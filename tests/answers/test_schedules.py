"""The timetable under default settings, on a clock that the tests move."""

import asyncio
from datetime import timedelta

import pytest

from metaserver.answers.status import status_of
from metaserver.runtime.clock import now
from metaserver.store.records import TargetRecord
from metaserver.testing.partners import LoopbackPartner
from tests.support.answering import POOL, SIGNED, merged, serving
from tests.support.collecting import host_of, until
from tests.support.organisers import MODELS, read_qa

MINUTE, HOUR = 60, 3600
DEFAULTS = {"provisional_minutes": 60, "resend_minutes": 360, "retry_interval": 10, "max_retry_interval": 300}


@pytest.fixture
def settings(clock, sending):
    return merged(sending, {"answers": DEFAULTS})


def answers_in(smtp):
    return [mail for mail in smtp.received if mail["To"] == MODELS]


async def add_models(running, files):
    before = running.season.summaries["T1"].models
    await running.season.receive("T1", files)
    await until(lambda: running.season.summaries["T1"].models > before, timeout=120)


@pytest.mark.parametrize("set_back", [0, 2 * HOUR])
async def test_first_and_later_answers_keep_their_intervals(tmp_path, smtp, settings, clock, set_back):
    async with (
        LoopbackPartner(pending_for_ever=True) as partner,
        serving(tmp_path, partners={"slow": partner.section()}, **settings) as running,
    ):
        await running.ask()
        await add_models(running, POOL.files[3:4])
        clock.set_back(set_back)
        await clock.advance(55 * MINUTE)
        await running.idles()
        assert not answers_in(smtp)
        assert "waiting for slow" in await (await running.client.get("/outbox", headers=SIGNED)).text()
        await clock.advance(5 * MINUTE)
        await running.reaches("provisional")

        await add_models(running, POOL.files[:1])
        clock.set_back(set_back)
        await clock.advance(355 * MINUTE)
        await running.idles()
        assert len(answers_in(smtp)) == 1
        await clock.advance(5 * MINUTE)
        await until(lambda: len(answers_in(smtp)) > 1, timeout=120)

        await clock.advance(63 * HOUR + 2 * set_back)
        await running.reaches("answered")


async def test_a_query_with_no_partner_to_wait_for_is_answered_with_the_first_model(tmp_path, settings):
    async with serving(tmp_path, **settings) as running:
        await running.ask()
        assert status_of(running.service).queries[0].reason == "no model has come"
        await running.season.receive("T1", POOL.files[:1])
        await running.reaches("provisional")


async def test_an_only_answer_without_partners_waits_until_models_stop_coming(
    tmp_path, smtp, settings, clock
):
    async with serving(
        tmp_path, **merged(settings, {"answers": {"casp": {"provisional": False}}})
    ) as running:
        await running.ask()
        for file in POOL.files[:2]:
            await add_models(running, [file])
            await running.idles()
            await clock.advance(50 * MINUTE)
            await running.idles()
        assert not answers_in(smtp)
        await clock.advance(10 * MINUTE)
        await running.reaches("answered")
    assert len(answers_in(smtp)) == 2


async def test_an_outage_shows_after_a_minute_and_setting_the_clock_back_stops_no_mail(
    tmp_path, smtp, settings, clock
):
    async def shown(path, headers=SIGNED):
        return "451 try later" in await (await running.client.get(path, headers=headers)).text()

    smtp.answer = "451 try later"
    async with serving(tmp_path, server={"public": True}, **settings) as running:
        await running.ask()
        await until(
            lambda: running.messages("acknowledgement") and running.messages("acknowledgement")[0].attempts
        )
        await running.idles()
        assert not running.alerts() and not await shown("/")
        await clock.advance(61)
        assert "451 try later" in await running.alerted("Delivery to the mail server is held up")
        assert [holdup.what for holdup in status_of(running.service).holdups] == [
            "Delivery to the mail server"
        ]
        await clock.advance(1)
        for page in ("/", "/targets/T1", "/partners"):
            assert await shown(page) and not await shown(page, {}), page

        smtp.answer = "250 OK"
        clock.set_back(HOUR)
        await clock.advance(41)
        await until(lambda: smtp.received)
        await until(lambda: not status_of(running.service).risks)
        assert len(running.alerts()) == 1


async def test_a_failing_answer_is_a_holdup_with_one_alert(tmp_path, settings, clock, site):
    async with serving(tmp_path, queries={"download_hosts": [site.url[7:]]}, **settings) as running:
        await running.ask(TARBALL_LOCATION=f"{site.url}/T1.tgz")
        await running.alerted("404")
        await clock.advance(100)
        await running.idles()
        assert len(site.visits) == 1 and "404" in status_of(running.service).holdups[0].why
        site.publish_archive("T1.tgz", POOL.files)
        await clock.advance(21)
        await running.reaches("answered")
        assert not status_of(running.service).holdups and len(running.alerts()) == 1


async def test_a_partner_that_refuses_the_token_is_one_risk(tmp_path, clock):
    async with (
        LoopbackPartner() as partner,
        serving(tmp_path, partners={"one": partner.section()}) as running,
    ):
        partner.token = "another"
        await running.season.add_target(TargetRecord(id="T1", subunits=POOL.target.subunits))
        await running.alerted("Partner one is paused")
        async with asyncio.timeout(30):
            while not running.season.holdups.overdue():
                await clock.advance(61)
        assert len(status_of(running.service).risks) == 1
        await running.alerted("Collecting from one is held up")  # the only alert of a second refusal that day


async def test_a_refused_answer_near_its_deadline_is_one_risk(tmp_path, smtp, settings, clock):
    smtp.answer = "554 looks like spam"
    async with serving(tmp_path, **settings) as running:
        await running.ask()
        await add_models(running, POOL.files[:1])
        await running.reaches("undelivered")
        await clock.advance(71 * HOUR)
        await running.alerted("is at risk")
        await running.reaches("undelivered")
        (risk,) = status_of(running.service).risks
        assert "554 looks like spam" in risk


async def test_a_later_deadline_reopens_an_evaluated_target(tmp_path, settings, clock):
    async with (
        LoopbackPartner() as partner,
        serving(tmp_path, partners={"one": partner.section()}) as running,
    ):
        record = TargetRecord(id="T1", subunits=POOL.target.subunits, state="evaluated", deadline=now())
        await running.season.add_target(record)
        await clock.advance(HOUR)
        await running.idles()
        assert running.season.record("T1").state == "evaluated" and not partner.submissions
        await running.season.update_target("T1", deadline=now() + timedelta(days=1))
        await until(lambda: partner.submissions)
        assert running.season.record("T1").state == "collecting"


@pytest.mark.parametrize("is_corrected", [False, True])
async def test_an_archive_is_fetched_once_more_at_the_margin(
    tmp_path, smtp, settings, site, clock, is_corrected
):
    async with serving(tmp_path, queries={"download_hosts": [host_of(site.url)]}, **settings) as running:
        await running.ask(TARBALL_LOCATION=site.publish_archive("T1.tgz", POOL.files[:3]))
        await running.reaches("answered")
        if is_corrected:
            site.publish_archive("T1.tgz", POOL.files[:4])
        await clock.advance(45 * HOUR)
        await running.idles()
        assert len(site.visits) == 1
        await clock.advance(HOUR)
        await until(lambda: len(site.visits) == 2 and len(answers_in(smtp)) == 1 + is_corrected, timeout=120)
        await clock.advance(HOUR)
        await running.idles()
    assert len(site.visits) == 2
    assert [len(read_qa(mail.get_content())[1]) for mail in answers_in(smtp)] == [3, 4][: 1 + is_corrected]
