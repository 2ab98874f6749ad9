"""Give 3MHT a pLDDT and a PAE, score it with the ipsae program, and write answers.json."""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import gemmi
import numpy as np

from tests.geometry.reference.make_answers import entry
from tests.support import ipsae_program

ANSWERS = Path(__file__).with_name("answers.json")
DOUBTS = (1, 4, 9)  # about the PAE between chains that touch, in Å
PARTS = {"A": slice(110), "B": slice(110, 220), "E": slice(220, None)}  # of the protein


def protein_in_parts():
    """Three chains, for the scores that take no nucleic acid."""
    structure, model = entry(), gemmi.Model(1)
    for name, span in PARTS.items():
        model.add_chain(gemmi.Chain(name)).append_residues(list(structure[0]["A"])[span])
    structure[0] = model
    return structure


def write_prediction(folder, doubt, renamed=None, source=entry):
    """As ColabFold would. The PAE grows with distance, and is not symmetric. Returns both paths."""
    structure = source()
    residues = [(chain.name, residue) for chain in structure[0] for residue in chain]
    points = np.array([residue[0].pos.tolist() for _, residue in residues])
    chains, wave = np.array([name for name, _ in residues]), np.sin(np.arange(len(residues)) / 5)
    plddt = (88 - 3 * doubt + 9 * wave).round(2)
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    pae = (
        0.3
        + distances / 12
        + doubt * (chains[:, None] != chains) * (1 + 0.5 * wave[:, None] + distances / 40)
    )
    for (_, residue), value in zip(residues, plddt, strict=True):
        for atom in residue:
            atom.b_iso = value
    for chain in structure[0]:
        chain.name = (renamed or {}).get(chain.name, chain.name)
    name = "3mht_{}_rank_001_alphafold2_multimer_v3_model_1_seed_000.{}"
    model, scores = folder / name.format("unrelaxed", "pdb"), folder / name.format("scores", "json")
    structure.write_minimal_pdb(str(model))
    values = {"plddt": plddt.tolist(), "pae": pae.clip(0, 31.75).round(2).tolist(), "ptm": 0.75, "iptm": 0.5}
    scores.write_text(json.dumps(values))
    return model, scores


def main():
    cases = {
        "chains": (None, entry),
        "duplex as one chain": ({"D": "C"}, entry),
        "parts": (None, protein_in_parts),
        "two parts as one chain": ({"E": "B"}, protein_in_parts),
    }
    with tempfile.TemporaryDirectory() as folder:
        answers = {
            doubt: {
                name: ipsae_program.theirs(*write_prediction(Path(folder), doubt, *case))
                for name, case in cases.items()
            }
            for doubt in DOUBTS
        }
    ANSWERS.write_text(json.dumps({"ipsae": version("ipsae"), "answers": answers}, indent=1) + "\n")


if __name__ == "__main__":
    main()
