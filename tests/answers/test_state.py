from datetime import date, datetime, timedelta

import pytest

from metaserver.answers.state import Moment, QueryState, TargetFacts, expiry, target_state
from metaserver.config.answers import AnswersSection, Cameo, Casp
from metaserver.config.targets import CaspList
from metaserver.store.outbox import Message
from metaserver.store.queries import Progress, Query, SentPart
from metaserver.store.records import TargetRecord

at = datetime.fromisoformat
RECEIVED = at("2026-05-01T16:00Z")
HOUR = timedelta(hours=1)


def state_at(hours, mail=None, organiser="casp", record=None, quiet=0, at_start=0, models=5, **facts):
    """A query with 72 hours to go. With `mail`, it was answered at once, and the mail is in that state."""
    parts = {1: SentPart(digest="")} if mail else {}
    query = Query(
        id="q",
        kind="TS",
        organiser=organiser,
        target="T1",
        pool="T1",
        reply_to="models@example.org",
        source="HTTP",
        received=RECEIVED,
        expires=RECEIVED + 72 * HOUR,
        models_at_start=at_start,
        progress=Progress(acknowledged=True, answered=mail and RECEIVED, parts=parts),
    )
    messages = [Message(kind="answer", to="", subject="", part=1, state=mail)] if mail else []
    now = Moment(RECEIVED + hours * HOUR, hours * HOUR, hours * HOUR, quiet * HOUR)
    return QueryState(query, TargetFacts(record, models, **facts), messages, now, AnswersSection(send="mail"))


# In 2026, US daylight saving ran from 8 March to 1 November, and the EU's from 29 March.
@pytest.mark.parametrize(
    ("zone", "day", "utc"),
    [
        ("America/Los_Angeles", "2026-03-07", "20:00"),
        ("America/Los_Angeles", "2026-03-08", "19:00"),
        ("America/Los_Angeles", "2026-10-31", "19:00"),
        ("America/Los_Angeles", "2026-11-01", "20:00"),
        ("Europe/Zurich", "2026-03-28", "11:00"),
        ("Europe/Zurich", "2026-03-29", "10:00"),
    ],
)
def test_a_listed_date_ends_at_noon_in_the_organisers_zone(zone, day, utc):
    assert CaspList(round=17, time_zone=zone).deadline_on(date.fromisoformat(day)) == at(f"{day}T{utc}Z")


def test_72_hours_stay_72_when_the_clocks_change():
    received = at("2026-03-06T17:00Z").astimezone(CaspList(round=17).time_zone)
    assert expiry(Casp(), "TS", received) == at("2026-03-09T17:00Z")


@pytest.mark.parametrize(
    ("received", "closing"),
    [
        ("2026-02-28T03:10Z", "2026-03-04"),
        ("2026-03-04T08:59+09:00", "2026-03-04"),
        ("2026-03-03T16:00-08:00", "2026-03-11"),
    ],
)
def test_cameo_closes_on_wednesday_at_midnight_utc(received, closing):
    assert expiry(Cameo(), "TS", at(received)) == at(f"{closing}T00:00Z")


@pytest.mark.parametrize(
    ("listed", "extended", "deadline", "final"),
    [(75, False, 72, 70), (51, False, 51, 49), (99, True, 99, 97), (1, False, 1, 0.5)],
)
def test_the_earlier_deadline_counts_unless_the_list_extends_it(listed, extended, deadline, final):
    target = TargetRecord(id="T1", deadline=RECEIVED + listed * HOUR, extended=extended)
    times = state_at(0, record=target)
    assert (times.deadline, times.final) == (RECEIVED + deadline * HOUR, RECEIVED + final * HOUR)


@pytest.mark.parametrize(
    ("fields", "hours", "awaited", "answered", "state"),
    [
        ({}, 99, False, False, "collecting"),
        ({}, 101, False, False, "closed"),
        ({}, 101, True, False, "collecting"),
        ({"state": "closed"}, 1, False, False, "closed"),
        ({"deadline": RECEIVED + 5 * HOUR}, 4, False, True, "answered"),
        ({"deadline": RECEIVED + 5 * HOUR}, 6, False, True, "closed"),
        ({"deadline": RECEIVED + 5 * HOUR, "closes": RECEIVED + 7 * HOUR}, 6, False, True, "answered"),
        ({"deadline": RECEIVED + 5 * HOUR, "state": "closed"}, 4, False, False, "collecting"),
        ({"deadline": RECEIVED - HOUR}, 0, False, False, "collecting"),
        ({"deadline": RECEIVED + 5 * HOUR, "state": "evaluated"}, 6, False, True, "evaluated"),
        ({"deadline": RECEIVED + 5 * HOUR, "state": "evaluated"}, 4, False, False, "collecting"),
        ({"state": "evaluated"}, 1, False, False, "evaluated"),
        ({"cancelled": True}, 1, True, True, "closed"),
    ],
)
def test_a_targets_state_follows_its_deadline(fields, hours, awaited, answered, state):
    record = TargetRecord(id="T1", created=RECEIVED, **fields)
    assert target_state(record, RECEIVED + hours * HOUR, 100 * HOUR, awaited, answered) == state


SLOW = {"awaited": ["slow"], "has_jobs": True}
CAMEO = {"organiser": "cameo"}


@pytest.mark.parametrize(
    ("hours", "facts", "name", "action", "reason"),
    [
        (0.9, SLOW, "waiting", None, "waiting for slow, until 2026-05-01 17:00 UTC"),
        (1.1, SLOW, "waiting", "answer", "the models are being scored"),
        (0.1, {"has_jobs": True}, "waiting", "answer", "the models are being scored"),
        (0.1, {}, "waiting", "answer", "the models are being scored"),
        (9, {"models": 0}, "waiting", None, "no model has come"),
        (5.9, {"mail": "sent"}, "provisional", None, None),
        (6.1, {"mail": "sent"}, "provisional", "answer", None),
        (1, {"mail": "queued"}, "queued", None, None),
        (1, {"mail": "bounced"}, "undelivered", None, None),
        (1, {"mail": "superseded"}, "waiting", "answer", None),
        (73, {"mail": "sent"}, "answered", None, None),
        (73, {"mail": "expired"}, "missed", None, None),
        (1, {"record": TargetRecord(id="T1", cancelled=True)}, "cancelled", None, None),
        (69, CAMEO | SLOW, "waiting", None, "waiting for slow, until 2026-05-04 14:00 UTC"),
        (71, CAMEO | SLOW, "waiting", "answer", "the models are being scored"),
        (
            5,
            CAMEO | {"quiet": 0.9},
            "waiting",
            None,
            "waiting for more models, until none has come for 60 min",
        ),
        (5, CAMEO | {"quiet": 1.1}, "waiting", "answer", "the models are being scored"),
        (0.1, CAMEO | {"at_start": 5}, "waiting", "answer", "the models are being scored"),
        (71, CAMEO | {"mail": "sent"}, "answered", None, None),
        (69, CAMEO | {"mail": "failed"}, "undelivered", None, None),
        (71, CAMEO | {"mail": "failed"}, "undelivered", "answer", None),
    ],
)
def test_a_querys_state_under_default_settings(hours, facts, name, action, reason):
    state = state_at(hours, **facts)
    assert (state.name, state.action, state.reason) == (name, action, reason)
