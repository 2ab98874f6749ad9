"""The kinds that a FASTA leaves in doubt, as the models tell them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from metaserver.structures.io.sequence_kinds import DoubtfulSubunit, of_kind
from metaserver.structures.io.trace import Trace
from metaserver.structures.mapping.chain_assignment import find_chains
from metaserver.structures.residues import Kind
from metaserver.structures.target import Subunit

_CHAIN_KINDS: tuple[Kind, ...] = ("protein", "rna", "dna")


def with_kinds_from_models(subunits: Iterable[Subunit], traces: Collection[Trace]) -> tuple[Subunit, ...]:
    """A subunit that no model holds keeps its likeliest kind."""
    return tuple(
        _as_modelled(unit, traces) if isinstance(unit, DoubtfulSubunit) else unit for unit in subunits
    )


def _as_modelled(unit: Subunit, traces: Collection[Trace]) -> Subunit:
    readings = [of_kind(unit.sequence, kind, unit.copies) for kind in _CHAIN_KINDS]
    votes = Counter(copy.chain.kind for trace in traces for copy in find_chains(trace, readings))
    return max(readings, key=lambda reading: (votes[reading.kind], reading.kind == unit.kind))
