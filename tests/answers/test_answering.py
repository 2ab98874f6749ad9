from datetime import timedelta
from email import message_from_bytes, policy

import pytest

from metaserver.errors import InputError
from metaserver.store.records import TargetRecord, now
from metaserver.structures.files import RawFile
from metaserver.structures.target import Subunit
from metaserver.testing.partners import LoopbackPartner
from metaserver.testing.pools import simulated_pool
from tests.support.answering import POOL, merged, serving
from tests.support.collecting import host_of, until
from tests.support.organisers import ACKNOWLEDGEMENTS, AUTHOR, MODELS, read_qa, read_ts, running_site
from tests.support.seasons import PLUGIN

COLABFOLD = "T1_{}_rank_001_alphafold2_ptm_model_1_seed_000.pdb"


def answers_in(smtp):
    return [mail.get_content() for mail in smtp.received if mail["To"] == MODELS]


async def test_a_query_is_acknowledged_and_answered_with_five_models(tmp_path, smtp, sending):
    async with serving(tmp_path, **sending) as running:
        await running.ask()
        await running.season.receive("T1", POOL.files)
        await running.reaches("provisional")
        await until(lambda: running.season.record("T1").state == "answered")
        best = (await (await running.season.open("T1")).ranking()).scored[0].name

    acknowledgement = smtp.received[0]
    assert acknowledgement["To"] == ACKNOWLEDGEMENTS
    assert acknowledgement["Subject"] == "T1 - query received by metaserver"
    answers = answers_in(smtp)
    assert [(target, list(models)) for target, models in map(read_ts, answers)] == [
        ("T1", [number]) for number in range(1, 6)
    ]
    assert best in answers[0] and f"AUTHOR {AUTHOR}" in answers[0]
    assert {mail["Content-Transfer-Encoding"] for mail in smtp.received} == {"7bit"}


async def test_one_model_without_confidence_still_makes_an_answer(tmp_path, smtp, sending):
    lines = POOL.files[0].content.splitlines()
    flat = b"\n".join(line[:60] + b"  0.00" if line.startswith(b"ATOM") else line for line in lines)
    async with serving(tmp_path, **sending) as running:
        await running.ask()
        await running.season.receive("T1", [RawFile("only_TS1", flat)])
        await running.reaches("provisional")
    assert [list(read_ts(text)[1]) for text in answers_in(smtp)] == [[1]]


async def test_improvements_are_sent_until_the_margin_and_repeats_are_not(tmp_path, smtp, sending):
    async with serving(tmp_path, **sending) as running:
        await running.ask(hours_ago=60)
        await running.season.receive("T1", POOL.files[3:4])
        await running.reaches("provisional")
        await running.season.receive("T1", POOL.files[:3])
        await until(lambda: len(answers_in(smtp)) == 5)
        await running.ask()
        await running.idles()
        first, *improved = answers_in(smtp)
        assert "delta_TS1" in first and "delta_TS1" not in improved[0] and len(improved) == 4

        await running.reconfigure(answers={"margin_minutes": 13 * 60})
        await running.reaches("answered")
        await running.season.receive("T1", POOL.files[4:])
        await (await running.season.open("T1")).ranking()
        await running.idles()
        assert len(running.messages()) == 5
    assert len(smtp.received) == 1 + 5


async def test_the_first_answer_waits_for_partners_but_not_once_all_are_in(tmp_path, smtp, sending):
    async with LoopbackPartner({"T1": POOL.files[:2]}, pending_for_ever=True) as partner:
        settings = merged(sending, {"answers": {"provisional_minutes": 60}})
        async with serving(tmp_path, partners={"slow": partner.section()}, **settings) as running:
            await running.ask()
            await running.season.receive("T1", POOL.files[2:3])
            await until(lambda: running.season.summaries["T1"].leader)
            await running.idles()
            assert not running.messages()
            partner.pending_for_ever = False
            await running.reaches("provisional")
    assert len(answers_in(smtp)) == 3


async def test_a_daemon_that_was_down_at_the_margin_answers_when_it_is_back(tmp_path, smtp, sending):
    async with serving(tmp_path) as running:
        await running.ask(hours_ago=71.5)
        await running.season.receive("T1", POOL.files)
    async with serving(tmp_path, **sending) as running:
        await running.reaches("answered")
    async with serving(tmp_path, **sending) as running:
        await running.idles()
    assert len(answers_in(smtp)) == 5


async def test_a_deadline_that_passed_in_downtime_is_reported_and_not_answered(tmp_path, smtp, sending):
    async with serving(tmp_path) as running:
        query = await running.ask()
        await running.season.receive("T1", POOL.files)
        await running.service.stop()
        await running.service.store.record(query.model_copy(update={"expires": now()}))
    async with serving(tmp_path, **sending) as running:
        assert "T1" in await running.alerted("was missed")
        await running.reaches("missed")
    assert not smtp.received


async def test_nothing_is_sent_when_off_or_in_a_dry_run_and_all_afterwards(tmp_path, smtp, sending):
    async with serving(tmp_path, mail=sending["mail"]) as running:
        await running.ask()
        await running.season.receive("T1", POOL.files)
        await running.idles()
        assert not running.service.store.messages

        await running.reconfigure(answers={"send": "dry-run"})
        await running.reaches("written")
        files = sorted((tmp_path / "outbox").glob("T1-*-answer*.eml"))
        written = [message_from_bytes(file.read_bytes(), policy=policy.default) for file in files]
        assert not smtp.received and running.season.record("T1").state == "collecting"

        await running.reconfigure(answers={"send": "mail"})
        await running.reaches("provisional")
    assert [mail.get_content() for mail in written] == answers_in(smtp) != []


async def test_cameo_gets_one_mail_only_with_attachments_and_no_registration_code(tmp_path, smtp, sending):
    title = "2026-02-28_00000338_full_151"
    async with serving(tmp_path, **sending) as running:
        await running.ask(**{"TARGET": title, "REPLY-E-MAIL": "t338@cameo.example.org"})
        await running.season.receive(title, POOL.files[:6])
        await running.reaches("answered")
        await running.season.exclude(title, 1)
        await running.season.receive(title, POOL.files[6:])
        await running.idles()
    (mail,) = smtp.received
    assert (mail["To"], mail["Subject"]) == ("t338@cameo.example.org", title)
    files = [part.get_content().decode() for part in mail.iter_attachments()]
    assert [list(read_ts(text)[1]) for text in files] == [[1], [2], [3], [4], [5]]
    assert AUTHOR not in files[0]


async def test_a_rehearsal_is_acknowledged_to_the_operator_not_to_casp(tmp_path, smtp, sending):
    settings = merged(sending, {"answers": {"casp": {"reply_addresses": ["me@example.org"]}}})
    async with serving(tmp_path, **settings) as running:
        await running.ask(**{"REPLY-E-MAIL": "me@example.org"})
        await until(lambda: smtp.received)
    assert smtp.received[0]["To"] == "me@example.org"


async def test_a_failing_method_does_not_cost_the_answer(tmp_path, smtp, sending):
    async with serving(
        tmp_path, methods={"jury": {"no_such_key": 1}}, scoring={"method": "jury"}, **sending
    ) as running:
        await running.ask(hours_ago=71)
        await running.season.receive("T1", POOL.files)
        await running.reaches("answered")
        await running.alerted("answered by refall")
    assert len(answers_in(smtp)) == 5


async def test_scores_on_another_scale_do_not_cost_a_qa_answer(tmp_path, smtp, sending, site):
    (plugins := tmp_path / "plugins").mkdir()
    (plugins / "mine.py").write_text(PLUGIN.replace("/ evidence.orders", "* 5 - 1"))
    archive = site.publish_archive("T1.stage2.3D.srv.tar.gz", POOL.files)
    changes = {"scoring": {"method": "beta-first"}, "queries": {"download_hosts": [host_of(site.url)]}}
    async with serving(tmp_path, plugins, **merged(sending, changes)) as running:
        await running.ask(TARBALL_LOCATION=archive)
        await running.reaches("answered")
        await running.alerted("answered by refall")
    (text,) = answers_in(smtp)
    assert all(0 < row[0] < 1 for row in read_qa(text)[1].values())


async def test_a_query_corrects_its_target_but_by_mail_may_only_add_the_stoichiometry(tmp_path):
    async with serving(tmp_path) as running:
        await running.ask()
        await running.ask(source="mail", STOICHIOMETRY="A2")
        await running.ask()
        with pytest.raises(InputError, match="another sequence"):
            await running.ask(source="mail", SEQUENCE="MKVLATGSHW")
        assert running.season.record("T1").subunits == (Subunit(POOL.sequence, 2),)

        await running.ask(SEQUENCE="MKVLATGSHW")
        assert running.season.record("T1").subunits == (Subunit("MKVLATGSHW"),)
        refused, changed = running.alerts()
        assert "was refused" in refused and "changed the sequence" in changed
        assert len(running.service.store.queries) == 1


@pytest.mark.parametrize(("casp_round", "copies", "model_line"), [(14, 1, "MODEL 2"), (16, 2, "MODEL 1")])
async def test_a_qa_query_has_its_own_pool_and_a_row_for_every_member(
    tmp_path, smtp, sending, site, casp_round, copies, model_line
):
    pool = simulated_pool(models=4, servers=4, residues=40, copies=copies)
    members = [*pool.files, RawFile("twin_TS1", pool.files[0].content), RawFile("broken_TS1", b"no atoms")]
    atoms = [file.content[file.content.index(b"ATOM") : file.content.rindex(b"END")] for file in pool.files]
    members += [
        RawFile("blocks_TS1", b"MODEL 1\n%bEND\nMODEL 2\n%bEND\n" % (atoms[1], atoms[3])),
        *(RawFile(COLABFOLD.format(kind), atoms[2]) for kind in ("relaxed", "unrelaxed")),
    ]
    archive = site.publish_archive("T1.stage2.3D.srv.tar.gz", members)
    changes = {"answers": {"casp": {"round": casp_round}}, "queries": {"download_hosts": [host_of(site.url)]}}
    async with (
        LoopbackPartner() as partner,
        serving(tmp_path, partners={"one": partner.section()}, **merged(sending, changes)) as running,
    ):
        listed = now() + timedelta(hours=30)
        await running.season.add_target(TargetRecord(id="T1", state="closed", qa_deadline=listed))
        await running.ask(TARBALL_LOCATION=archive)
        await running.reaches("answered")
        assert running.season.record("T1-QA").deadline == listed
        assert running.season.summaries["T1"].models == 0 and not partner.submissions

    (text,) = answers_in(smtp)
    target, rows = read_qa(text)
    assert target == "T1" and model_line in text and set(rows) == {file.path for file in members}
    assert rows["twin_TS1"][0] > rows["delta_TS1"][0] > rows["broken_TS1"][0] == 0
    assert rows["twin_TS1"][0] == rows["alpha_TS1"][0] and rows["blocks_TS1"][0] == rows["beta_TS1"][0]
    assert rows[COLABFOLD.format("unrelaxed")][0] == rows["gamma_TS1"][0]
    details = rows["alpha_TS1"][1]
    assert len(details) == 40 if casp_round == 14 else ":" in details[1]


async def test_a_qa_query_that_is_read_late_is_still_scored_in_full(tmp_path, smtp, sending, site):
    pool = simulated_pool(models=150, servers=30, residues=80)
    async with serving(tmp_path, queries={"download_hosts": [host_of(site.url)]}, **sending) as running:
        archive = site.publish_archive("T1.tgz", pool.files)
        await running.ask(hours_ago=47.5, SEQUENCE=pool.sequence, TARBALL_LOCATION=archive)
        await running.reaches("answered")
    rows = read_qa(answers_in(smtp)[0])[1]
    assert len(rows) == 150 and all(score > 0 for score, _ in rows.values())


async def test_an_archive_that_is_missing_or_cut_short_is_fetched_again(tmp_path, smtp, sending, site):
    queries = {"download_hosts": [host_of(site.url)], "download_retry_interval": 0.05}
    async with serving(tmp_path, queries=queries, **sending) as running:
        query = await running.ask(TARBALL_LOCATION=f"{site.url}/T1.tgz")
        await running.alerted("404")
        site.publish_archive("T1.tgz", POOL.files)
        whole = site.pages["/T1.tgz"]
        site.pages["/T1.tgz"] = whole[: len(whole) * 3 // 4]
        await until(lambda: "can't be used" in (running.service.state_of(query).target.failure or ""))
        site.pages["/T1.tgz"] = whole
        await running.reaches("answered")
    assert len(read_qa(answers_in(smtp)[0])[1]) == len(POOL.files)


async def test_archives_come_only_from_allowed_hosts_even_by_redirect(tmp_path, site):
    async with (
        running_site() as other,
        serving(tmp_path, queries={"download_hosts": [host_of(site.url)]}) as running,
    ):
        site.pages["/moved.tgz"] = elsewhere = other.publish_archive("T1.tgz", POOL.files)
        with pytest.raises(InputError, match="download_hosts"):
            await running.ask(TARBALL_LOCATION=elsewhere)
        await running.ask(TARBALL_LOCATION=f"{site.url}/moved.tgz")
        await running.alerted("held up")
        assert site.visits and not other.visits


async def test_a_missed_query_gets_its_alert_then_costs_nothing_until_its_deadline_is_extended(tmp_path):
    async with serving(tmp_path) as running:
        await running.ask(hours_ago=100)
        await until(lambda: not running.service.answering.unfinished())
        assert running.season.record("T1").state == "closed"
        assert any("was missed" in text for text in running.alerts())

        await running.season.update_target("T1", deadline="2099-01-01T00:00Z", extended=True)
        assert [state.is_live for state in running.service.answering.unfinished()] == [True]
        await until(lambda: running.season.record("T1").is_open)
