"""A model's chains laid out on a complete target's rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.io.trace import Trace
from metaserver.structures.mapping.chain_assignment import MappedChain, assign_chains, ids_of
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.confidence import as_confidence
from metaserver.structures.target import Target, letters
from metaserver.wording import count


def count_copies(copies: list[MappedChain], target: Target) -> tuple[int, ...]:
    subunits = [copy.subunit for copy in copies]
    return tuple(subunits.count(index) for index in range(len(target.polymers)))


def own_copies(trace: Trace, copies: list[MappedChain], target: Target) -> tuple[int, ...]:
    """The model's word on the target's stoichiometry.

    A complex with other such molecules in it says nothing about how a target of one sequence assembles.
    """
    counts = count_copies(copies, target)
    alike = [chain for chain in trace.chains if copies and chain.kind == copies[0].chain.kind]
    if len(counts) == 1 and len(ids_of(copies)) < len(alike):
        return (min(counts[0], 1),)
    return counts


def describe_sequence(sequence: str) -> str:
    return f"{sequence[:12].upper()}{'...' * (len(sequence) > 12)} ({len(sequence)} residues)"


def map_to_target(
    prediction: Prediction,
    trace: Trace,
    copies: list[MappedChain],
    target: Target,
    assigned: list[MappedChain | None] | None = None,
) -> Model:
    """The model that `copies`, found in `trace`, make. InputError if there are none.

    `assigned` has the copy for each of the target's chains, if the caller has chosen them.
    """
    if not copies:
        longest = max(trace.chains, key=len)
        molecule = "protein" if longest.kind == "protein" else "molecule"
        described = describe_sequence(longest.sequence)
        raise InputError(f"a model of another {molecule}: {described} doesn't match the target")
    if trace.stops_abruptly and _ends_early(copies, target):
        raise InputError("cut off: the file stops in the middle of the model, without TER or END")
    assigned = assigned or assign_chains(copies, target)
    source_rows = np.full(target.length, -1, np.int32)
    for chain, copy in zip(target.chains, assigned, strict=True):
        if copy:
            source_rows[chain.start + copy.positions] = copy.chain.rows

    residues, missing = trace.residues, (source_rows < 0).nonzero()[0]
    ca, cb, b_factors = (column.take(source_rows, 0) for column in (trace.ca, trace.cb, trace.b_factors))
    numbers, insertion_codes = residues.numbers[source_rows], residues.insertion_codes[source_rows]
    if len(missing):
        ca[missing] = cb[missing] = b_factors[missing] = np.nan
        numbers[missing], insertion_codes[missing] = 0, b""
    present = source_rows >= 0
    confidence = as_confidence(b_factors[present], prediction.confidence_unit, trace.casp_target)
    if confidence is not None:
        b_factors[present] = confidence
    counts = count_copies(copies, target)
    return Model(
        prediction=replace(prediction, trace=None),
        target=target,
        ca=ca,
        cb=cb,
        confidence=None if confidence is None else b_factors,
        numbers=numbers,
        insertion_codes=insertion_codes,
        source_rows=source_rows,
        chain_ids=tuple(copy.chain.id if copy else None for copy in assigned),
        file_chain_ids=residues.chain_ids,
        copies=own_copies(trace, copies, target),
        notes=(*_chain_notes(trace, assigned, counts, target), *_residue_notes(trace, copies), *trace.notes),
    )


def _ends_early(copies: list[MappedChain], target: Target) -> bool:
    last = copies[-1]
    return bool(last.positions[-1] < len(target.subunits[last.subunit].sequence) - 1)


def _chain_notes(
    trace: Trace, assigned: list[MappedChain | None], counts: tuple[int, ...], target: Target
) -> list[str]:
    if not target.is_complex:
        taken = assigned[0].chain.id if assigned[0] else ""
        is_from_complex = counts[0] > 1 or len(trace.chains) > 1
        return [f"took chain {taken or '(blank)'} of a complex"] if is_from_complex else []
    notes = []
    if counts != tuple(unit.copies for unit in target.polymers):
        own = "".join(f"{letters(index)}{copies}" for index, copies in enumerate(counts) if copies)
        notes.append(f"has stoichiometry {own}, not the target's {target.stoichiometry}")
    if lacking := assigned.count(None):
        notes.append(f"lacks {lacking} of {len(assigned)} chains")
    used = ids_of(assigned)
    if unused := [chain.id or "(blank)" for chain in trace.chains if chain.id not in used]:
        notes.append(f"left out chain {', '.join(unused)}")
    return notes


def _residue_notes(trace: Trace, copies: list[MappedChain]) -> list[str]:
    if sum(len(copy.positions) - copy.mismatches for copy in copies) == len(trace.rows):
        return []
    is_aligned = np.zeros(len(trace.ca), bool)
    for copy in copies:
        is_aligned[copy.chain.rows] = True
    by_chain = [(len(chain), int(np.count_nonzero(is_aligned[chain.rows]))) for chain in trace.chains]
    extra = sum(length - aligned for length, aligned in by_chain if aligned)
    mismatches = sum(copy.mismatches for copy in copies)
    notes = [f"left out {count(extra, 'residue')} that the target lacks"] if extra else []
    if mismatches:
        notes.append(f"differs from the target's sequence at {count(mismatches, 'residue')}")
    return notes
