"""Small structure files for the readers' tests, written column by column from the formats' definitions."""

from dataclasses import dataclass, replace

import numpy as np
from Bio.SeqUtils import seq3

from metaserver.structures.files import RawFile
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.structures.target import Subunit, Target
from tests.support.archives import as_bytes

SEQUENCE = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQAPILSRVGDGTQDNLSGAEKAVQVCVW"
OTHER_SEQUENCE = "GSDPWNHEYCTLMRAFDPNGKWYLTECHIVNGRMPEYDFSTWACLQ"
TARGET = Target("T1", (Subunit(SEQUENCE, 1),))
_OFFSETS = {"N": (-1, 0.5, 0), "CA": (0, 0, 0), "C": (1, 0.5, 0), "O": (1, 1.5, 0), "CB": (0, -1, 1)}


@dataclass(frozen=True)
class Residue:
    name: str
    number: int
    position: tuple
    chain: str = "A"
    insertion: str = ""
    b_factor: float = 0
    record: str = "ATOM"
    altloc: str = ""
    occupancy: float = 1
    atoms: tuple = tuple(_OFFSETS)
    rotation: tuple = ((1, 0, 0), (0, 1, 0), (0, 0, 1))  # of its atoms around Cα

    def positions(self):
        names = [atom for atom in self.atoms if (self.name, atom) != ("GLY", "CB")]
        offsets = np.reshape([_OFFSETS.get(atom, (0, 0, 1)) for atom in names], (-1, 3))
        return list(zip(names, self.position + offsets @ np.transpose(self.rotation), strict=True))


def chain(sequence=SEQUENCE, id="A", seed=0, start=(5, 5, 5)):
    """A chain that wanders off in steps of 3.8 Å."""
    steps = np.random.default_rng(seed).normal((1.5, 0, 0), 0.6, (len(sequence), 3))
    points = (start + np.cumsum(3.8 * steps / np.linalg.norm(steps, axis=1)[:, None], 0)).round(3)
    return [
        Residue(seq3(letter).upper(), index + 1, tuple(point), id)
        for index, (letter, point) in enumerate(zip(sequence, points, strict=True))
    ]


def nucleic(sequence, id="R", seed=0, start=(0, -30, 0)):
    """An RNA strand that wanders off in steps of 5.7 Å."""
    steps = chain("A" * len(sequence), id, seed, (0, 0, 0))
    points = (start + 1.5 * coordinates(steps)).round(3)
    return changed(
        steps,
        name=lambda row: sequence[row],
        position=lambda row: tuple(points[row]),
        atoms=("P", "C3'", "C1'"),
    )


def hetero(name, id, number, *atoms):
    return Residue(name, number, (40, 40, 10 * number), id, record="HETATM", atoms=atoms)


def element(residue, atom):
    """An ion is named after its element."""
    return atom if residue.name == atom else atom[0]


def changed(residues, rows=None, **fields):
    """The residues with new fields, each a value or a function of the row; in `rows` only, if given."""
    return [
        replace(residue, **{key: value(row) if callable(value) else value for key, value in fields.items()})
        if rows is None or row in rows
        else residue
        for row, residue in enumerate(residues)
    ]


def coordinates(residues):
    return np.array([residue.position for residue in residues], np.float32)


def atom_lines(residues):
    atoms = [(residue, *atom) for residue in residues for atom in residue.positions()]
    return "".join(
        f"{one.record:6}{serial % 100_000:5}  {atom:3}{one.altloc:1}{one.name:>3}".ljust(21)
        + f"{one.chain:1}{one.number:4}{one.insertion:1}   {x:8.3f}{y:8.3f}{z:8.3f}"
        + f"{one.occupancy:6.2f}{one.b_factor:6.2f}{element(one, atom):>12}\n"
        for serial, (one, atom, (x, y, z)) in enumerate(atoms, 1)
    )


def pdb(*chains):
    return "".join(atom_lines(residues) + "TER\n" for residues in chains) + "END\n"


def ts(*models, target="T1"):
    blocks = (f"MODEL {number}\nPARENT N/A\n{pdb(residues)}" for number, residues in enumerate(models, 1))
    return f"PFRMAT TS\nTARGET {target}\nAUTHOR 0000-0000-0000\nMETHOD none\n{''.join(blocks)}"


def mmcif(*chains, without=(), header="", models=1):
    rows = [
        {
            "group_PDB": one.record,
            "type_symbol": element(one, atom),
            "label_atom_id": atom,
            "label_alt_id": one.altloc or ".",
            "label_comp_id": one.name,
            "label_asym_id": one.chain,
            "label_seq_id": row + 1,
            "pdbx_PDB_ins_code": one.insertion or "?",
            **{f"Cartn_{axis}": f"{value + model:.3f}" for axis, value in zip("xyz", position, strict=True)},
            "occupancy": one.occupancy,
            "B_iso_or_equiv": one.b_factor,
            "auth_seq_id": one.number,
            "auth_comp_id": one.name,
            "auth_asym_id": one.chain,
            "auth_atom_id": atom,
            "pdbx_PDB_model_num": model + 1,
        }
        for model in range(models)
        for residues in chains
        for row, one in enumerate(residues)
        for atom, position in one.positions()
    ]
    rows = [row | {"id": serial} for serial, row in enumerate(rows, 1)]
    columns = [column for column in rows[0] if not column.startswith(without)]
    tags = "".join(f"_atom_site.{column}\n" for column in columns)
    values = "".join(" ".join(str(row[column]) for column in columns) + "\n" for row in rows)
    return f"data_model\n{header}#\nloop_\n{tags}{values}#\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_bytes(content))
    return folder


def find(files, **options):
    """The predictions that are used, and receipts for all else."""
    found = find_predictions([RawFile(path, as_bytes(text)) for path, text in files.items()], **options)
    used, unused = (
        [one for one in found.predictions if not one.unused],
        [one.unused for one in found.predictions],
    )
    return replace(found, predictions=used, receipts=[*found.receipts, *filter(None, unused)])


def receive(content, target=TARGET, path="model.pdb"):
    """The models of one file as the daemon gets them, and all its receipts."""
    found = find({path: content})
    reading = map_predictions(found.predictions, target)
    return reading.models, found.receipts + reading.receipts


def model_of(content, target=TARGET, path="model.pdb"):
    models, receipts = receive(content, target, path)
    assert len(models) == 1, receipts
    return models[0]


def statuses(result):
    return {receipt.path: receipt.status for receipt in result.receipts}
