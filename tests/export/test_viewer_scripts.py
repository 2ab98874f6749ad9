import json
import os
import re
import subprocess

import pytest
from Bio.PDB import PDBParser

import metaserver
from tests.support.docked import antibody, written
from tests.support.outside import program

ODD_NAME = "a\"; print('b'), $c\\ é.pdb"
REPORT = """
import json
from pymol import cmd

def listed(selection, expression):
    found = []
    cmd.iterate(selection + " and name CA", "found.append(%s)" % expression, space={"found": found})
    return found

selections = {name: listed(name, "(model, chain, resi)") for name in cmd.get_names("public_selections")}
colours = [(b, cmd.get_color_tuple(colour)) for b, colour in listed("model_1", "(b, color)")]
json.dump([cmd.get_names("objects"), selections, colours], open("seen.json", "w"))
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The second model calls its antigen by a semicolon."""
    home = tmp_path_factory.mktemp("export")
    texts = {
        "alpha_TS1": antibody("top", 0),
        ODD_NAME: antibody("top", 1, "HL;"),
        "beta_TS1": antibody("end", 2),
    }
    ranking = metaserver.load_pool(written(home / "models", texts), threads=1).rank(interface="H,L:A")
    entries = sorted(ranking.entries, key=lambda entry: (entry.name != "alpha_TS1", entry.name))[:2]
    return metaserver.export_models(ranking, home / "best, by far", entries)


def interface(file, one, other):
    """The residues with Cβ atoms within 8 Å, by Biopython."""
    chains = PDBParser(QUIET=True).get_structure("", file)[0]

    def betas(names):
        return {
            (name, str(each.id[1])): each["CB" if "CB" in each else "CA"]
            for name in names
            for each in chains[name]
        }

    others = betas(other)
    return {end for a, x in betas(one).items() for b, y in others.items() if x - y <= 8 for end in (a, b)}


def test_pymol_opens_colours_and_selects(exported, tmp_path):
    (tmp_path / "report.py").write_text(REPORT)
    arguments = [program("pymol"), "-cqk", exported[0].with_name("view.pml"), "report.py"]
    # Debian's launcher takes the first python3 on the path.
    environment = os.environ | {"PATH": f"/usr/bin{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(
        arguments, cwd=tmp_path, capture_output=True, text=True, env=environment, check=True
    )
    assert "Error" not in result.stdout + result.stderr
    objects, selections, colours = json.loads((tmp_path / "seen.json").read_text())
    assert objects == ["model_1", "model_2"] and len(selections) == 8
    for name, place, sides in (
        ("1_A_H", 1, ("A", "H")),
        ("1_HL_A", 1, ("HL", "A")),
        ("2_HL__", 2, ("HL", ";")),
    ):
        expected = {(f"model_{place}", *residue) for residue in interface(exported[place - 1], *sides)}
        assert set(map(tuple, selections[f"interface_{name}"])) == expected != set()
    bands = {(sum(b >= least for least in (50, 70, 90)), round(255 * red)) for b, (red, _, _) in colours}
    assert len(bands) > 1 and bands <= {(0, 0xFF), (1, 0xFF), (2, 0x65), (3, 0x00)}


def test_the_chimerax_script_holds_only_its_own_commands(exported):
    forms = [
        r'open "([\w.+-]+)" name "\1"',
        r'name frozen model_\d ##name="[\w.+-]+"',
        r"color byattribute bfactor model_\d palette alphafold",
        r"name frozen interface_\w+ model_\d & (/[A-Z]:[\d,]+)+",
        r"view model_1",
        r"# [^;]*",
    ]
    text = exported[0].with_name("view.cxc").read_text()
    assert all(any(re.fullmatch(form, line) for form in forms) for line in text.splitlines())
    assert re.findall('^open "(.*?)"', text, re.M) == [file.name for file in exported]
    spec = re.search("interface_1_HL_A model_1 & (.*)", text)[1]
    named = {
        (chain, number) for chain, some in re.findall(r"/(\w):([\d,]+)", spec) for number in some.split(",")
    }
    assert named == interface(exported[0], "HL", "A")
