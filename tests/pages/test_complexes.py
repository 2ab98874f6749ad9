"""A complex's pages, on the demo's dimer with a binder and on an antibody whose poses are plain."""

import re

import gemmi
import numpy as np
import psutil
import pytest

from metaserver.demo import demo_pools
from metaserver.web.templating import environment
from tests.support.browser import DESKTOP, PHONE, expect, serious_violations, settle, tab
from tests.support.docked import ANTIGEN, HEAVY, LIGHT, antibody, as_files, three_poses
from tests.support.pae import with_pae
from tests.support.pools import tsv_rows

CHAINS_DRAWN = """() => {
    const {viewer} = document.getElementById("leaders");
    const chainsOf = (model) => [...new Set(model.selectedAtoms({}).map((atom) => atom.chain))].sort();
    return viewer.models.map(chainsOf);
}"""
LABELS = "document.getElementById('leaders').viewer.labels.map((label) => label.text)"
LABELS_BESIDE_A_PEPTIDE = """() => {
    const {viewer} = document.getElementById("leaders");
    const [model] = viewer.models;
    model.removeAtoms(model.selectedAtoms({chain: "B", predicate: (atom) => atom.resi > 8}));
    labelChains(viewer);
    return Object.fromEntries(viewer.labels.map((label) => [label.text, label.getStyle().screenOffset.y]));
}"""
MARKED = "document.getElementById('structure').viewer.shapes.filter(Boolean).length"
SPHERES = """document.getElementById("structure").viewer.selectedAtoms({})
    .filter((atom) => atom.style.sphere).map((atom) => [atom.chain, atom.resi])"""
OVERLAY = "element => getComputedStyle(element, '::after').backgroundImage"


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
    pool = demo_pools()["SIM3"]
    daemon.add_target("BINDER", pool.sequence, stoichiometry="A2B1")
    for server in range(6):
        daemon.upload("BINDER", pool.files[server::6], f"server-{server}")
    daemon.ranking("BINDER", models=30)
    page.goto(f"{daemon.url}/targets/BINDER")
    settle(page)
    rows = daemon.get("/api/targets/BINDER/ranking?by=interface&page=1&per_page=1")["rows"]
    chances = {row["chains"]: f"{row['probability']:.2f}" for row in rows}
    expect(page.locator("#interfaces tbody .badge")).to_have_text(
        [f"Probably wrong · {chances['A:C']}", f"Probably right · {chances['A:B']}"]
    )
    assert page.locator("#interfaces").bounding_box()["y"] < page.locator("#answers").bounding_box()["y"]
    expect(page.locator("#answer-take dl")).to_contain_text(re.compile(rf"Weakest link\s*{chances['A:C']}"))
    assert sorted(page.evaluate(LABELS)) == ["A", "B", "C"]
    assert "–" not in page.locator("#table tbody").inner_text()  # ipTM and ipSAE are there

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
    expect(page.locator("#leaders-title")).to_have_text("Leaders of 3 clusters")
    assert re.findall(r"Cluster \d, (\d)", page.locator("#leaders-legend").inner_text()) == ["4", "2", "1"]
    assert page.evaluate(CHAINS_DRAWN) == [["A", "H", "L"]] * 3
    expect(page.locator("#heat-readout")).to_contain_text("All 7 models, in 3 clusters")


def test_only_a_contact_less_sure_than_the_weakest_link_is_explained():
    spare = environment.get_template("parts/chain_map.html").module.spare
    chances = {"A:C": 0.18, "B:C": 0.77, "A:B": 0.94}
    contacts = [{"name": name, "estimate": {"probability": chance}} for name, chance in chances.items()]
    assert ">A:C is less sure than the weakest link" in spare({"contacts": contacts}, {"probability": 0.77})
    assert not spare({"contacts": contacts[1:]}, {"probability": 0.77}).strip()


def test_a_rival_cluster_is_drawn_in_place_of_copies_of_the_leader_once_it_arrives(page, daemon):
    texts = three_poses()
    rival = {name: texts.pop(name) for name in ("delta_TS1", "zeta_TS1", "eta_TS1")}
    daemon.add_target("RIVAL", f">H\n{HEAVY}\n>L\n{LIGHT}\n>A\n{ANTIGEN}\n", stoichiometry="A1B1C1")
    daemon.upload("RIVAL", as_files(texts))
    daemon.ranking("RIVAL", models=4)
    page.goto(f"{daemon.url}/targets/RIVAL")
    expect(page.locator("#leaders-legend li")).to_have_count(3)
    expect(page.locator("#leaders-title")).to_have_text("Leaders superposed")
    daemon.upload("RIVAL", as_files(rival)[:1])
    expect(page.locator("#leaders-legend li")).to_have_text(
        [re.compile("Cluster 1, 4 models"), re.compile("Cluster 2, 1 model: delta_TS1")]
    )
    assert len(page.evaluate(CHAINS_DRAWN)) == 2


def test_the_label_of_a_peptide_stands_beside_it(page, daemon):
    page.goto(f"{daemon.url}/targets/DIMER")
    settle(page)
    offsets = page.evaluate(LABELS_BESIDE_A_PEPTIDE)
    assert offsets["A"] == 0 < offsets["B"]


def test_poses_are_superposed_on_the_receptor_alone(daemon):
    """The sides of H:A are about as long, so a fit of both could follow either."""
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


def touching(text, one, other):
    """The residues of two chains with their Cβ within 8 Å, from the file's own atoms."""
    model = gemmi.read_pdb_string(text)[0]

    def beta(residue):
        return residue["CB" if residue.name != "GLY" else "CA"][0].pos

    pairs = [(a, b) for a in model[one] for b in model[other] if beta(a).dist(beta(b)) <= 8]
    return {(chain, each.seqid.num) for pair in pairs for chain, each in zip((one, other), pair, strict=True)}


def test_a_models_pae_plot_alignment_and_3d_view_share_a_cursor_and_a_selection(page, daemon, fab):
    number = daemon.get("/api/targets/FAB/ranking?sort=iptm")["models"][0]["number"]
    residues = daemon.get(f"/api/targets/FAB/models/{number}")["residues"]
    labels = [residue["label"] for residue in residues]
    page.goto(f"{fab}/models/{number}")
    settle(page)

    def point(selector, across, down=0.5):
        box = page.locator(selector).first.bounding_box()
        page.locator(selector).first.hover(position={"x": across * box["width"], "y": down * box["height"]})

    def middle_of(label):
        return (labels.index(label) + 0.5) / len(labels)

    point("#pae canvas", middle_of(f"A:{ANTIGEN[4]}5"), middle_of(f"H:{HEAVY[9]}10"))
    expect(page.locator(".pae-readout")).to_have_text("25.0 Å at A:5, when superposed on H:10")
    expect(page.locator("#residue-readout")).to_contain_text(f"A:{ANTIGEN[4]}5 ·")
    assert page.evaluate(MARKED) == 2
    point("#alignment .own .along", middle_of(f"L:{LIGHT[6]}7"))
    expect(page.locator("#residue-readout")).to_contain_text(re.compile(f"L:{LIGHT[6]}7 · .*touches .*H"))
    assert page.evaluate(MARKED) == 1

    page.get_by_role("button", name="Show interface A:H").click()
    assert {tuple(each) for each in page.evaluate(SPHERES)} == touching(antibody("top", 0), "A", "H")
    for marked in ("#plot .along", "#alignment .along", "#pae .pae-frame"):
        assert page.locator(marked).first.evaluate(OVERLAY).count("linear-gradient") >= 2
    assert serious_violations(page) == {}


def test_one_page_has_one_set_of_chain_letters(page, daemon):
    """The last model calls the antigen H, and lacks its end."""
    odd = gemmi.read_pdb_string(antibody("top", 9, names="ALH"))
    del odd[0]["H"][-4:]
    texts = {**three_poses(), "odd_TS1": odd.make_pdb_string()}
    daemon.add_target("LETTERS", f">H\n{HEAVY}\n>L\n{LIGHT}\n>A\n{ANTIGEN}\n", stoichiometry="A1B1C1")
    daemon.upload("LETTERS", as_files(texts))
    number = next(
        row["number"] for row in daemon.ranking("LETTERS", models=8)["models"] if row["server"] == "odd"
    )
    page.goto(f"{daemon.url}/targets/LETTERS/models/{number}")
    expect(page.locator("#scores")).to_contain_text(f"Not modelled: A:{len(ANTIGEN) - 3}–{len(ANTIGEN)}.")
    expect(page.locator("#scores")).to_contain_text("In this model's own file, A is H, H is A.")
    rows = tsv_rows(daemon.get("/api/targets/LETTERS/ranking?by=interface&q=odd&format=tsv").decode())
    assert sorted(page.locator("#model-interfaces tbody th").all_inner_texts()) == [
        row["chains"] for row in rows
    ]


def test_the_daemons_own_process_shows_a_pae_without_loading_numba(daemon, fab):
    number = daemon.get("/api/targets/FAB/ranking?sort=iptm")["models"][0]["number"]
    assert daemon.get(f"/api/targets/FAB/models/{number}/pae")["step"] == 1
    daemon.get("/api/targets/FAB/domains")
    libraries = " ".join(each.path for each in psutil.Process(daemon.process.pid).memory_maps())
    assert "numpy" in libraries and "llvmlite" not in libraries


def test_the_report_has_the_interfaces_the_poses_and_the_leaders_pae(browser, daemon, tmp_path):
    length = len(HEAVY + LIGHT + ANTIGEN)
    daemon.add_target("REPORT", f">H\n{HEAVY}\n>L\n{LIGHT}\n>A\n{ANTIGEN}\n", stoichiometry="A1B1C1")
    files = enumerate(as_files(three_poses())[3:6], 1)
    daemon.upload(
        "REPORT", [each for rank, file in files for each in with_pae(file, rank, np.ones((length,) * 2))]
    )
    daemon.ranking("REPORT", "interface=H,L:A", 3)
    (report := tmp_path / "report.html").write_bytes(daemon.get("/api/targets/REPORT/report?interface=H,L:A"))
    with tab(browser) as page:
        page.goto(report.as_uri())
        settle(page)
        expect(page.locator("#interfaces tbody th").first).to_have_text("H,L:A")
        assert page.evaluate(CHAINS_DRAWN) == [["A", "H", "L"], ["A"]]
        expect(page.locator("#pae")).to_have_attribute("data-state", "drawn")
        expect(page.locator("#receipts")).to_have_count(0)
