"""The pages as a reader uses them, in Chromium."""

import re
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from metaserver.structures.files import RawFile
from tests.support.browser import DESKTOP, PHONE, expect, serious_violations, settle, tab
from tests.support.daemon import Daemon
from tests.support.mail import free_port

COLOURS_DRAWN = """canvas => {
    const copy = new OffscreenCanvas(100, 100).getContext("2d");
    copy.drawImage(canvas, 0, 0, 100, 100);
    return new Set(new Uint32Array(copy.getImageData(0, 0, 100, 100).data.buffer)).size;
}"""
TEXT_EDGES = """cells => cells.map(cell => {
    const text = new Range();
    text.selectNodeContents(cell);
    return [text.getBoundingClientRect().left, text.getBoundingClientRect().right];
})"""


def names_on(page):
    return page.locator("#table tbody th")


def names_in(ranking):
    return [row["model"] for row in ranking["models"]]


def query_of(page):
    return parse_qs(urlsplit(page.evaluate("location.href")).query)


def choose_files(page, *files):
    payloads = [{"name": file.path, "mimeType": "text/plain", "buffer": file.content} for file in files]
    page.get_by_label("Files").set_input_files(payloads)


def test_an_arrival_changes_the_table_and_keeps_the_readers_place(page, daemon, target, pool):
    page.goto(f"{daemon.url}/targets/{target}")
    page.get_by_role("link", name="Model", exact=True).click()
    expect(names_on(page)).to_have_text(sorted(file.path for file in pool.files[1:]))
    tick = page.get_by_label("Superpose gamma_TS2")
    tick.check()
    expect(page.locator("#leaders-legend")).to_have_text("gamma_TS2")
    settle(page)
    page.evaluate("window.neverReloaded = true; scrollTo(0, 40)")

    daemon.upload(target, pool.files[:1])

    expect(names_on(page)).to_have_text(sorted(file.path for file in pool.files))
    settle(page)
    expect(tick).to_be_checked()
    expect(tick).to_be_focused()
    assert page.evaluate("[window.neverReloaded, scrollY]") == [True, 40]


def test_the_ranking_follows_the_jury_and_the_url_holds_it(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO")
    page.get_by_role("combobox", name="Method").select_option("jury")
    page.get_by_label("alpha", exact=True).uncheck()
    page.get_by_label("beta", exact=True).uncheck()
    page.get_by_role("combobox", name="Models").select_option("first")
    wanted = daemon.ranking("MONO", "method=jury&servers=delta,gamma&models=first")
    assert names_in(wanted) != names_in(daemon.ranking("MONO", "method=jury"))

    expect(page.locator("td.ordering")).to_have_text([f"{row['score']:.1f}" for row in wanted["models"]])
    assert query_of(page) == {"method": ["jury"], "servers.except": ["alpha", "beta"], "models": ["first"]}
    page.reload()
    expect(names_on(page)).to_have_text(names_in(wanted))
    expect(page.get_by_label("alpha", exact=True)).not_to_be_checked()


def test_a_strangers_plugin_gets_controls(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO?method=stranger")
    expect(page.get_by_role("combobox", name="Pooling").locator("option")).to_have_text(["mean", "median"])
    expect(page.get_by_label("Power")).to_have_attribute("max", "4")
    page.get_by_role("combobox", name="Upside down").select_option("true")
    expect(names_on(page)).to_have_text(names_in(daemon.ranking("MONO", "method=stranger"))[::-1])
    page.get_by_role("spinbutton", name="Range").fill("0.001")
    expect(page.locator("td.ordering")).to_have_text(["0.001"] * 12)
    assert query_of(page)["method.range"] == ["0.001"]
    assert "method.range=0.001" in page.locator("#table tbody a").first.get_attribute("href")
    page.get_by_label("Power").fill("9")
    expect(page.locator("#notes")).to_contain_text("stranger.power: Input should be less than or equal to 4")


def test_a_range_is_scored_in_the_background(page, daemon, target):
    page.goto(f"{daemon.url}/targets/{target}")
    page.get_by_label("Residues").fill("11-50")
    page.keyboard.press("Enter")
    expect(page.locator("#answer-take")).to_contain_text("on residues 11-50")
    wanted = daemon.ranking(target, "range=11-50")
    expect(page.locator("td.ordering")).to_have_text([f"{row['score']:.3f}" for row in wanted["models"]])


def test_rows_keep_their_columns_when_one_goes(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO")
    settle(page)
    page.get_by_label("Residues").fill("500-600")
    page.keyboard.press("Enter")
    expect(page.locator("#notes")).to_contain_text("residues run from 1 to 90")
    expect(page.locator("#table tbody td:last-child")).to_have_text([""] * 12)


def test_the_keyboard_keeps_its_place_on_the_last_page(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO?per_page=5")
    page.get_by_role("link", name="Last").press("Enter")
    expect(names_on(page)).to_have_text(names_in(daemon.ranking("MONO"))[10:])
    expect(page.locator("#table")).to_be_focused()


def test_my_model_is_scored_and_kept_only_when_added(page, daemon, target, pool):
    before = daemon.ranking(target)
    _, hearing = daemon.post_files(f"/api/targets/{target}/score", pool.files[:1])
    page.goto(f"{daemon.url}/targets/{target}")
    page.get_by_role("button", name="Score my model").click()
    choose_files(page, pool.files[0], RawFile("empty.pdb", b"END\n"))
    page.get_by_role("button", name="Score", exact=True).click()

    expect(page.locator("#outcome tbody")).to_contain_text(f"{hearing['models'][0]['rank']} of 12")
    expect(page.locator("#outcome")).to_contain_text("empty.pdb")
    assert daemon.ranking(target) == before

    page.get_by_role("button", name="Add to the pool").click()
    expect(names_on(page)).to_have_count(12)


def test_a_new_target_comes_from_the_form(browser, daemon, pool):
    with tab(browser, daemon.url, tolerated=["400"]) as page:
        page.get_by_role("button", name="New target").click()
        page.get_by_label("Name", exact=True).fill("FORM1")
        page.get_by_label("Sequence").fill("ACGGACGGACGG")
        page.get_by_label("Deadline").fill("2100-01-01T12:00")
        page.get_by_role("button", name="Add the target").click()
        expect(page.locator("#new-target .outcome")).to_contain_text("could be RNA")

        page.get_by_label("Sequence").fill(f">mine\n{pool.sequence.lower()}")
        page.get_by_role("button", name="Add the target").click()
        expect(page.locator("#no-models")).to_be_visible()
        expect(page.locator("#heading")).to_contain_text(re.compile(r"deadline in \d+ d"))

        daemon.upload("FORM1", pool.files[:2])
        expect(page.locator("#answer-trust")).to_contain_text("Consensus means little")
        settle(page)


def test_the_pictures_draw_and_the_keyboard_finds_a_residue(page, daemon, pool):
    page.goto(f"{daemon.url}/targets/MONO")
    settle(page)
    for picture in ("#leaders", "#heat"):
        assert page.locator(f"{picture} canvas").evaluate(COLOURS_DRAWN) > 20

    page.locator("#answer-take a").press("Enter")
    expect(page.locator("#structure")).to_have_attribute("data-state", "drawn")
    assert page.locator("#structure canvas").evaluate(COLOURS_DRAWN) > 20
    page.get_by_role("slider").press("End")
    expect(page.locator("#residue-readout")).to_contain_text(f"{pool.sequence[-1]}90 · expected lDDT")
    assert page.locator("#structure").evaluate("element => element.viewer.shapes.filter(Boolean).length") == 1


def test_the_alignments_letters_stand_in_columns(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO/models/1")
    edges = page.locator("td.letters .along").evaluate_all(TEXT_EDGES)
    assert len(edges) > 2
    assert np.ptp(edges, axis=0).max() < 1


def test_the_operator_pauses_a_partner_and_excludes_a_model(page, daemon, target):
    page.goto(f"{daemon.url}/partners")
    page.get_by_role("button", name="Pause inbox").click()
    page.get_by_role("button", name="Resume inbox").click()
    expect(page.get_by_role("button", name="Pause inbox")).to_be_visible()

    leader = daemon.ranking(target)["models"][0]
    page.goto(f"{daemon.url}/targets/{target}/models/{leader['number']}")
    page.get_by_role("button", name="Exclude").click()
    expect(page.locator("h1")).to_contain_text("excluded")
    assert leader["model"] not in names_in(daemon.ranking(target))
    page.get_by_role("button", name="Put back").click()
    daemon.ranking(target, models=11)


def test_a_page_recovers_after_a_restart(browser, tmp_path, pool):
    with (
        Daemon(tmp_path, port=free_port()) as daemon,
        tab(browser, daemon.url, tolerated=["net::ERR"]) as page,
    ):
        expect(page.locator("#board")).to_contain_text("No targets yet")
        expect(page.locator("#connection")).to_have_text("Live")
        assert daemon.stop() == 0
        expect(page.locator("#connection")).to_have_text("Reconnecting…")
        daemon.start().add_target("LATER", pool.sequence)
        expect(page.locator("#board")).to_contain_text("LATER")
        expect(page.locator("#connection")).to_have_text("Live")


def test_a_report_stands_alone(browser, tmp_path, pool):
    report = tmp_path / "report.html"
    command = [sys.executable, "-m", "metaserver", "rank", pool.write(tmp_path / "pool"), "--format", "tsv"]
    table = subprocess.check_output([*command, "--report", report], text=True)
    with tab(browser) as page:
        page.goto(report.as_uri())
        settle(page)
        expect(names_on(page)).to_have_text([line.split("\t")[1] for line in table.splitlines()[1:]])
        assert page.locator("#leaders canvas").evaluate(COLOURS_DRAWN) > 20
        assert serious_violations(page) == {}

        ranked = names_on(page).all_inner_texts()
        page.get_by_role("button", name="Model").click()
        expect(names_on(page)).to_have_text(sorted(ranked))
        page.get_by_role("button", name="#").dblclick()
        expect(names_on(page)).to_have_text(ranked[::-1])


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/partners", "/tutorial", "/evaluation", "/outbox"),
        *("/targets/MONO?method=jury", "/targets/DIMER/models/1", "/targets/BARE"),
    ],
)
def test_pages_are_accessible_and_fit_the_screen(page, daemon, path):
    page.goto(daemon.url + path)
    settle(page)
    for scheme, screen in (("light", DESKTOP), ("dark", PHONE)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(screen)
        assert serious_violations(page) == {}
        assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]
