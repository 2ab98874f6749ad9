"""What a target leaves open, taken from its pool: the sequences, and the number of copies of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.io.trace import ModelChain, Trace
from metaserver.structures.mapping.alignment import (
    LONGEST_TAG,
    UNALIGNED,
    Alignment,
    align,
    may_be_same_molecule,
)
from metaserver.structures.mapping.chain_assignment import find_chains
from metaserver.structures.mapping.fused_chains import chains_of_pair, chains_of_pool
from metaserver.structures.mapping.kinds import with_kinds_from_models
from metaserver.structures.mapping.to_target import describe_sequence
from metaserver.structures.residues import UNKNOWN, Kind
from metaserver.structures.target import Subunit, Target

# With this share of the models a protein is the target, and the other models are strays.
CLEAR_MAJORITY = 0.75
# A residue that fewer of a protein's chains have is those models' own addition.
_LEAST_SUPPORT = 0.1
_HISTIDINE_TAG = "HHHHH"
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
    groups = _group_by_protein(_families_of(chains_of_pool(traces)))
    if not groups:
        return ()
    (families, paths), *others = groups
    are_strays = 2 * len(paths) > len(traces) and all(len(other) == 1 for _, other in others)
    if len(paths) < CLEAR_MAJORITY * len(traces) and not are_strays:
        raise SeveralProteins(_list_proteins(groups))
    return _subunits((family.sequence, family.kind) for family in families)


def reference_subunits(reference: Trace, model: Trace) -> tuple[Subunit, ...]:
    """The reference's sequences, filled out with the residues that only the model has."""
    chains = chains_of_pair(reference, model)
    families = _families_of({"": chains["reference"]})[""]
    for chain in chains["model"]:
        _join_family(sorted(families, key=lambda family: family.consensus), chain, 0)
    return _subunits((family.consensus, family.kind) for family in families)


def _subunits(sequences: Iterable[tuple[str, Kind]]) -> tuple[Subunit, ...]:
    kinds = dict(sorted(sequences))
    return tuple(
        Subunit(one if kinds[one] == "protein" else one.replace(UNKNOWN, "n").upper(), kind=kinds[one])
        for one in sorted(kinds, key=lambda one: (kinds[one] != "protein", _longest_first(one)))
    )


def _longest_first(sequence: str) -> tuple[int, str]:
    return -len(sequence), sequence


class _Family:
    """The chains of one protein, lined up in columns that count the letters seen there."""

    def __init__(self, chain: ModelChain, count: int) -> None:
        self._columns = [{letter: count} for letter in chain.sequence]
        self._chains, self.founder, self.kind = count, chain, chain.kind
        self.consensus = chain.sequence
        self.models: set[str] = set()
        self.has_usual_chain = False  # one that most models share, numbered from 1

    def admits(self, alignment: Alignment) -> bool:
        """Stricter than mapping, since similar subunits of one complex must stay apart."""
        return alignment.is_same_molecule and alignment.mismatches <= max(3, alignment.matches // 10)

    def add(self, chain: ModelChain, alignment: Alignment, count: int) -> None:
        letters, positions = chain.sequence, alignment.positions.tolist()
        head, tail = (alignment.positions != UNALIGNED).nonzero()[0][[0, -1]].tolist()
        columns, done = self._columns[: positions[head]], positions[head]
        # A tag adds no columns where other chains have residues of their own.
        start = head if columns and _HISTIDINE_TAG in letters[:head] else 0
        is_inner = positions[tail] + 1 < len(self._columns)
        stop = tail + 1 if is_inner and _HISTIDINE_TAG in letters[tail + 1 :] else None
        for letter, position in zip(letters[start:stop], positions[start:stop], strict=True):
            if position == UNALIGNED:
                columns.append({})
            else:
                columns += self._columns[done : position + 1]
                done = position + 1
            columns[-1][letter] = columns[-1].get(letter, 0) + count
        self._chains += count
        if len(columns) > done:
            self._columns = columns + self._columns[done:]
            self.consensus = "".join(map(_commonest_letter, self._columns))

    @cached_property
    def sequence(self) -> str:
        """Ask only once all chains have been added."""
        # What a single model adds is its own too, where most agree on a whole chain without it.
        of_one_model = (
            self._chains // len(self.models) if self.has_usual_chain and len(self.models) > 2 else 0
        )
        least = max(_LEAST_SUPPORT * self._chains, of_one_model + 1)
        columns = [column for column in self._columns if sum(column.values()) >= least]
        stretches = (
            ("".join(map(_commonest_letter, stretch)), is_common)
            for is_common, stretch in groupby(columns, lambda column: 2 * sum(column.values()) > self._chains)
        )
        # A stretch that most chains lack is kept, unless it is a purification tag.
        kept = (letters for letters, is_common in stretches if is_common or _HISTIDINE_TAG not in letters)
        return "".join(kept) or self.consensus


def _commonest_letter(column: dict[str, int]) -> str:
    if len(column) == 1:
        return next(iter(column))
    return max(column, key=lambda letter: (letter != UNKNOWN, column[letter], letter))


def _families_of(models: Mapping[str, Sequence[ModelChain]]) -> dict[str, frozenset[_Family]]:
    kinds: dict[tuple[str, bytes], list[tuple[str, ModelChain]]] = {}
    for path in sorted(models):
        for chain in models[path]:
            kinds.setdefault((chain.sequence, chain.numbers.tobytes()), []).append((path, chain))

    families: list[_Family] = []
    held: dict[str, set[_Family]] = {path: set() for path in models}
    for kind in sorted(kinds, key=lambda kind: (-_untagged_length(kind[0]) * len(kinds[kind]), kind)):
        paths = {path for path, _ in kinds[kind]}
        is_usual = len(paths) > max(1, len(models) / 2)
        chain = kinds[kind][0][1]
        partners = set.intersection(*(held[path] for path in paths))
        others = {one for one in partners if _is_other_strand(chain, one.founder, is_usual)}
        candidates = [family for family in families if family not in others]
        family = _join_family(candidates, chain, len(kinds[kind]), partners if is_usual else ())
        if family not in families:
            families.append(family)
        family.models |= paths
        family.has_usual_chain |= is_usual and bool(chain.numbers[0] == 1)
        for path in paths:
            held[path].add(family)
    return {path: frozenset(members) for path, members in held.items()}


def _untagged_length(sequence: str) -> int:
    return len(sequence) - LONGEST_TAG * (_HISTIDINE_TAG in sequence)


def _is_variant(chain: ModelChain, alignment: Alignment) -> bool:
    """Whether it differs by mutations or a closed deletion, rather than by unmodelled residues."""
    positions = alignment.positions
    skips = (np.diff(positions) > 1) & (positions[:-1] != UNALIGNED)
    return bool(alignment.mismatches or (skips & ~chain.is_broken).any())


def _is_other_strand(chain: ModelChain, neighbour: ModelChain, is_usual: bool) -> bool:
    """Whether two nucleic chains of one file differ, as a nearly palindromic duplex's do by a base or an end.

    Copies differ only where one is less complete, and not in the same way in most models.
    """
    if chain.kind == "protein" or neighbour.kind == "protein" or chain.sequence == neighbour.sequence:
        return False
    found = align(chain, neighbour.sequence)
    is_aligned = found.positions != UNALIGNED
    is_contained = found.aligned_residues == min(len(chain), len(neighbour))
    is_numbered_alike = np.array_equal(
        chain.numbers[is_aligned], neighbour.numbers[found.positions[is_aligned]]
    )
    return is_usual or bool(found.mismatches) or not (is_contained or is_numbered_alike)


def _join_family(
    families: list[_Family], chain: ModelChain, count: int, partners: Container[_Family] = ()
) -> _Family:
    """A variant of one of the `partners`, which most models hold beside it, is a subunit of its own."""
    related = [family for family in families if may_be_same_molecule(chain.sequence, family.consensus)]
    fits = [(family, found) for family in related if family.admits(found := align(chain, family.consensus))]
    fits = [
        (family, found) for family, found in fits if not (family in partners and _is_variant(chain, found))
    ]
    if not fits:
        families.append(_Family(chain, count))
        return families[-1]
    family, alignment = max(fits, key=lambda fit: fit[1].matches)
    family.add(chain, alignment, count)
    return family


def _sequences(families: Iterable[_Family]) -> list[str]:
    return sorted({family.sequence for family in families}, key=_longest_first)


def _group_by_protein(held: dict[str, frozenset[_Family]]) -> list[tuple[frozenset[_Family], list[str]]]:
    """Each commonest set of chains with all models that share one of them; the largest group first."""
    votes = Counter(held.values())
    groups, remaining = [], dict(held)
    for families in sorted(votes, key=lambda chains: (-votes[chains], -len(chains), _sequences(chains))):
        if families in remaining.values():
            paths = sorted(path for path, chains in remaining.items() if chains & families)
            groups.append((families, paths))
            remaining = {path: chains for path, chains in remaining.items() if not chains & families}
    return sorted(groups, key=lambda group: -len(group[1]))


def _list_proteins(groups: Sequence[tuple[frozenset[_Family], list[str]]]) -> str:
    proteins = [
        f"{' + '.join(map(describe_sequence, _sequences(families)))} in {paths[0]}"
        + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        for families, paths in groups[:_PROTEINS_LISTED]
    ]
    listed = "; ".join(proteins) + "; ..." * (len(groups) > _PROTEINS_LISTED)
    advice = "use `metaserver screen`, or give the sequence or the files of one"
    are_proteins = all(family.kind == "protein" for families, _ in groups for family in families)
    molecules = "proteins" if are_proteins else "molecules"
    return f"the input holds {len(groups)} different {molecules}; {advice}: {listed}"
