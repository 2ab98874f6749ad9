"""Alternative locations that a file lists after all its chains, where gemmi takes them for more residues."""

from __future__ import annotations

import gemmi

_NONE, _FIRST = "\0", {"A", "1"}


def with_alternatives_in_place(structure: gemmi.Structure) -> gemmi.Structure:
    for model in structure:
        earlier: dict[str, list[gemmi.Chain]] = {}
        for chain in model:
            if namesakes := earlier.setdefault(chain.name, []):
                for row in reversed([row for row, late in enumerate(chain) if _moved(late, namesakes)]):
                    del chain[row]
            namesakes.append(chain)
    return structure


def _moved(late: gemmi.Residue, chains: list[gemmi.Chain]) -> bool:
    """Copies it to the residue that it is an alternative of, if there is one."""
    if not len(late) or late[0].altloc == _NONE or _NONE in (letters := _letters(late)):
        return False
    places = [
        (chain, row, _letters(residue))
        for chain in chains
        for row, residue in enumerate(chain)
        if residue.seqid == late.seqid
    ]
    # Without chain ids, a first location may well belong to the next chain.
    fitting = [one for one in places if not one[2] & letters and (one[2] != {_NONE} or not letters & _FIRST)]
    if not fitting:
        return False
    chain, row, _ = max(fitting, key=lambda one: (one[2] != {_NONE}, one[0][one[1]].name == late.name))
    if chain[row].name == late.name:
        for atom in late:
            chain[row].add_atom(atom)
    else:
        chain.add_residue(late, row + 1)
    return True


def _letters(residue: gemmi.Residue) -> set[str]:
    return {atom.altloc for atom in residue}
