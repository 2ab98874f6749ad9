"""A complex's pages, on the demo's dimer with a binder and on an antibody whose poses are plain."""

import re

import gemmi
import numpy as np
import pytest

from metaserver.testing.pools import simulated_complex
from tests.support.browser import DESKTOP, PHONE, expect, serious_violations, settle
from tests.support.docked import ANTIGEN, HEAVY, LIGHT, antibody, as_files, three_poses
from tests.support.pae import with_pae

CHAINS_DRAWN = """() => {
    const {viewer} = document.getElementById("leaders");
    return viewer.models.map((model) => [...new Set(model.selectedAtoms({}).map((atom) => atom.chain))].sort());
}"""


@pytest.fixture(scope="module")
def fab(daemon):
    """Four models have the antigen on top, two below and one at the end. Two of them come with a PAE."""
    files = as_files(three_poses())
    length = len(HEAVY + LIGHT + ANTIGEN)
    sure, unsure = np.full((length, length), 2.0), np.full((length, length), 2.0)
    unsure[: len(ANTIGEN), len(ANTIGEN) :] = unsure[len(ANTIGEN) :, : len(ANTIGEN)] = 25
    daemon.add_target("FAB", f">H\n{HEAVY}\n>L\n{LIGHT}\n>A\n{ANTIGEN}\n", stoichiometry="A1B1C1")
    daemon.upload("FAB", files[2:])
    daemon.upload("FAB", [*with_pae(files[0], 1, unsure, iptm=0.31), *with_pae(files[1], 2, sure, iptm=0.88)])
    daemon.ranking("FAB", models=7)
    return f"{daemon.url}/targets/FAB"


def test_the_demos_complex_has_a_sure_and_a_doubtful_interface(page, daemon):
    pool = simulated_complex(30, 6, seed=3)
    daemon.add_target("BINDER", pool.sequence, stoichiometry="A2B1")
    daemon.upload("BINDER", pool.files)
    daemon.ranking("BINDER", models=30)
    page.goto(f"{daemon.url}/targets/BINDER")
    settle(page)
    rows = daemon.get("/api/targets/BINDER/ranking?by=interface&page=1&per_page=1")["rows"]
    chances = {row["chains"]: f"{row['probability']:.2f}" for row in rows}
    expect(page.locator("#interfaces tbody .badge")).to_have_text(
        [f"Probably wrong · {chances['A:C']}", f"Probably right · {chances['A:B']}"]
    )
    assert page.locator("#interfaces").bounding_box()["y"] < page.locator("#answers").bounding_box()["y"]

    page.get_by_role("link", name="Rank on A,B:C").click()
    expect(page.locator("#leaders-title")).to_contain_text(re.compile("[Pp]oses"))
    for screen in (DESKTOP, PHONE):
        page.set_viewport_size(screen)
        assert serious_violations(page) == {}
        assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]


def test_grouped_chains_are_ranked_on_and_their_poses_share_a_receptor(page, daemon, fab):
    page.goto(fab)
    page.get_by_role("button", name="Group chains").click()
    page.get_by_role("group", name="Chain H").get_by_label("Side 1").check()
    page.get_by_role("button", name="Rank on it").click()
    expect(page.locator("#grouping")).to_contain_text("at least one chain on each side")
    page.get_by_role("group", name="Chain L").get_by_label("Side 1").check()
    page.get_by_role("group", name="Chain A").get_by_label("Side 2").check()
    page.get_by_role("button", name="Rank on it").click()

    wanted = daemon.ranking("FAB", "interface=H,L:A", 7)["models"]
    expect(page.locator("td.ordering")).to_have_text([f"{row['score']:.3f}" for row in wanted])
    expect(page.get_by_role("textbox", name="Interface")).to_have_value("H,L:A")
    settle(page)
    assert page.locator("#interfaces tbody th").all_inner_texts() == ["H,L:A", "H:L"]
    assert re.findall(r"Pose \d, (\d)", page.locator("#leaders-legend").inner_text()) == ["4", "2", "1"]
    assert page.evaluate(CHAINS_DRAWN) == [["A", "H", "L"], ["A"], ["A"]]

    page.go_back()
    expect(page.get_by_role("textbox", name="Interface")).to_have_value("")
    expect(page.locator("#leaders-title")).to_have_text("Leaders superposed")


def test_poses_are_superposed_on_the_receptor_alone(daemon):
    """H is the longer side of H:A, but the antigen is all but as long, so a fit of both could follow either."""
    turned = gemmi.read_pdb_string(antibody("bottom", 2))
    turned[0].transform_pos_and_adp(
        gemmi.Transform(gemmi.Mat33([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), gemmi.Vec3(30, 0, 0))
    )
    daemon.add_target("TURNED", f">H\n{HEAVY}\n>L\n{LIGHT}\n>A\n{ANTIGEN}\n", stoichiometry="A1B1C1")
    daemon.upload("TURNED", as_files({"alpha_TS1": antibody("top", 1), "beta_TS1": turned.make_pdb_string()}))
    daemon.ranking("TURNED", "interface=H:A", 2)
    drawn = daemon.get("/api/targets/TURNED/backbones?interface=H:A")
    (receptor,), (ligand,) = drawn[0]["pose"]["receptor"], drawn[0]["pose"]["ligand"]

    def apart(chain):
        one, other = (gemmi.read_pdb_string(each["text"])[0][chain] for each in drawn)
        return np.mean([a["CA"][0].pos.dist(b["CA"][0].pos) for a, b in zip(one, other, strict=True)])

    assert apart(receptor) < 2 and apart(ligand) > 20


def test_the_table_has_the_models_own_scores_and_sorts_by_them(page, daemon, fab):
    page.goto(fab)
    page.get_by_role("link", name="ipSAE").click()
    expect(page.locator("th[aria-sort]")).to_have_text("ipSAE")
    rows = daemon.get("/api/targets/FAB/ranking?score=iptm,ipsae&sort=-ipsae")["rows"]
    assert [row["iptm"] for row in rows] == pytest.approx([0.88, 0.31, *[None] * 5])
    assert rows[0]["ipsae"] > rows[1]["ipsae"] == 0
    headings = page.locator("#table thead th").all_inner_texts()
    for heading, key in (("Interface", "probability"), ("ipTM", "iptm"), ("ipSAE", "ipsae")):
        cells = page.locator(f"#table tbody tr > :nth-child({headings.index(heading) + 1})")
        shown = [row[key] and min(max(row[key], 0.01), 0.99) for row in rows]
        expect(cells).to_have_text(["–" if value is None else f"{value:.2f}" for value in shown])
