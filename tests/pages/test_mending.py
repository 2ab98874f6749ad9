"""The operator's pages in Chromium: mending a target, uploads, the board, partners, mail and evaluation."""

import csv
import io
import re
import socket
from datetime import timedelta

import pytest

from metaserver.store.jobs import HealthRecord
from metaserver.store.records import now
from metaserver.structures.files import RawFile
from metaserver.web.views.partners import PartnerRow
from tests.pages.test_in_the_browser import choose_files
from tests.support.archives import tar
from tests.support.browser import DESKTOP, PHONE, expect, serious_violations, tab
from tests.support.daemon import TOKEN, Daemon, eventually
from tests.support.mail import free_port
from tests.support.other_protein import of_another_protein

REPLY_TO = "models@predictioncenter.org"
CONFIG = """
[server]
public = true

[mail]
address = "server@example.org"

[answers]
send = "dry-run"
provisional_minutes = 600

[partners.hanging]
kind = "http"
url = "http://127.0.0.1:{hanging}"
{calls}

[partners.gone]
kind = "http"
url = "http://127.0.0.1:{gone}"
{calls}
"""
CALLS = """timeout = 3000
submit_url = "{url}/jobs"
submit_json = { sequence = "{sequence}" }
job_id_at = "id"
poll_url = "{url}/jobs/{job_id}"
state_at = "status"
links_at = "models[].url"
"""


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """A daemon that answers queries, with one partner that never replies and one that isn't there."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = CONFIG.format(hanging=silent.getsockname()[1], gone=free_port(), calls=CALLS)
        with Daemon(tmp_path_factory.mktemp("season"), config, port=free_port()) as daemon:
            yield daemon


@pytest.fixture
def operator(browser, season):
    # A target's page may still refresh itself just after the target is removed.
    with tab(browser, season.url, tolerated=["409", "422", "400", "404"]) as page:
        yield page


def queried(season, name, pool):
    query = {"target": name, "reply_to": REPLY_TO, "sequence": pool.sequence}
    assert season.request("/api/queries", query)[0] == 200
    season.upload(name, pool.files[1:])
    season.ranking(name, models=11)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def assert_fits_and_is_accessible(page):
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    assert serious_violations(page) == {}


def test_a_correction_sends_only_what_was_changed(operator, season, pool):
    season.add_target("TYPO", pool.sequence[::-1], description="wrong", deadline="2100-01-01T00:00:30Z")
    season.post_files("/api/targets/TYPO/models", pool.files)
    operator.goto(f"{season.url}/targets/TYPO")
    operator.get_by_role("link", name="Edit").click()
    expect(operator.get_by_label("Deadline")).to_have_value(re.compile("2100-01-01|2099-12-31"))
    operator.get_by_label("Sequence").fill(f"T1234 a kinase\n{pool.sequence}")
    operator.get_by_label("Description").fill("")
    press(operator, "Save the changes")
    expect(operator.locator("#table tbody th")).to_have_count(12)
    row = season.get("/api/targets/TYPO")["summary"]
    assert (row["description"], row["deadline"], row["residues"]) == ("", "2100-01-01T00:00:30Z", 90)


def test_a_new_target_with_a_known_name_asks_first(operator, season, pool):
    queried(season, "LIVE", pool)
    before = season.get("/api/targets/LIVE")["summary"]["deadline"]
    press(operator, "New target")
    operator.get_by_label("Name", exact=True).fill("LIVE")
    operator.get_by_label("Sequence").fill(pool.sequence)
    operator.get_by_label("Deadline").fill("2020-01-01T12:00")
    for _ in range(2):  # Enter again confirms nothing
        with operator.expect_response(re.compile("/api/targets")):
            operator.get_by_label("Name", exact=True).press("Enter")
        expect(operator.locator("#new-target .outcome")).to_contain_text(
            re.compile("LIVE exists.*end the open query")
        )
    assert season.get("/api/targets/LIVE")["summary"]["deadline"] == before
    operator.get_by_label("Deadline").fill("2100-01-01T12:00")
    expect(operator.locator("#new-target .outcome")).to_be_empty()
    press(operator, "Add the target")
    press(operator, "Go on")
    expect(operator).to_have_url(f"{season.url}/targets/LIVE")
    assert season.get("/api/targets/LIVE")["summary"]["deadline"].startswith("2100")


def test_a_target_is_regrouped_closed_removed_and_restored(operator, season, pool):
    queried(season, "MEND", pool)
    operator.goto(f"{season.url}/targets/MEND/edit")
    assert_fits_and_is_accessible(operator)
    expect(operator.locator("#queries .badge")).to_have_text("waiting")
    sources = operator.locator("#sources tbody th")
    form = operator.get_by_role("form", name="Rename or merge a source")
    form.get_by_label("Source").select_option("delta")
    form.get_by_label("New name").fill("beta")
    press(operator, "Rename")
    expect(sources).to_have_text(["beta", "gamma", "alpha"])
    operator.get_by_label("Models", exact=False).last.select_option(label=["gamma_TS1", "gamma_TS2"])
    operator.get_by_label("Their server").fill("ours")
    press(operator, "Move")
    expect(sources).to_have_text(["beta", "alpha", "ours", "gamma"])
    press(operator, "Close MEND")
    expect(operator.locator("h1")).to_contain_text("closed")
    press(operator, "Reopen MEND")
    expect(operator.locator("#remove")).to_contain_text("cancels 1 open query")
    press(operator, "Remove MEND")
    operator.get_by_text("1 removed target").click()
    expect(operator.locator("#target-MEND")).to_have_count(0)
    press(operator, "Restore MEND")
    operator.locator("#target-MEND").get_by_role("link", name="MEND").click()
    expect(operator.locator("#heading")).to_contain_text("11 models from 4 sources (5 servers)")


def test_a_query_is_answered_now_and_its_mail_is_read_in_the_page(operator, season, pool):
    queried(season, "SOON", pool)
    operator.goto(f"{season.url}/targets/SOON")
    operator.get_by_role("link", name="its mail").click()
    press(operator, "Answer now SOON")
    operator.get_by_role("link", name="answer 1").click()
    expect(operator.locator("pre")).to_contain_text(re.compile(r"PFRMAT TS\s+TARGET SOON"))
    expect(operator.locator(".facts")).to_contain_text(REPLY_TO)
    assert_fits_and_is_accessible(operator)
    assert season.request(operator.url.removeprefix(season.url), token=None)[0] == 401
    assert season.request("/targets/SOON/edit", token=None)[0] == 401


def test_partners_that_hang_or_are_paused_are_shown_so(operator, season, pool):
    season.add_target("WAIT", pool.sequence)
    operator.goto(f"{season.url}/partners")
    expect(operator.locator("#partner-hanging")).to_contain_text(re.compile(r"waiting\s+no answer to a call"))
    expect(operator.locator("#partner-gone")).to_contain_text("127.0.0.1: the connection was refused")
    press(operator, "Pause gone")
    operator.goto(f"{season.url}/targets/WAIT")
    expect(operator.locator("#answer-awaited")).to_contain_text(
        re.compile(r"Awaiting hanging\s*\.\s+gone is paused")
    )
    assert "paused. " in operator.locator("#answer-awaited").text_content()  # a sentence may follow
    press(operator, "Resume gone")
    expect(operator.locator("#answer-awaited")).not_to_contain_text("paused")


@pytest.mark.parametrize("days", [-1, 1])
def test_a_partners_next_try_is_never_in_the_past(days):
    health = HealthRecord.model_construct(next_try=now() + timedelta(days))
    row = PartnerRow("slow", "http", "down", None, health, None, None, {}, [])
    assert row.next_try == (health.next_try if days > 0 else None)


def test_uploads_give_the_reason_and_a_result_goes_with_its_files(operator, season, pool):
    queried(season, "MINE", pool)
    members = {
        "a_full_data_0.json": b"{}",
        "terms.md": b"words",
        "a_model_0.pdb": of_another_protein(pool).files[0].content,
    }
    mutant = RawFile(
        "mutant.pdb", re.sub(rb"(?m)^(ATOM.{13})...( A  1[0-2])", rb"\1TRP\2", pool.files[0].content)
    )
    operator.goto(f"{season.url}/targets/MINE")
    outcome = operator.locator("#upload .outcome")
    press(operator, "Score my model")
    choose_files(operator, RawFile("other.tgz", tar(members)))
    for button in ("Add to the pool", "Score"):
        press(operator, button)
        expect(outcome.locator(".notice").first).to_contain_text("a_model_0.pdb: a model of another protein")
    choose_files(operator, mutant, pool.native)
    expect(outcome).to_be_empty()

    held = []
    operator.route(re.compile("/score"), lambda route: held.append(route))
    press(operator, "Score")
    expect(outcome.get_by_role("progressbar")).to_be_visible()
    eventually(lambda: operator.wait_for_timeout(20) or held)[0].continue_()
    expect(outcome).to_contain_text("differs from the target's sequence at 3 residues")
    expect(outcome).to_contain_text("native.pdb: not scored: a native structure")
    press(operator, "Add to the pool")
    expect(outcome).to_contain_text(re.compile("1 accepted.*differs from"))


@pytest.mark.parametrize("query", ["", "method=jury&", "range=10-60&"])
def test_score_gives_the_ranks_that_adding_does(daemon, pool, query):
    name = f"RANKS{query[:5]}"
    daemon.add_target(name, pool.sequence)
    daemon.upload(name, pool.files[:5])
    daemon.ranking(name, query, 5)
    files = [RawFile(f"run_{number}.pdb", file.content) for number, file in enumerate(pool.files[5:11])]
    _, scored = daemon.post_files(f"/api/targets/{name}/score?{query}", [*files, pool.files[0]])
    daemon.upload(name, [*files, pool.files[0]])
    added = {row["model"]: row for row in daemon.ranking(name, query, scored["among_if_added"])["models"]}
    assert len(scored["models"]) == 7
    for row in scored["models"]:
        assert (row["rank"], row["is_new"]) == (added[row["model"]]["rank"], row["model"] != "alpha_TS1")
        assert row["score_if_added"] == pytest.approx(added[row["model"]]["score"], abs=1e-4)


def test_the_board_on_a_phone_and_by_deadline(operator, season, pool):
    long = "DUE-" + "a-very-long-name-" * 3
    for name, days in ((f"{long}3", 3), ("DUE-past", -9), ("DUE-1", 1), ("DUE-never", None)):
        season.add_target(name, pool.sequence, deadline=days and (now() + timedelta(days)).isoformat())
    eventually(lambda: season.get("/api/targets/DUE-past")["summary"]["state"] == "closed")
    operator.set_viewport_size(PHONE)
    operator.goto(f"{season.url}/?q=DUE")
    names = operator.locator("#table tbody th")
    for order in (["DUE-1", f"{long}3"], [f"{long}3", "DUE-1"]):
        operator.get_by_role("link", name="Deadline").click()
        expect(names).to_have_text([*order, "DUE-never", "DUE-past"])
    for part in ("th", "time"):
        expect(operator.locator(f"#target-DUE-1 {part}")).to_be_in_viewport(ratio=1)
    expect(operator.locator("#table")).to_have_css("background-attachment", "local, scroll")  # more columns
    (header,) = csv.reader(io.StringIO(season.get("/api/targets?format=csv&q=nothing").decode()))
    assert header[0] == "id" and "sources" in header


def test_signing_in_returns_to_the_page(browser, season, pool):
    season.add_target("BACK", pool.sequence)
    with tab(browser) as page:
        page.goto(season.url)
        page.get_by_label("Find a target").fill("BACK")
        expect(page).to_have_url(f"{season.url}/?q=BACK")
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Sign in")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        expect(page).to_have_url(f"{season.url}/?q=BACK")


def test_a_target_leads_to_its_evaluation_whose_methods_sort(operator, season, pool):
    queried(season, "TRUE", pool)
    assert season.post_files("/api/targets/TRUE/truth", [pool.native])[0] == 200
    methods = season.get("/api/evaluation")["methods"]
    operator.goto(f"{season.url}/targets/TRUE")
    operator.get_by_role("link", name="its evaluation").click()
    expect(operator.locator("#target h2")).to_have_text("Methods on TRUE")
    expect(operator.locator(".menu a").first).to_have_attribute("href", re.compile("&target=TRUE$"))
    table = operator.get_by_role("region", name="Methods", exact=True)
    table.get_by_role("button", name="Pearson").click()
    shown = [methods[name]["pearson"] for name in table.locator("tbody th").all_inner_texts()]
    known = [round(value, 3) for value in shown if value is not None]
    assert known == sorted(known, reverse=True) and len(set(known)) > 1
    expect(table.locator("tbody tr").first.locator("td").nth(1)).to_contain_text("★")
    expect(operator.get_by_role("row", name="TRUE collecting").get_by_role("cell").nth(2)).to_have_text(
        "native"
    )
    assert_fits_and_is_accessible(operator)
    operator.goto(f"{season.url}/targets/TRUE/edit")
    press(operator, "Withdraw native.pdb")
    expect(operator.locator("#truth")).to_have_count(0)
    assert not season.get("/api/evaluation")["targets"]


def test_pages_that_poll_notice_that_the_daemon_is_down(browser, season):
    with tab(browser, season.url, tolerated=["ERR_"]) as page:
        outbox = page.context.new_page()
        outbox.goto(f"{season.url}/outbox")
        page.goto(f"{season.url}/partners")
        season.stop()
        for each in (page, outbox):
            expect(each.locator("#offline")).to_be_visible()
        press(page, "Reload config.toml")
        expect(page.locator("#toast")).to_contain_text("The daemon doesn't answer")
        season.start()
        for each in (page, outbox):
            expect(each.locator("#offline")).to_be_hidden()
