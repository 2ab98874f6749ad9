"""An answer in CASP's tertiary structure format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase, ascii_uppercase, digits

import gemmi

from metaserver.errors import InputError
from metaserver.export.casp import Header, records
from metaserver.export.structures import with_confidence
from metaserver.scoring.analysis.clusters import diverse
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.target import Target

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


def ts_answer(ranking: Ranking, header: Header, count: int = MODELS) -> Answer:
    """The best model and then runners-up that differ, each crediting its source."""
    target = ranking.pool.whole.target
    if len(target.chains) > len(CHAIN_NAMES):
        raise InputError(
            f"the TS format can name {len(CHAIN_NAMES)} chains, and {target.id} has {len(target.chains)}"
        )
    entries = diverse(ranking, count)
    structures = with_confidence(ranking, entries)
    blocks = [
        _block(number, *each, target) for number, each in enumerate(zip(entries, structures, strict=True), 1)
    ]
    return Answer(header.lines("TS", ranking), entries, blocks)


def _block(number: int, entry: Entry, structure: gemmi.Structure, target: Target) -> list[str]:
    lines = [f"MODEL {number}"]
    if target.is_complex:
        lines.append(f"STOICH {target.stoichiometry}")
    lines += records("REMARK", f"Source: model {entry.name} of server {entry.server}")
    names = {chain.id: name for chain, name in zip(target.chains, CHAIN_NAMES, strict=False)}
    for chain in structure[0]:
        chain.name = names[chain.name]
    atoms = structure.make_pdb_string(
        gemmi.PdbWriteOptions(minimal=True, cryst1_record=False, ter_records=False)
    )
    by_chain: dict[str, list[str]] = {}
    for line in atoms.splitlines():
        if line.startswith("ATOM"):
            by_chain.setdefault(line[21], []).append(line.rstrip())
    for chain_lines in by_chain.values():
        lines += ["PARENT N/A", *chain_lines, "TER"]
    return [*lines, "END"]


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n"
