from contextlib import suppress
from datetime import timedelta, timezone

import pytest
from aiohttp import FormData
from hypothesis import given, settings
from hypothesis import strategies as st

from metaserver.answers.parsing import fields_in_mail, read_form
from metaserver.collection.mail.message import parse_mail
from metaserver.config.queries import FieldNames
from metaserver.errors import InputError
from metaserver.store.records import now
from metaserver.structures.target import Subunit
from tests.support.answering import QUERY, serving
from tests.support.collecting import until
from tests.support.mail import mail_section, new_mail
from tests.support.organisers import DOMAIN, MODELS, query_mail

NAMES = FieldNames()
SECRET = "a-long-and-secret-path"
BY_SECRET = {"secret": {"env": "QUERY_SECRET"}}
HETEROMER = (Subunit("MKVLATEE"), Subunit("GSHWPLLR"))
FUZZ = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("QUERY_SECRET", SECRET)


@pytest.mark.parametrize(
    "sequences",
    [
        [">H1 a, subunit 1, 8 residues;\nMKVL\nATEE\n>H1 b, subunit 2|\nGSHWPLLR\n"],
        [r">H1 a\nMKVLATEE\n>H1 b\nGSHWPLLR"],
        ["mkvlatee", "GSHW\r\nPLLR"],
    ],
)
def test_a_heteromer_is_read_however_it_is_spelt(sequences):
    fields = [
        ("target_name", "H1"),
        ("Reply_Email", f"CASP <{MODELS}>"),
        *(("sequence", each) for each in sequences),
    ]
    question = read_form(fields, NAMES)
    assert (question.target, question.subunits, question.reply_to) == ("H1", HETEROMER, MODELS)


@pytest.mark.parametrize(
    "ending", ["", "\nKind regards\nThe team", "-- \nThe team", "STOICHIOMETRY=UNK\nThanks"]
)
def test_a_mails_sequence_runs_on_but_not_into_the_signature(ending):
    fasta = ">a\nMKVL\nATEE\n\n>b pH=7\nGSHWPLLR"
    text = f"Hello\n\nTARGET = H1\nREPLY-E-MAIL={MODELS}\nSEQUENCE=\n{fasta}\n{ending}"
    assert read_form(fields_in_mail(new_mail(text), NAMES), NAMES).subunits == HETEROMER


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [
        ("TARGET", "../T1", "target name"),
        ("TARGET", "T1\r\nBcc: other@example.net", "target name"),
        ("REPLY-E-MAIL", f"{MODELS}\r\nBcc: other@example.net", "one plain mail address"),
        ("REPLY-E-MAIL", f"other@example.net, {MODELS}", "one plain mail address"),
        ("SEQUENCE", " ", "has no SEQUENCE"),
        ("SEQUENCE", "GGGCCAGCGACC", "could be RNA, DNA or protein"),
    ],
)
def test_a_bad_field_is_named(field, value, complaint):
    with pytest.raises(InputError, match=complaint):
        read_form((QUERY | {field: value}).items(), NAMES)


@FUZZ
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*QUERY, "STOICHIOMETRY", "TARBALL_LOCATION"]),
            st.text() | st.text("ACGUMK>:\n\\n 12@.<"),
        )
    )
)
def test_any_fields_give_a_question_or_a_refusal(fields):
    with suppress(InputError):
        question = read_form([*fields, *QUERY.items()], NAMES)
        assert question.subunits and (question.target + question.reply_to).isprintable()


@FUZZ
@given(st.integers(0, 400), st.integers(0, 30), st.binary(max_size=30))
def test_any_damage_to_a_mail_gives_a_question_or_a_refusal(start, length, damage):
    content = bytes(query_mail(QUERY))
    mail = parse_mail(content[:start] + damage + content[start + length :])
    with suppress(InputError):
        assert read_form(fields_in_mail(mail, NAMES), NAMES).subunits


@pytest.mark.parametrize(
    ("queries", "open_paths"),
    [
        ({}, []),
        (BY_SECRET, [f"/query/{SECRET}"]),
        ({"allowed_addresses": ["127.0.0.0/8"]}, ["/query"]),
        ({"allowed_addresses": ["192.0.2.0/24"]}, []),
        (BY_SECRET | {"allowed_addresses": ["192.0.2.0/24"]}, []),
        (BY_SECRET | {"allowed_addresses": ["127.0.0.1"]}, [f"/query/{SECRET}"]),
    ],
)
async def test_the_endpoint_opens_only_as_configured(tmp_path, queries, open_paths):
    async with serving(tmp_path, queries=queries) as running:
        for path in ("/query", "/query/wrong", f"/query/{SECRET}"):
            reply = await running.client.post(path, data=QUERY, headers={"X-Forwarded-For": "192.0.2.7"})
            assert reply.status == (200 if path in open_paths else 404)
        assert list(running.season.records) == (["T1"] if open_paths else [])


async def test_get_form_and_file_upload_are_one_query(tmp_path):
    upload = FormData({name: value for name, value in QUERY.items() if name != "SEQUENCE"})
    upload.add_field("SEQUENCE", QUERY["SEQUENCE"].encode(), filename="T1.fasta")
    async with serving(tmp_path, queries=BY_SECRET) as running:
        path = f"/query/{SECRET}"
        assert (await running.client.get(path, params=QUERY)).status == 200
        assert (await running.client.post(path, data=QUERY)).status == 200
        assert (await running.client.post(path, data=upload)).status == 200
        assert (await running.client.post(path, data={"SEQUENCE": "M" * 1_001_000})).status == 413
    async with serving(tmp_path) as running:
        assert len(running.service.store.queries) == 1


async def test_a_reply_address_that_is_not_allowed_is_refused_with_an_alert(tmp_path):
    async with serving(tmp_path, queries=BY_SECRET) as running:
        for address in ("other@example.net", f"{MODELS}.example.net"):
            reply = await running.client.post(f"/query/{SECRET}", data=QUERY | {"REPLY-E-MAIL": address})
            assert reply.status == 400
            await running.alerted(address)
        assert not running.season.records


async def test_mail_queries_come_only_from_configured_senders_and_count_from_their_date(tmp_path, imap):
    sent = (now() - timedelta(hours=50)).replace(microsecond=0)
    imap.deliver(query_mail(QUERY | {"TARGET": "T0"}, sender=f'"queries{DOMAIN}" <stranger@example.net>'))
    imap.deliver(query_mail(QUERY, sent=sent.astimezone(timezone(timedelta(hours=-7)))))
    async with serving(tmp_path, mail=mail_section(imap=imap), queries={"senders": [DOMAIN]}) as running:
        (query,) = (await until(lambda: running.service.store.queries)).values()
        assert list(running.season.records) == ["T1"]
        assert query.expires == sent + timedelta(hours=72)
