import re
from collections import Counter
from email import message_from_string

import pytest
from aiohttp import web

from metaserver.collection.mail.message import IncomingMail
from metaserver.collection.partner_tools import PartnerMail
from metaserver.config.mail import MailSection
from metaserver.hookspecs import JobRejected, RawFile, TryLater
from metaserver.net.smtp import Mailer
from metaserver_plugins.partners.mail_contents import models_in
from tests.support.archives import zipped
from tests.support.collecting import POOL, QUICK, collecting, host_of, until, website
from tests.support.mail import PASSWORD, PASSWORD_VARIABLE, mail_section, new_mail

BY_MAIL = {"kind": "classic", "to": "server@example.net", **QUICK}
FIRST, OTHER_FIRST, SECOND = POOL.files[:3]
BOUNCE = """From: MAILER-DAEMON@example.net
To: {to}
Subject: Undelivered mail
Content-Type: multipart/report; report-type=delivery-status; boundary=b

--b
Content-Type: message/delivery-status

Reporting-MTA: dns; example.net

Action: failed
Diagnostic-Code: smtp; 550 no such user

--b--
"""


async def test_a_form_goes_out_and_models_come_back_in_every_way(tmp_path, imap):
    forms = []

    async def handle(request):
        if request.method == "GET":
            return web.Response(body=POOL.files[4].content)
        forms.append(dict(await request.post()))
        return web.Response(text="<html>Thank you</html>")

    async with (
        website(handle) as url,
        website(handle) as files,
        collecting(
            tmp_path,
            mail_section(imap=imap),
            old={"kind": "classic", "url": url, "allowed_hosts": [host_of(files)], **QUICK},
        ) as run,
    ):
        await run.add()
        token = (await run.reaches("pending", "old")).token
        reply_address = f"metaserver+{token}@example.org"
        assert forms == [
            {"TARGET-NAME": f"T1-{token}", "SEQUENCE": POOL.sequence, "REPLY-E-MAIL": reply_address}
        ]
        imap.deliver(new_mail("Your query is in the queue.", to=reply_address))
        imap.deliver(new_mail(f"Dear user,\n\n{FIRST.content.decode()}\nRegards", to=reply_address))
        await run.reaches("done", "old")
        attached = [
            RawFile("../attached.pdb", SECOND.content),
            RawFile("results.zip", zipped({"packed.pdb": POOL.files[3].content})),
            RawFile("logo.png", b"PNG"),
        ]
        for _ in range(2):
            imap.deliver(new_mail("Attached.", subject=f"Re: T1-{token}", attachments=attached))
        imap.deliver(new_mail(f"Job T1-{token} is at {files}/linked.pdb. Help: {files}/help.html"))
        await run.holds(4)
        assert await run.names() == [("old", name) for name in ("linked", "old_TS1", "old_TS2", "packed")]
        imap.deliver(new_mail(OTHER_FIRST.content.decode(), to=reply_address))
        assert (await run.holds(5))[-1].path == "old_TS1"  # a revision


async def test_mail_needs_a_token_or_a_known_sender_and_is_read_once(tmp_path, smtp, imap):
    others = []

    async def take_the_rest(mail):
        others.append(mail.sender)
        return True

    section = {**BY_MAIL, "senders": ["@example.net"]}
    async with collecting(tmp_path, mail_section(smtp, imap), old=section) as run:
        run.collector.mailbox.handlers.append(take_the_rest)
        await run.add()
        await run.reaches("pending", "old")
        imap.deliver(
            new_mail(FIRST.content.decode(), "T1", sender="server@example.net <stranger@example.com>")
        )
        imap.deliver(
            new_mail(FIRST.content.decode(), "T1 job0123456789abcdef", sender="stranger@example.com")
        )
        imap.deliver(
            new_mail(SECOND.content.decode(), "Models of T1", sender="A Server <Server@Example.net>")
        )
        await run.reaches("done", "old")
    imap.deliver(new_mail("While the daemon was down", sender="late@example.com"))
    async with collecting(tmp_path, mail_section(smtp, imap), old=section) as run:
        run.collector.mailbox.handlers.append(take_the_rest)
        await until(lambda: "late@example.com" in others)
        assert await run.names() == [("old", "old_TS2")]
    assert len(others) == 3
    [query] = smtp.received
    assert query["To"] == "server@example.net"
    assert f"SEQUENCE={POOL.sequence}" in query.get_content().splitlines()


def test_no_attachment_displaces_another():
    plain = RawFile("model.pdb", FIRST.content[FIRST.content.index(b"ATOM") :])
    attached = [RawFile("a.pdb", FIRST.content), RawFile("b.pdb", OTHER_FIRST.content), plain, plain]
    files = models_in(new_mail("", attachments=attached), "old")
    assert [file.content for file in files] == [file.content for file in attached]
    assert [file.path for file in files[:3]] == ["old_TS1", "b.pdb", "model.pdb"]


async def test_a_bounce_fails_the_job(tmp_path, smtp, imap):
    async with collecting(tmp_path, mail_section(smtp, imap), old=BY_MAIL) as run:
        await run.add()
        await run.reaches("pending", "old")
        imap.deliver(message_from_string(BOUNCE.format(to=smtp.received[0]["Reply-To"])))
        assert "550 no such user" in (await run.reaches("failed", "old")).detail


async def test_an_error_page_fails_the_job(tmp_path, imap):
    async def handle(request):
        return web.Response(text="<p>ERROR: too short</p>")

    async with website(handle) as url:
        section = {"kind": "classic", "url": url, "method": "GET", "rejected_pattern": "ERROR"}
        async with collecting(tmp_path, mail_section(imap=imap), old=section) as run:
            await run.add()
            assert "too short" in (await run.reaches("failed", "old")).detail


async def test_a_late_mails_link_is_tried_again_but_not_for_ever(tmp_path, smtp, imap):
    visits = Counter()

    async def handle(request):
        visits[request.path] += 1
        is_up = request.path == "/slow.pdb" and visits[request.path] > 1
        return web.Response(body=POOL.files[3].content) if is_up else web.Response(status=503)

    async with website(handle) as url:
        section = {**BY_MAIL, "allowed_hosts": [host_of(url)], "attempts": 2}
        async with collecting(tmp_path, mail_section(smtp, imap), old=section) as run:
            await run.add()
            token = (await run.reaches("pending", "old")).token
            imap.deliver(new_mail("", token, attachments=[FIRST]))
            await run.reaches("done", "old")
            imap.deliver(new_mail(f"{url}/slow.pdb", token, attachments=[SECOND]))
            await run.holds(3)
            job = await run.reaches("done", "old")

            await run.season.update_target("T1", state="closed")
            imap.deliver(new_mail(f"{url}/dead.pdb", token))
            imap.deliver(message_from_string(BOUNCE.format(to=smtp.received[0]["Reply-To"])))
            await until(lambda: visits["/dead.pdb"] and not run.collector._cache.has_mail(job))
            assert job.state == "done"


async def test_a_refused_mailbox_login_is_shown_and_tried_again(tmp_path, imap, monkeypatch, caplog):
    monkeypatch.setenv(PASSWORD_VARIABLE, "mistyped-4711")
    async with collecting(tmp_path, mail_section(imap=imap)) as run:
        health = run.collector.mailbox.health.record
        assert "refused the user or password" in await until(lambda: health.last_error)
        monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
        await until(lambda: health.status == "up")
    assert "mistyped-4711" not in caplog.text


async def test_mail_is_read_after_the_clock_is_set_back(tmp_path, clock, smtp, imap):
    async with collecting(tmp_path, mail_section(smtp, imap), old=BY_MAIL) as run:
        await run.add()
        token = (await run.reaches("pending", "old")).token
        clock.set_back(3600)
        imap.deliver(new_mail("", token, attachments=[FIRST]))
        assert (await run.reaches("done", "old")).models == 1


async def test_atom_records_arrive_unfolded_and_a_subject_stays_one_header(smtp):
    mailer = Mailer(MailSection.model_validate(mail_section(smtp)))
    await mailer.send_text("a@example.net", "T1\r\nBcc: b@example.net", FIRST.content.decode())
    [mail] = smtp.received
    assert mail.get_payload().splitlines() == FIRST.content.decode().splitlines()
    assert (mail["Subject"], mail["Bcc"]) == ("T1 Bcc: b@example.net", None)


@pytest.mark.parametrize(("answer", "failure"), [("451 Greylisted", TryLater), ("554 Refused", JobRejected)])
async def test_a_mail_servers_refusals_differ(smtp, answer, failure):
    smtp.answer = answer
    with pytest.raises(failure, match=re.escape(answer[4:])):
        await PartnerMail(Mailer(MailSection.model_validate(mail_section(smtp)))).send_text(
            "a@example.net", "T1", "text"
        )


@pytest.mark.parametrize(
    ("subject", "target"),
    [
        ("T1208 done", "T1208"),
        ("T1208s1 done", "T1208s1"),
        ("T1208TS014_1", "T1208"),
        ("T12080, xT1208", None),
    ],
)
def test_a_mail_names_its_target(subject, target):
    assert IncomingMail.read(bytes(new_mail("", subject))).named_target(["T1208", "T1208s1"]) == target
