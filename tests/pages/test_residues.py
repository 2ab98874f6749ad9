"""Expected lDDT and domains, as the daemon serves them."""

import html
import re

import gemmi
from pytest import approx

from tests.support.browser import expect, settle
from tests.support.daemon import eventually
from tests.support.hinges import HALF, hinged_files

COLOURS_OF = "elements => elements.map((element) => getComputedStyle(element).color)"
COLOUR_AT = """(resi) => {
    const [atom] = document.getElementById("structure").viewer.selectedAtoms({resi, atom: "CA"});
    return atom.style.cartoon.colorfunc(atom);
}"""


def test_a_model_has_the_same_values_in_the_table_on_its_page_and_in_its_file(daemon):
    runner_up = daemon.get("/api/targets/MONO/agreement")[1]
    model = f"/api/targets/MONO/models/{runner_up['number']}"
    for name in ("lddt", "agreement"):
        assert [residue[name] for residue in daemon.get(model)["residues"]] == approx(
            runner_up[name], abs=0.01
        )
    assert [each["lddt"] for each in daemon.get(f"{model}?method=jury")["residues"]] == runner_up["lddt"]
    chain = gemmi.read_pdb_string(daemon.get(f"{model}/with-confidence"))[0][0]
    assert [residue[0].b_iso / 100 for residue in chain] == approx(runner_up["lddt"], abs=2e-4)


def test_the_page_links_each_domain_to_the_ranking_on_it(daemon):
    files = hinged_files([0, 30, 60, -30])
    chain = gemmi.read_pdb_string(files[0].content)[0][0]
    daemon.add_target("HINGE", gemmi.one_letter_code([residue.name for residue in chain]))
    daemon.upload("HINGE", files)
    daemon.ranking("HINGE", models=4)
    found = daemon.get("/api/targets/HINGE/domains")
    paragraph = eventually(
        lambda: re.search(r'id="domains".*?</p>', daemon.get("/targets/HINGE").decode(), re.S)
    )
    queries = re.findall(r'href="[^"?]*\?([^"]*)"', paragraph[0])
    assert len(found) == 2
    assert [daemon.ranking("HINGE", html.unescape(each), 4)["range"] for each in queries] == [
        domain["range"] for domain in found
    ]
    assert found[0]["range"].replace("-", "–").encode() in daemon.get("/api/targets/HINGE/report")
    assert daemon.get("/api/targets/MONO/domains") == []


def test_a_models_domains_are_coloured_and_selected_in_3d(page, daemon):
    files = hinged_files([0, 30, 60, -30], first=101)
    chain = gemmi.read_pdb_string(files[0].content)[0][0]
    daemon.add_target("HINGE2", gemmi.one_letter_code([residue.name for residue in chain]))
    daemon.upload("HINGE2", files)
    page.goto(
        f"{daemon.url}/targets/HINGE2/models/{daemon.ranking('HINGE2', models=4)['models'][0]['number']}"
    )
    settle(page)
    page.get_by_label("Colour by").select_option("domain")
    first, second = (page.evaluate(COLOUR_AT, position) for position in (HALF // 2, HALF + HALF // 2))
    assert first != second
    swatches = page.locator("[data-key-of=domain] .swatch").evaluate_all(COLOURS_OF)
    assert [f"rgb({each >> 16}, {each >> 8 & 255}, {each & 255})" for each in (first, second)] == swatches

    page.get_by_role("button", name="Show domain 2").click()
    assert page.evaluate(COLOUR_AT, HALF // 2) not in (first, second)
    assert page.evaluate(COLOUR_AT, HALF + HALF // 2) == second
    page.get_by_role("slider").fill(str(HALF + HALF // 2))
    expect(page.locator("#residue-readout")).to_contain_text(re.compile(r"^\w236 · .* domain 2$"))
