"""Chains that a file writes as one: what a pool's models are made of, before its target is known."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import combinations, pairwise

from metaserver.structures.io.trace import ModelChain, Trace
from metaserver.structures.mapping.alignment import align
from metaserver.structures.mapping.chain_assignment import copies_in

# ESMFold puts 25 glycines between chains. The androgen receptor, which is one chain, has up to 24.
_GLYCINE_LINKER = re.compile("G{25,}")
_ANY_LINKER = re.compile("[GSX]{5,}")
_FLANK = 8  # residues, by which a place is found in other chains
_LAYOUTS_TRIED = 3
_MOST_LEFT_OVER = 0.2  # of a chain, beside its linkers, once other models' chains are found in it

Sequences = tuple[str, ...]


def chains_of_pool(traces: Mapping[str, Trace]) -> dict[str, list[ModelChain]]:
    """Each model's chains. A receptor's that were merged for docking stay one, as in `chains_of_pair`.

    Copies of one molecule are split even then, so that a pose on either counts as the same.
    """
    separate = _separate_chains(traces)
    merged = {path: trace for path, trace in traces.items() if len(separate[path]) > len(trace.chains)}
    if 2 * len(merged) <= len(traces):
        return separate
    layouts = Counter(_layout(trace.chains) for trace in merged.values())
    commonest = min(layouts, key=lambda layout: (-layouts[layout], layout))
    path = min(path for path, trace in merged.items() if _layout(trace.chains) == commonest)
    has_copies = any(
        one.id == other.id and _is_whole_in(one, [other]) for one, other in combinations(separate[path], 2)
    )
    is_apart_somewhere = any(len(trace.chains) > len(commonest) for trace in traces.values())
    alike = sum(_are_merged_alike(merged[path], trace) for trace in merged.values())
    if has_copies or is_apart_somewhere or 2 * alike <= len(traces):
        return separate
    return {path: list(trace.chains) for path, trace in traces.items()}


def _layout(chains: Iterable[ModelChain]) -> Sequences:
    return tuple(sorted(chain.sequence for chain in chains))


def _separate_chains(traces: Mapping[str, Trace]) -> dict[str, list[ModelChain]]:
    """Each model's chains, split where most of the pool has them apart or none has them joined."""
    marked = {
        path: [piece for chain in trace.chains for piece in chain.pieces(at_missing_residues=False)]
        for path, trace in traces.items()
    }
    layouts = Counter(map(_layout, marked.values()))
    complexes = sorted((one for one in layouts if len(one) > 1), key=lambda one: (-layouts[one], one))
    everyone = [chain for chains in marked.values() for chain in chains]

    @cache
    def holders(sequence: str) -> int:
        """The models that have this chain whole, give or take its ends."""
        first, last = sequence[_FLANK : 2 * _FLANK], sequence[-2 * _FLANK : -_FLANK]
        return sum(
            models
            for layout, models in layouts.items()
            if any(first in one and last in one and len(one) >= len(sequence) - 2 * _FLANK for one in layout)
        )

    def as_others_have_it(chain: ModelChain) -> list[ModelChain] | None:
        for layout in complexes[:_LAYOUTS_TRIED]:
            if chain.sequence not in layout and (parts := _parts(chain, layout)):
                apart = sum(layouts[one] for one in complexes if _has_apart(one, parts))
                lead = max(apart, layouts[layout]) - holders(chain.sequence)
                if lead > 0 or (lead == 0 and _are_set_off(parts, chain)):
                    return parts
        return None

    @cache
    def is_joined_somewhere(before: str, after: str) -> bool:
        return any(_joins(chain, before, after) for chain in everyone)

    unbroken: set[str] = set()  # one such chain speaks for all of its sequence

    def split(chain: ModelChain) -> list[ModelChain]:
        if (letters := chain.sequence) in unbroken:
            return [chain]
        if parts := as_others_have_it(chain):
            return parts
        cuts = [
            row
            for row in chain.possible_ends()
            if not is_joined_somewhere(letters[max(row - _FLANK, 0) : row], letters[row : row + _FLANK])
        ]
        cuts = _without_short_repeats(letters, cuts)
        linkers = [one.span() for one in _GLYCINE_LINKER.finditer(letters)]
        if not cuts and not linkers:
            if not chain.is_broken.any():
                unbroken.add(letters)
            return [chain]
        edges = sorted({0, len(chain), *cuts, *(edge for span in linkers for edge in span)})
        return [chain[slice(*span)] for span in pairwise(edges) if span not in linkers] or [chain]

    return {path: [part for chain in chains for part in split(chain)] for path, chains in marked.items()}


def chains_of_pair(reference: Trace, model: Trace) -> dict[str, list[ModelChain]]:
    """Chains that both files join under one of several ids are meant as one body, as in docking."""
    traces = {"reference": reference, "model": model}
    separate = _separate_chains(traces)
    is_split = all(len(separate[role]) > len(trace.chains) for role, trace in traces.items())
    if is_split and _are_merged_alike(reference, model):
        return {role: list(trace.chains) for role, trace in traces.items()}
    return separate


def _are_merged_alike(reference: Trace, model: Trace) -> bool:
    is_named = all(len({chain.id for chain in trace.chains} - {""}) > 1 for trace in (reference, model))
    return is_named and all(_is_whole_in(chain, reference.chains) for chain in model.chains)


def _is_whole_in(chain: ModelChain, others: Iterable[ModelChain]) -> bool:
    return any(
        align(chain, one.sequence).matches >= (1 - _MOST_LEFT_OVER) * max(len(chain), len(one))
        for one in others
    )


def _parts(chain: ModelChain, layout: Sequences) -> list[ModelChain]:
    """The chains of another model in this one, if it is made of several of them."""
    if len(chain) <= min(map(len, layout)):
        return []
    copies = copies_in(chain, list(dict.fromkeys(layout)))
    parts = sorted((copy.chain for copy in copies), key=lambda part: part.rows[0])
    linkers = sum(map(len, _ANY_LINKER.findall(chain.sequence)))
    is_made_of = len(chain) - linkers - sum(map(len, parts)) <= _MOST_LEFT_OVER * len(chain)
    return parts if len(parts) > 1 and is_made_of else []


def _has_apart(layout: Sequences, parts: Sequence[ModelChain]) -> bool:
    middles = [part.sequence[max(len(part) - _FLANK, 0) // 2 :][:_FLANK] for part in parts]
    if not all(any(middle in one for one in layout) for middle in middles):
        return False
    return not any(all(one.count(middle) >= middles.count(middle) for middle in middles) for one in layout)


def _are_set_off(parts: Iterable[ModelChain], chain: ModelChain) -> bool:
    """Whether a break or a linker lies between each part and the next."""
    rows, is_broken = chain.rows.tolist(), chain.is_broken
    gaps = [(rows.index(one.rows[-1]), rows.index(other.rows[0])) for one, other in pairwise(parts)]
    return all(
        is_broken[last:first].any() or _ANY_LINKER.search(chain.sequence[last + 1 : first])
        for last, first in gaps
    )


def _without_short_repeats(letters: str, cuts: Sequence[int]) -> list[int]:
    """A part that repeats a little of another is no second copy of it, and stays with the part before."""
    parts = [letters[slice(*span)] for span in pairwise([0, *cuts, len(letters)])]
    return [
        cut
        for cut, part in zip(cuts, parts[1:], strict=True)
        if not any(part in other and len(part) < _MOST_LEFT_OVER * len(other) for other in parts)
    ]


def _joins(chain: ModelChain, before: str, after: str) -> bool:
    """Whether it runs on from one stretch to the other, directly or through residues of its own."""
    letters = chain.sequence
    if (start := letters.find(before)) < 0 or (stop := letters.find(after, start := start + len(before))) < 0:
        return False
    return not _ANY_LINKER.fullmatch(letters[start:stop]) and not (
        start == stop and chain.is_broken[start - 1]
    )
