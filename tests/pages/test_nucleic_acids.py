"""RNA, DNA and ligands on the pages and in 3D, from real predictions."""

from metaserver.structures.files import RawFile
from metaserver.structures.reading import read_paths
from tests.support.browser import expect, settle
from tests.support.outside import unpacked

STYLED = """([id, selection, style]) =>
  document.getElementById(id).viewer.selectedAtoms(selection).filter((atom) => atom.style[style]).length"""


def add(daemon, name, paths, ligands=""):
    paths = sorted(paths)
    chains = ":".join(unit.sequence for unit in read_paths(paths).target.subunits)
    daemon.add_target(name, f">{name}\n{chains}{ligands}")
    daemon.upload(name, [RawFile(path.name, path.read_bytes()) for path in paths])
    return daemon.ranking(name)


def test_an_rna_is_drawn_and_gets_no_proteins_difficulty(page, daemon):
    models = unpacked("data/suites/casp15-rna.tar.xz") / "R1107/models"
    ranking = add(daemon, "R1107", models.glob("R1107TS[12]*_1.pdb"))
    assert daemon.get("/api/targets/R1107")["summary"]["difficulty"] is None
    page.goto(f"{daemon.url}/targets/R1107")
    settle(page)
    expect(page.locator("#heading")).to_contain_text("69 residues of RNA")
    assert page.evaluate(STYLED, ["leaders", {"atom": "P", "model": 0}, "cartoon"]) == 69

    page.goto(f"{daemon.url}/targets/R1107/models/{ranking['models'][0]['number']}")
    settle(page)
    page.get_by_label("Residue", exact=True).fill("4")
    expect(page.locator("#residue-readout")).to_contain_text("G5")
    assert page.evaluate("document.getElementById('structure').viewer.shapes.filter(Boolean).length") == 1


def test_dna_on_a_protein_and_a_ligand_are_drawn(page, daemon):
    jobs = unpacked("data/other/cofolding.tar.xz") / "protenix"
    add(daemon, "DNA", jobs.glob("8e3r*/*/*/*.cif"), "\n>ion|ccd\nMG")
    page.goto(f"{daemon.url}/targets/DNA")
    settle(page)
    expect(page.locator("#heading")).to_contain_text("of protein and DNA in 3 chains")
    expect(page.locator("#sequence")).to_contain_text("|dna")
    expect(page.locator("#answer-unreliable")).to_contain_text("No estimate: A0:1–16, B0:1–16.")
    expect(page.locator("#sequence")).to_contain_text("1 ligand, not scored|ccd\nMG")
    assert page.evaluate(STYLED, ["leaders", {"atom": "C3'", "model": 0}, "cartoon"]) == 32

    ranking = add(daemon, "LIGAND", jobs.glob("7fwf*/*/*/*.cif"))
    page.goto(f"{daemon.url}/targets/LIGAND/models/{ranking['models'][0]['number']}")
    settle(page)
    assert page.evaluate(STYLED, ["structure", {"hetflag": True}, "stick"]) > 10
