"""What a target leaves open, taken from its pool: the sequences, and the number of copies of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from metaserver.errors import InputError
from metaserver.structures.io.trace import Trace
from metaserver.structures.mapping.chain_assignment import find_chains
from metaserver.structures.mapping.fused_chains import chains_of_pair, chains_of_pool
from metaserver.structures.mapping.kinds import with_kinds_from_models
from metaserver.structures.mapping.molecules import Molecule, join_molecule, molecules_of
from metaserver.structures.mapping.to_target import describe_sequence
from metaserver.structures.residues import UNKNOWN, Kind
from metaserver.structures.target import Subunit, Target

# With this share of the models a protein is the target, and the other models are strays.
CLEAR_MAJORITY = 0.75
_PROTEINS_LISTED = 12


class SeveralProteins(InputError):
    """The pool has no one target."""


def infer_copies(target: Target, copies: Iterable[tuple[int, ...]]) -> Target:
    """The target with its open copy numbers set to the pool's commonest, the larger in a tie."""
    pool = Counter(copies)

    def commonest(index: int) -> int:
        votes = Counter[int]()
        for counts, models in pool.items():
            if index < len(counts) and counts[index]:
                votes[counts[index]] += models
        return max(votes, key=lambda count: (votes[count], count), default=1)

    subunits = (
        replace(unit, copies=unit.copies or commonest(index)) for index, unit in enumerate(target.subunits)
    )
    return Target(target.id, tuple(subunits))


def fitting_subunits(
    candidates: Iterable[tuple[Subunit, ...]], traces: Mapping[str, Trace]
) -> tuple[Subunit, ...]:
    """The one candidate that describes the pool, or nothing. Each of its sequences must be in some model."""
    fitting = []
    for subunits in {with_kinds_from_models(one, traces.values()) for one in set(candidates)}:
        found = [{copy.subunit for copy in find_chains(trace, subunits)} for trace in traces.values()]
        matching = sum(map(bool, found))
        if 2 * matching > len(found) and len(set().union(*found)) == len(Target("", subunits).polymers):
            if matching < CLEAR_MAJORITY * len(found):
                infer_subunits(traces)  # raises unless the others are strays
            fitting.append(subunits)
    return fitting[0] if len(fitting) == 1 else ()


def infer_subunits(traces: Mapping[str, Trace]) -> tuple[Subunit, ...]:
    """The sequences of the protein or complex that these models, keyed by path, are of, longest first."""
    groups = _group_by_protein(molecules_of(chains_of_pool(traces)))
    if not groups:
        return ()
    (molecules, paths), *others = groups
    are_strays = 2 * len(paths) > len(traces) and all(len(other) == 1 for _, other in others)
    if len(paths) < CLEAR_MAJORITY * len(traces) and not are_strays:
        raise SeveralProteins(_list_proteins(groups))
    return _subunits((molecule.sequence, molecule.kind) for molecule in molecules)


def reference_subunits(reference: Trace, model: Trace) -> tuple[Subunit, ...]:
    """The reference's sequences, filled out with the residues that only the model has."""
    chains = chains_of_pair(reference, model)
    molecules = molecules_of({"": chains["reference"]})[""]
    for chain in chains["model"]:
        join_molecule(sorted(molecules, key=lambda molecule: molecule.consensus), chain, 0)
    return _subunits((molecule.consensus, molecule.kind) for molecule in molecules)


def _subunits(sequences: Iterable[tuple[str, Kind]]) -> tuple[Subunit, ...]:
    kinds = dict(sorted(sequences))
    return tuple(
        Subunit(one if kinds[one] == "protein" else one.replace(UNKNOWN, "n").upper(), kind=kinds[one])
        for one in sorted(kinds, key=lambda one: (kinds[one] != "protein", _longest_first(one)))
    )


def _longest_first(sequence: str) -> tuple[int, str]:
    return -len(sequence), sequence


def _sequences(molecules: Iterable[Molecule]) -> list[str]:
    return sorted({molecule.sequence for molecule in molecules}, key=_longest_first)


def _group_by_protein(held: dict[str, frozenset[Molecule]]) -> list[tuple[frozenset[Molecule], list[str]]]:
    """Each commonest set of chains with all models that share one of them; the largest group first."""
    votes = Counter(held.values())
    groups, remaining = [], dict(held)
    for molecules in sorted(votes, key=lambda chains: (-votes[chains], -len(chains), _sequences(chains))):
        if molecules in remaining.values():
            paths = sorted(path for path, chains in remaining.items() if chains & molecules)
            groups.append((molecules, paths))
            remaining = {path: chains for path, chains in remaining.items() if not chains & molecules}
    return sorted(groups, key=lambda group: -len(group[1]))


def _list_proteins(groups: Sequence[tuple[frozenset[Molecule], list[str]]]) -> str:
    proteins = [
        f"{' + '.join(map(describe_sequence, _sequences(molecules)))} in {paths[0]}"
        + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        for molecules, paths in groups[:_PROTEINS_LISTED]
    ]
    listed = "; ".join(proteins) + "; ..." * (len(groups) > _PROTEINS_LISTED)
    advice = "use `metaserver screen`, or give the sequence or the files of one"
    are_proteins = all(molecule.kind == "protein" for molecules, _ in groups for molecule in molecules)
    kind = "proteins" if are_proteins else "molecules"
    return f"the input holds {len(groups)} different {kind}; {advice}: {listed}"
