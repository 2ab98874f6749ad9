from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metaserver.collection.target_list.rows import read_target_list
from metaserver.config.targets import CaspList
from metaserver.errors import InputError
from metaserver.store.records import now
from metaserver.structures.target import Subunit
from metaserver.testing.partners import LoopbackPartner
from tests.support.answering import POOL, serving
from tests.support.collecting import until
from tests.support.organisers import LIST_HEADER
from tests.support.outside import shared

SOON, LATER = (now().date() + timedelta(days) for days in (2, 6))
LIST = f"{LIST_HEADER}\nT1;Prot;40;A2 ;2026-05-01;2026-05-04;2026-05-15;-;-;One; <em>two</em> 8bwd\n"


def row(target, kind="Prot", state="A1", expiry=SOON, cancelled="-", description="A protein"):
    return f"{target};{kind};40;{state};2026-05-01;{expiry};{LATER};{LATER};{cancelled};{description}"


def following(site):
    casp = {"round": 17, "url": site.url, "poll_interval": 0.05, "requests_per_minute": 60_000}
    return {"targets": {"casp": casp | {"time_zone": "UTC"}}}


def noon(day):
    return datetime(day.year, day.month, day.day, 12, tzinfo=UTC)


def test_the_real_lists_are_read_whole():
    lists = [
        read_target_list(file.read_bytes()) for file in sorted(shared("samples/casp").glob("*list*.csv"))
    ]
    assert [(len(each.rows), each.unreadable) for each in lists] == [(301, {}), (12, {}), (13, {})]
    rows = {row.id: row for each in lists for row in each.rows}
    assert (rows["T1201"].server_expiry, rows["T1201"].qa_expiry) == (date(2024, 5, 4), date(2024, 5, 18))
    assert rows["T1361"].description.endswith("(PfBDP1-BRD); Q8IJ72")
    assert rows["T1396"].cancelled and rows["T1201"].entry_date == date(2024, 5, 1)
    codes = {name: rows[name].pdb_codes for name in ("T1201", "R1209", "T2455", "H1312")}
    assert codes == {"T1201": ("8bwd",), "R1209": ("9c2k",), "T2455": ("9yv2",), "H1312": ()}
    assert not {"2b11", "7508"} & {code for row in rows.values() for code in row.pdb_codes}


@pytest.mark.parametrize(
    "text", [LIST, f"\ufeff{LIST}", LIST.replace("\n", "\r\n"), f"Targets\n\n{LIST}\n;;;\n{LIST_HEADER}"]
)
def test_a_list_reads_the_same_however_it_was_saved(text):
    listing = read_target_list(text.encode())
    (only,) = listing.rows
    assert (only.stoichiometry, only.description, only.qa_expiry) == ("A2", "One; two 8bwd", None)
    assert not listing.unreadable


def test_a_bad_row_costs_no_other():
    listing = read_target_list(f"{LIST}{row('T2', expiry='05/04/2026')}\nT3;Prot;4".encode())
    assert len(listing.rows) == 1
    assert "'05/04/2026'" in listing.unreadable["T2"] and "3 of the 10 columns" in listing.unreadable["T3"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(LIST)), st.integers(0, 20), st.binary() | st.text("0129-;\n<&#x").map(str.encode))
def test_any_damage_gives_rows_or_a_refusal(start, length, damage):
    content = LIST.encode()
    with suppress(InputError):
        for each in read_target_list(content[:start] + damage + content[start + length :]).rows:
            assert each.id and all(len(code) in (4, 12) for code in each.pdb_codes)
            CaspList(round=17).deadline_on(each.server_expiry)


async def test_targets_are_added_or_skipped_with_a_reason(tmp_path, site):
    others = [
        row("R1202", "NucA"),
        row("E3"),
        row("T4", cancelled=SOON),
        row("M5", "Hybrid"),
        row("T6"),
        row("T7"),
    ]
    site.publish_list(*others, row("H1", state="A2B1"))
    site.publish_sequence("H1", ">H1 subunit 1\nMKVLATEE\n>H1 subunit 2\nGSHWPLLR\n")
    site.publish_sequence("M5", ">M5\nGGGCCAGCGACC\n")
    site.publish_sequence("R1202", ">R1202\nGGGCCAGCGACC\n")
    site.publish_sequence("T6", "No such target")
    async with serving(tmp_path, **following(site)) as running:
        record = await until(lambda: running.season.records.get("H1"))
        assert record.subunits == (Subunit("MKVLATEE", 2), Subunit("GSHWPLLR", 1))
        assert (record.deadline, record.qa_deadline) == (noon(SOON), noon(LATER))
        rna = await until(lambda: running.season.records.get("R1202"))
        assert rna.subunits == (Subunit("GGGCCAGCGACC", 1, "rna"),)
        reasons = {
            "E3": "special",
            "T4": "cancelled",
            "M5": "could be RNA",
            "T6": "FASTA",
            "T7": "404",
        }
        assert all(words in running.service.follower.skipped[name] for name, words in reasons.items())

        site.publish_sequence("T7", ">T7\nMKVLATEE\n")
        await until(lambda: "T7" in running.season.records and "T7" not in running.service.follower.skipped)
        assert set(running.season.records) == {"H1", "R1202", "T7"}
        assert sum("target=H1" in visit for visit in site.visits) == 1


async def test_changes_to_a_row_are_followed_and_an_outage_changes_nothing(tmp_path, site):
    site.publish_list(row("T1", state="UNK"))
    site.publish_sequence("T1", f">T1\n{POOL.sequence}\n")
    async with (
        LoopbackPartner(pending_for_ever=True) as partner,
        serving(tmp_path, partners={"one": partner.section()}, **following(site)) as running,
    ):
        records, health = running.season.records, running.service.follower.health.record
        await until(lambda: partner.submissions)
        query = await running.ask()
        assert running.service.state_of(query).deadline == noon(SOON)

        site.pages["/casp17/targetlist.cgi?type=csv"] = b"<html>Back soon</html>"
        await until(lambda: health.status == "down")
        site.publish_list(row("T1", state="A2", expiry=LATER))
        await until(lambda: records["T1"].subunits[0].copies == 2 and health.status == "up")
        assert running.service.state_of(query).deadline == noon(LATER)

        site.publish_list(row("T1", state="A2", expiry=LATER, cancelled=SOON, description="It 9abc, 9ABD"))
        await until(lambda: records["T1"].state == "closed")
        assert records["T1"].pdb_codes == ("9abc", "9abd")
        await running.reaches("cancelled")
        await until(lambda: not running.service.collector.jobs_of("T1")[0].is_active)
