import sqlite3
from collections import Counter
from email import message_from_bytes

import pytest
import tomli_w
from prometheus_client.parser import text_string_to_metric_families

from metaserver.answers.status import status_of
from metaserver.store.records import TargetRecord, now
from tests.support.answering import ANSWERS, POOL, QUERY, SIGNED, merged, serving
from tests.support.collecting import until
from tests.support.daemon import Daemon, eventually
from tests.support.mail import ADDRESS, Smtp, mail_section, new_mail, running_smtp
from tests.support.organisers import MODELS, SENDER, query_mail

OPERATOR = "operator@example.org"
BOUNCE = """From: Mail Delivery System <MAILER-DAEMON@mx.example.org>
Subject: Undelivered Mail Returned to Sender
Content-Type: multipart/report; report-type=delivery-status; boundary=b

--b
Content-Type: message/delivery-status

Reporting-MTA: dns; mx.example.org

Action: {action}
Diagnostic-Code: smtp; 550 mailbox full

--b
Content-Type: text/rfc822-headers

Message-ID: {message_id}

--b--
"""


async def answered(running, hours_ago=0):
    await running.ask(hours_ago)
    await running.season.receive("T1", POOL.files[:1])
    return (await until(running.messages, timeout=120))[0]


def bounce_of(mail, action="failed"):
    return message_from_bytes(BOUNCE.format(action=action, message_id=mail["Message-ID"]).encode())


async def test_mail_waits_out_an_outage_and_a_restart_and_only_the_newest_leaves(tmp_path, smtp, sending):
    smtp.answer = "451 try later"
    async with serving(tmp_path, **sending) as running:
        first = await answered(running)
        await running.season.exclude("T1", 1)
        await running.season.receive("T1", POOL.files[1:2])
        await until(lambda: running.messages(state="superseded"))
        assert (await running.client.post(f"/api/outbox/{first.id}/retry", headers=SIGNED)).status == 409
    smtp.answer = "250 OK"
    async with serving(tmp_path, **sending) as running:
        await running.reaches("provisional")
        await until(lambda: running.messages("acknowledgement", "sent"))
        (sent,) = running.messages(state="sent")
        stored = await (await running.client.get(f"/api/outbox/{sent.id}", headers=SIGNED)).read()
    (answer,) = [mail for mail in smtp.received if mail["To"] == MODELS]
    assert "beta_TS1" in answer.get_content()
    assert message_from_bytes(stored)["Message-ID"] == answer["Message-ID"]


def test_a_mail_cut_off_by_a_kill_comes_again_under_its_id_and_no_other_does(tmp_path):
    class Killer(Smtp):
        async def handle_DATA(self, *exchange):  # noqa: N802
            answer = await super().handle_DATA(*exchange)
            if len(self.received) == 3:
                daemon.process.kill()
            return answer

    with running_smtp(Killer()) as smtp:
        mail = {"address": ADDRESS, "smtp": smtp.section()}
        with Daemon(tmp_path, tomli_w.dumps({"mail": mail, "answers": ANSWERS | {"send": "mail"}})) as daemon:
            daemon.add_target("T1", POOL.sequence)
            daemon.upload("T1", POOL.files)
            daemon.request("/api/queries", {"target": "T1", "sequence": POOL.sequence, "reply_to": MODELS})
            eventually(lambda: daemon.process.poll() is not None)
            daemon.start()
            eventually(lambda: daemon.get("/api/status")["letters"] == {"sent": 6})
    copies = Counter(mail["Message-ID"] for mail in smtp.received)
    assert list(copies.values()) == [1, 1, 2, 1, 1, 1]


async def test_an_answer_leaves_once_while_the_catalogue_refuses_writes(tmp_path, smtp, sending):
    def alter_catalogue(statement):
        connection = sqlite3.connect(tmp_path / "catalogue.db", isolation_level=None)
        connection.execute(statement)
        connection.close()

    async with serving(tmp_path, **sending) as running:
        await running.ask()
        alter_catalogue("CREATE TRIGGER full BEFORE INSERT ON letters BEGIN SELECT raise(FAIL, 'full'); END")
        await running.season.receive("T1", POOL.files[:1])
        await running.reaches("provisional")
        await running.idles()
        alter_catalogue("DROP TRIGGER full")
    async with serving(tmp_path, **sending) as running:
        await running.idles()
        assert len(running.messages(state="sent")) == 1
    assert len(smtp.received) == 2


async def test_the_webhook_tells_of_stuck_mail_which_never_leaves_late(
    tmp_path, smtp, sending, site, monkeypatch
):
    monkeypatch.setenv("HOOK", f"{site.url}/hook/k3y-of-the-hook")
    smtp.answer = "451 try later"
    async with serving(tmp_path, alerts={"webhook": {"env": "HOOK"}}, **sending) as running:
        await answered(running, hours_ago=65)
        await until(lambda: any("stuck" in call["text"] and "451" in call["text"] for call in site.posted))
        await running.season.update_target("T1", deadline=now())
        await until(lambda: running.messages(state="expired"))
        smtp.answer = "250 OK"
        await until(lambda: any("missed" in call["text"] for call in site.posted))
        await running.idles()
    assert MODELS not in [mail["To"] for mail in smtp.received]
    assert not any(b"k3y-of-the-hook" in file.read_bytes() for file in tmp_path.glob("catalogue.db*"))


async def test_a_deadline_at_risk_is_mailed_once_across_restarts(tmp_path, smtp, sending):
    settings = merged(sending, {"alerts": {"mail_to": [OPERATOR]}})
    async with serving(tmp_path, **settings) as running:
        await running.ask(hours_ago=59, TARGET="T2")
        await running.ask(hours_ago=61)
        await until(lambda: running.messages("alert", "sent"))
    async with serving(tmp_path, **settings) as running:
        await running.idles()
    (alert,) = [mail for mail in smtp.received if mail["To"] == OPERATOR]
    assert "T1" in alert["Subject"] and "at risk: no model has come" in alert.get_content()


async def test_a_refused_answer_raises_an_alert_and_can_be_retried(tmp_path, smtp, sending):
    smtp.answer = "554 looks like spam"
    async with serving(tmp_path, **sending) as running:
        await running.reconfigure(answers={"resend_minutes": 60})
        answer = await answered(running)
        assert "554 looks like spam" in await running.alerted("The answer for T1")
        await running.reaches("undelivered")
        (risk,) = status_of(running.service).risks
        assert "undelivered" in risk and "554 looks like spam" in risk
        assert "Retry" in await (await running.client.get("/outbox", headers=SIGNED)).text()
        smtp.answer = "250 OK"
        assert (await running.client.post(f"/api/outbox/{answer.id}/retry", headers=SIGNED)).status == 200
        await running.reaches("provisional")
        assert not status_of(running.service).risks


async def test_a_refused_answer_is_sent_again_with_the_next(tmp_path, smtp, sending):
    smtp.answer = "550 over quota"
    async with serving(tmp_path, **sending) as running:
        await answered(running)
        await until(lambda: running.messages(state="failed"))
        smtp.answer = "250 OK"
        await running.reaches("provisional")


async def test_a_mail_that_is_too_large_raises_an_alert_and_blocks_no_other(tmp_path, imap):
    section = merged(mail_section(imap=imap), {"imap": {"max_mail_mb": 0.01}})
    imap.deliver(new_mail("Attached.", "All models of T1", "lab@example.net", attachments=POOL.files))
    imap.deliver(query_mail(QUERY))
    async with serving(tmp_path, mail=section, queries={"senders": [SENDER]}) as running:
        alert = await running.alerted("max_mail_mb")
        assert "lab@example.net" in alert and "All models of T1" in alert
        await until(lambda: running.service.store.queries)


async def test_bounces_and_rejections_raise_alerts_but_strangers_do_not(tmp_path, smtp, imap, sending):
    changes = {"alerts": {"mail_to": [OPERATOR]}, "answers": {"resend_minutes": 60}}
    settings = merged(sending, changes | {"mail": mail_section(smtp, imap)})
    async with serving(tmp_path, **settings) as running:
        await answered(running)
        await running.reaches("provisional")
        answer = smtp.received[-1]
        imap.deliver(new_mail("rejected", "T1 rejected", "stranger@example.net"))
        imap.deliver(new_mail("ERROR: unknown group", "T1TS999_1 was not accepted", SENDER))
        await running.alerted("unknown group")
        imap.deliver(bounce_of(answer, "delayed"))
        await running.alerted("drew a reply")
        assert running.messages(state="sent")
        imap.deliver(bounce_of(answer))
        assert "mailbox full" in await running.alerted("bounced")
        assert running.messages(state="bounced")

        await until(lambda: len(running.messages("alert", "sent")) == 3)
        imap.deliver(bounce_of(smtp.received[-1]))
        await until(lambda: running.messages("alert", "bounced"))
        await running.idles()
        assert len(running.alerts()) == 3


@pytest.mark.parametrize(
    "words",
    ["x\r\nBcc: other@example.net\r\n\r\n<b>y</b>", "=?utf-8?q?x=0D=0ABcc:_other@example.net?= <b>é</b>"],
)
async def test_other_peoples_words_stay_text_in_headers_and_pages(tmp_path, smtp, sending, words):
    async with serving(tmp_path, alerts={"mail_to": [OPERATOR]}, **sending) as running:
        await running.service.alerts.raise_once("trouble", words)
        await until(lambda: smtp.received)
        page = await (await running.client.get("/outbox", headers=SIGNED)).text()
    (mail,) = smtp.received
    assert mail["Bcc"] is None and "other@example.net" in mail["Subject"]
    assert "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize("path", ["/outbox", "/api/outbox", "/api/status", "/metrics"])
async def test_the_correspondence_is_private_even_on_a_public_site(tmp_path, path):
    async with serving(tmp_path, server={"public": True}) as running:
        assert (await running.client.get(path, allow_redirects=False)).status == 401
        assert (await running.client.get(path, headers=SIGNED)).status == 200


async def test_metrics_count_targets_and_name_the_open_deadlines(tmp_path):
    async with serving(tmp_path) as running:
        query = await running.ask()
        await running.season.add_target(TargetRecord(id="T0", state="closed"))
        text = await (await running.client.get("/metrics", headers=SIGNED)).text()
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["metaserver_targets", "collecting"] == values["metaserver_targets", "closed"] == 1
    assert values["metaserver_deadline_timestamp_seconds", "T1"] == pytest.approx(
        query.expires.timestamp(), abs=1
    )
    assert values["metaserver_partner_up", "inbox"] == 1
