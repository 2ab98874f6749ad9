"""A screen's report: its grid, its PAE plots, and the page in a browser."""

import base64
from dataclasses import fields

import numpy as np

import metaserver
from metaserver.store.records import ScreenRow
from metaserver.web.screen_report import screen_report
from metaserver.web.views import pae
from metaserver.web.views.screen_grid import bait_by_prey
from tests.structures.files import SEQUENCE, write
from tests.support.browser import PHONE, chromium, expect, serious_violations, settle, tab
from tests.support.screens import PREYS, job, jobs


def grid(**targets):
    blank = dict.fromkeys(field.name for field in fields(ScreenRow))
    rows = [ScreenRow(**blank | {"target": name, "sequences": tuple(own)}) for name, own in targets.items()]
    found = bait_by_prey(rows)
    return found and (
        found.baits,
        {prey: [cell and cell.target for cell in row] for prey, row in found.preys},
    )


def test_the_grid_names_its_sides_from_the_jobs():
    assert grid(
        fold_a_x="AX", fold_a_y="AY", fold_b_x="XB", fold_a_z="AZ", fold_b_z="BZ", fold_b_w="BW", fold_a="A"
    ) == (
        ["a", "b"],
        {
            "x": ["fold_a_x", "fold_b_x"],
            "y": ["fold_a_y", None],
            "z": ["fold_a_z", "fold_b_z"],
            "w": [None, "fold_b_w"],
        },
    )


def test_chains_that_always_come_together_are_one_partner():
    assert grid(fab_x="HLX", fab_y="HLY") == (["fab"], {"x": ["fab_x"], "y": ["fab_y"]})


def test_unrelated_targets_make_no_grid():
    assert grid(one="AB", two="CD", three="E") is None


def test_a_large_pae_is_averaged(tmp_path, monkeypatch):
    pool = metaserver.load_pool(write(tmp_path, job("x", PREYS["weak"], 0.3)))
    monkeypatch.setattr(pae, "MOST_CELLS", 12)
    plot = pae.pae_plot(pool.pool.engine, pool.models[0], pool.target)
    cells = np.frombuffer(base64.b64decode(plot.cells), np.uint8).reshape(12, 12) / 4
    # 2 Å within a chain and 21 between. Of the eighth cell's 8 residues, 4 are the bait's.
    assert (plot.step, plot.labels[8], plot.chains) == (8, "B:5", [("A", len(SEQUENCE)), ("B", 30)])
    assert cells[0].tolist() == [2] * 7 + [11.5] + [21] * 4


def test_the_page_sorts_filters_and_draws(tmp_path):
    files = jobs() | job("bait_<b>", PREYS["weak"][::-1], 0.2)
    (report := tmp_path / "report.html").write_text(
        screen_report(metaserver.screen(write(tmp_path / "s", files)))
    )
    with chromium() as browser, tab(browser) as page:
        page.goto(report.as_uri())
        settle(page)
        names = page.locator(".ranking tbody th:visible")
        page.get_by_role("button", name="Target", exact=True).click()
        expect(names).to_have_text([f"fold_bait_{name}" for name in ("<b>", "none", "strong", "weak")])
        page.locator("#filter").fill("WEAK")
        expect(names).to_have_text(["fold_bait_weak"])
        names.get_by_role("link").click()
        expect(page.locator("[data-about]:visible h3")).to_contain_text("fold_bait_weak")
        page.locator("#pae canvas").hover(position={"x": 3, "y": 380})
        expect(page.locator(".pae-readout")).to_contain_text("21.0 Å at A:1, when superposed on B:")
        expect(page.locator("#grid .cell")).to_have_count(4)
        assert serious_violations(page) == {}
        page.set_viewport_size(PHONE)
        page.wait_for_function(f"document.documentElement.scrollWidth <= {PHONE['width']}")
