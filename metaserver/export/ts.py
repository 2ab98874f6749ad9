"""An answer in CASP's tertiary structure format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase, digits

import gemmi

from metaserver.errors import InputError
from metaserver.export.casp import Header, records
from metaserver.export.chain_names import renaming, shared_names
from metaserver.export.confidence import B_COLUMN, b_columns
from metaserver.export.structures import describe
from metaserver.scoring.analysis.clusters import diverse
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.model import Model
from metaserver.structures.target import Labels, Target
from metaserver.wording import some_of

MODELS = 5
CHAIN_NAMES = ascii_uppercase + ascii_lowercase + digits


@dataclass(frozen=True)
class Answer:
    header: Sequence[str]
    entries: Sequence[Entry]
    blocks: Sequence[Sequence[str]]  # MODEL to END, for each entry

    def text(self) -> str:
        """All models in one file."""
        return _lines([*self.header, *(line for block in self.blocks for line in block)])

    def texts(self) -> list[str]:
        """A complete file for each model, as CASP prefers them by mail."""
        return [_lines([*self.header, *block]) for block in self.blocks]


def ts_answer(ranking: Ranking, header: Header, count: int = MODELS, chosen: Sequence[Entry] = ()) -> Answer:
    """The best model and runners-up that differ, or the `chosen` ones, each crediting its source."""
    target = ranking.pool.whole.target
    if len(target.chains) > len(CHAIN_NAMES):
        raise InputError(
            f"the TS format can name {len(CHAIN_NAMES)} chains, and {target.id} has {len(target.chains)}"
        )
    entries = chosen or diverse(ranking, count)
    columns = zip(entries, b_columns(ranking, entries), strict=True)
    blocks = [_block(number, ranking, *each) for number, each in enumerate(columns, 1)]
    return Answer(header.lines("TS", ranking, [B_COLUMN]), entries, blocks)


def _with_casp_names(target: Target) -> Target:
    """The pool's own chain names if each fits its column; else letters, and digits for nucleic acids."""
    if target.labels and all(len(name) == 1 and name in CHAIN_NAMES for name in target.labels.chains):
        return target
    names: list[str] = []
    for chain in target.chains:
        candidates = CHAIN_NAMES if chain.kind == "protein" else digits + CHAIN_NAMES
        names.append(next(name for name in candidates if name not in names))
    return replace(target, labels=Labels(tuple(names), ()))


def _block(number: int, ranking: Ranking, entry: Entry, confidence: Floats) -> list[str]:
    """CASP takes the target's standard residues alone, numbered along its sequence."""
    given, model = ranking.pool.whole.target, ranking.pool.whole.models[entry.position]
    target = _with_casp_names(given)
    # The pool's own names set the order of the chains, and the stoichiometry follows it.
    order = sorted(target.chains, key=lambda chain: chain.id) if target is given else target.chains
    subunits = tuple(target.subunits[index] for index in dict.fromkeys(chain.subunit for chain in order))
    lines = [f"MODEL {number}"]
    if target.is_complex:
        lines.append(f"STOICH {Target(target.id, subunits).stoichiometry}")
    lines += records("REMARK", describe(ranking, entry))
    for remark in renaming(zip(model.chain_ids, shared_names(model, target), strict=True)):
        lines += records("REMARK", remark)
    if ligands := dict.fromkeys(ligand.name for ligand in model.ligands):
        lines += records("REMARK", f"The TS format has no place for its {some_of(ligands, 20)}.")

    chains, structure = _chains(model, target, confidence), gemmi.Structure()
    ordered = structure.add_model(gemmi.Model(1))
    for chain in order:
        if chain.id in chains:
            ordered.add_chain(chains[chain.id])
    text = structure.make_pdb_string(
        gemmi.PdbWriteOptions(minimal=True, cryst1_record=False, ter_records=False)
    )
    atoms = (line.rstrip() for line in text.splitlines() if line.startswith("ATOM"))
    for _, chain_lines in groupby(atoms, lambda line: line[21]):
        lines += ["PARENT N/A", *chain_lines, "TER"]
    return [*lines, "END"]


def _chains(model: Model, target: Target, confidence: Floats) -> dict[str, gemmi.Chain]:
    starts = {chain.id: chain.start for chain in target.chains}
    names = dict(zip(starts, shared_names(model, target), strict=True))
    chains = list(all_atoms(model, target)[0])
    for chain in chains:
        for residue in chain:
            value = float(confidence[starts[chain.name] + (residue.seqid.num or 1) - 1])
            for atom in residue:
                atom.b_iso, atom.occ = value, 1.0
        chain.name = names[chain.name]
    return {chain.name: chain for chain in chains}


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
