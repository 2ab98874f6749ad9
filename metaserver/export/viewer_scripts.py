"""Scripts that open exported models in ChimeraX and in PyMOL.

The tests run the PyMOL script. The ChimeraX one is written from its manual.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaserver.export.chain_names import own_names
from metaserver.scoring.interface_chains import residue_contacts
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.target import Interface

CHIMERAX_SCRIPT, PYMOL_SCRIPT = "view.cxc", "view.pml"
INTRODUCTION = """\
# Models from metaserver, best first and superposed. The colours are AlphaFold's, for the B column:
# dark blue from 90, light blue from 70, yellow from 50 and orange below.
"""
# Names from users' files are Python literals here, and never part of a command or a selection expression.
PYMOL_PROGRAM = """\
python
import os
from pymol import cmd

models = [
{models}
]
bands = {{0: "0xff7d45", 50: "0xffdb13", 70: "0x65cbf3", 90: "0x0053d6"}}
for name, file, interfaces in models:
    cmd.load(os.path.join(os.path.dirname(__script__), file), name)
    cmd.show_as("cartoon", name + " and polymer")
    for least, colour in bands.items():
        cmd.color(colour, "%s and not b < %d" % (name, least))
    atoms = []
    cmd.iterate(name, "atoms.append((index, chain, resi))", space={{"atoms": atoms}})
    for selection, residues in interfaces.items():
        indexes = [index for index, chain, number in atoms if number in residues.get(chain, ())]
        cmd.select_list(selection, name, indexes, mode="index")
cmd.deselect()
cmd.orient(models[0][0])
python end
"""

Residues = dict[str, list[str]]  # numbers with their insertion codes, by chain


@dataclass(frozen=True)
class _Shown:
    name: str
    file: str
    interfaces: dict[str, Residues]  # by the name of their selection


def write_scripts(ranking: Ranking, entries: Sequence[Entry], files: Sequence[Path]) -> None:
    """Beside the entries' files, whose names must need no escaping between quotes."""
    models = [
        _Shown(f"model_{place}", file.name, _interfaces(ranking, entry, place))
        for place, (entry, file) in enumerate(zip(entries, files, strict=True), 1)
    ]
    files[0].with_name(CHIMERAX_SCRIPT).write_text(_chimerax(models), encoding="utf-8")
    files[0].with_name(PYMOL_SCRIPT).write_text(_pymol(models), encoding="utf-8")


def _chimerax(models: Sequence[_Shown]) -> str:
    lines = []
    for model in models:
        lines += [
            f'open "{model.file}" name "{model.file}"',
            f'name frozen {model.name} ##name="{model.file}"',
            f"color byattribute bfactor {model.name} palette alphafold",
        ]
        for name, residues in model.interfaces.items():
            spec = "".join(f"/{chain}:{','.join(numbers)}" for chain, numbers in residues.items())
            words = (word for chain, numbers in residues.items() for word in (chain, *numbers))
            if all(re.fullmatch(r"-?[A-Za-z0-9]+", word) for word in words):
                lines.append(f"name frozen {name} {model.name} & {spec}")
            else:
                lines.append(f"# {name} is left out: a command can't hold its chains' or residues' names.")
    return INTRODUCTION + "\n".join([*lines, f"view {models[0].name}", ""])


def _pymol(models: Sequence[_Shown]) -> str:
    rows = (f"    {(model.name, model.file, model.interfaces)!a}," for model in models)
    return INTRODUCTION + PYMOL_PROGRAM.format(models="\n".join(rows))


def _interfaces(ranking: Ranking, entry: Entry, place: int) -> dict[str, Residues]:
    """Each pair of chains in contact, and the interface that was ranked on."""
    pool, model = ranking.pool, ranking.pool.whole.models[entry.position]
    target = pool.whole.target
    if not target.is_complex:
        return {}
    names, contacts = own_names(model, target), residue_contacts(model)
    touching = target.chain_of_row[contacts]
    pairs = (sorted(pair, key=names.__getitem__) for pair in np.unique(touching, axis=0).tolist())
    interfaces: list[Interface] = [((one,), (other,)) for one, other in pairs]
    if pool.region and pool.target.interface and sum(map(len, pool.target.interface)) > 2:
        _, chains = pool.region.places(model)
        one, other = (tuple(chains[chain] for chain in side) for side in pool.target.interface)
        interfaces.append((one, other))

    found: dict[str, Residues] = {}
    for sides in interfaces:
        is_between = np.isin(touching, sides[0]).any(axis=1) & np.isin(touching, sides[1]).any(axis=1)
        residues: Residues = {}
        for row in np.unique(contacts[is_between]).tolist():
            residues.setdefault(names[target.chain_of_row[row]], []).append(model.residue_label(row))
        label = "_".join("".join(sorted(names[chain] for chain in side)) for side in sides)
        name = f"interface_{place}_{re.sub('[^A-Za-z0-9]', '_', label)}"
        while name.lower() in map(str.lower, found):  # PyMOL ignores case
            name += "_"
        if residues:
            found[name] = residues
    return found
