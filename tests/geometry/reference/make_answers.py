"""Score distorted copies of 3MHT with other programs, and write answers.json."""

import json
import tempfile
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import gemmi
import numpy as np
from Bio.PDB import NeighborSearch, PDBParser
from scipy.spatial.transform import Rotation

from tests.support import dockq_program, openstructure

FOLDER = Path(__file__).parent
ANSWERS = FOLDER / "answers.json"
PROTEIN, STRANDS = "A", "CD"
ERRORS = (0.3, 1, 2.5, 6)  # about, in Å
RENAMED = {"ASP": ["OD"], "LEU": ["CD"], "PHE": ["CD", "CE"], "ARG": ["NH"]}


def entry():
    return gemmi.read_structure(str(FOLDER / "3mht.pdb.gz"))


def distorted(error):
    """A wave moves each atom, the DNA is turned, some names are swapped, and a bad model lacks a loop."""
    structure = entry()
    pivot = np.array(structure[0][STRANDS[0]].calculate_center_of_mass().tolist())
    turn = Rotation.from_euler("xy", [4 * error, -3 * error], degrees=True)
    for each in structure[0].all():
        position = np.array(each.atom.pos.tolist())
        if each.chain.name in STRANDS:
            position = turn.apply(position - pivot) + pivot + 0.4 * error
        wave = 0.4 * error * np.sin(position[[1, 2, 0]] / 4) + 0.2 * np.sin(position[[2, 0, 1]] * 3)
        each.atom.pos = gemmi.Position(*(position + wave))
        if each.residue.seqid.num % 2 and each.atom.name[:2] in RENAMED.get(each.residue.name, ()):
            each.atom.name = each.atom.name.translate(str.maketrans("12", "21"))
    if error > 2:
        del structure[0][PROTEIN][83:90]
    return structure


def write_files(folder, structure, name):
    """The whole complex, the same with the duplex as one chain, and the protein alone."""
    paths = [folder / f"{name}{part}.pdb" for part in ("", "-duplex", "-protein")]
    structure.write_minimal_pdb(str(paths[0]))
    for residue in structure[0][STRANDS[1]]:
        structure[0][STRANDS[0]].add_residue(residue)
    for strand, path in zip(STRANDS[::-1], paths[1:], strict=True):
        structure[0].remove_chain(strand)
        structure.write_minimal_pdb(str(path))
    return paths


def interface_residues(path):
    """By chain pair, with Biopython."""
    atoms = list(PDBParser(QUIET=True).get_structure("", path).get_atoms())
    found = defaultdict(set)
    for pair in NeighborSearch(atoms).search_all(5, "R"):
        chains = sorted({residue.get_parent().id for residue in pair})
        if len(chains) == 2:
            found["".join(chains)] |= {residue.get_full_id()[2:] for residue in pair}
    return found | {"all": set().union(*found.values())}


def answers_for(model, native):
    whole, duplex = dockq_program.compare(
        [
            (model[0], native[0], {chain: chain for chain in "ACD"}),
            (model[1], native[1], {"A": "A", "C": "C"}),
        ]
    )
    ours, theirs = interface_residues(model[0]), interface_residues(native[0])
    lddt, by_residue = openstructure.lddt(model[2], native[2], atoms=True)
    return {
        "dockq": whole,
        "dockq_of_duplex": duplex["AC"],
        "ips": {key: len(ours[key] & theirs[key]) / len(ours[key] | theirs[key]) for key in sorted(theirs)},
        "lddt_of_protein": lddt,
        "lddt_of_every_tenth_residue": {number: by_residue.get(number, 0) for number in range(10, 321, 10)},
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        native = write_files(Path(folder), entry(), "native")
        models = {
            error: answers_for(write_files(Path(folder), distorted(error), f"model{error}"), native)
            for error in ERRORS
        }
    programs = {
        "dockq": "DockQ 2.1.3",
        "ips": f"Biopython {version('biopython')}",
        "lddt": "OpenStructure 2.3.1",
    }
    rounded = json.loads(json.dumps(models), parse_float=lambda text: round(float(text), 4))
    ANSWERS.write_text(json.dumps({"programs": programs, "models": rounded}, indent=1) + "\n")


if __name__ == "__main__":
    main()
