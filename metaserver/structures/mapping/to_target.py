"""A model's chains laid out on a settled target's rows."""

from __future__ import annotations

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.mapping.chain_assignment import MappedChain, assign_chains
from metaserver.structures.model import Model, Prediction
from metaserver.structures.predictors.confidence import as_confidence
from metaserver.structures.target import Target, letters
from metaserver.structures.trace import Trace


def count_copies(copies: list[MappedChain], target: Target) -> tuple[int, ...]:
    subunits = [copy.subunit for copy in copies]
    return tuple(subunits.count(index) for index in range(len(target.subunits)))


def own_copies(trace: Trace, copies: list[MappedChain], target: Target) -> tuple[int, ...]:
    """The model's word on the target's stoichiometry.

    A complex with other proteins in it says nothing about how a target of one sequence assembles.
    """
    counts = count_copies(copies, target)
    if len(counts) == 1 and len({copy.strand.id for copy in copies}) < len(trace.strands):
        return (min(counts[0], 1),)
    return counts


def describe_sequence(sequence: str) -> str:
    return f"{sequence[:12]}{'...' * (len(sequence) > 12)} ({len(sequence)} residues)"


def map_to_target(prediction: Prediction, trace: Trace, copies: list[MappedChain], target: Target) -> Model:
    """The model that `copies`, found in `trace`, make. InputError if there are none."""
    if not copies:
        longest = max(trace.strands, key=len).sequence
        raise InputError(f"a model of another protein: {describe_sequence(longest)} doesn't match the target")
    if trace.stops_abruptly and _ends_early(copies, target):
        raise InputError("cut off: the file stops in the middle of the model, without TER or END")
    slots = assign_chains(copies, target)
    length = target.length
    ca, cb = np.full((length, 3), np.nan, np.float32), np.full((length, 3), np.nan, np.float32)
    b_factors = np.full(length, np.nan, np.float32)
    numbers, insertion_codes = np.zeros(length, np.int32), np.zeros(length, "S1")
    for chain, copy in zip(target.chains, slots, strict=True):
        if copy:
            strand = copy.strand
            is_whole = strand.sequence == chain.sequence
            rows = chain.span if is_whole else chain.start + copy.positions
            ca[rows], cb[rows], b_factors[rows] = strand.ca, strand.cb, strand.b_factors
            numbers[rows], insertion_codes[rows] = strand.numbers, strand.insertion_codes

    present = ~np.isnan(ca[:, 0])
    confidence = as_confidence(b_factors[present], prediction.confidence_unit, trace.casp_target)
    if confidence is not None:
        b_factors[present] = confidence
    counts = count_copies(copies, target)
    return Model(
        prediction=prediction,
        ca=ca,
        cb=cb,
        confidence=None if confidence is None else b_factors,
        numbers=numbers,
        insertion_codes=insertion_codes,
        chain_ids=tuple(copy.strand.id if copy else None for copy in slots),
        copies=own_copies(trace, copies, target),
        notes=(*_chain_notes(trace, slots, counts, target), *_residue_notes(trace, copies), *trace.notes),
    )


def _ends_early(copies: list[MappedChain], target: Target) -> bool:
    last = copies[-1]
    return bool(last.positions[-1] < len(target.subunits[last.subunit].sequence) - 1)


def _chain_notes(
    trace: Trace, slots: list[MappedChain | None], counts: tuple[int, ...], target: Target
) -> list[str]:
    if not target.is_complex:
        taken = slots[0].strand.id if slots[0] else ""
        is_from_complex = counts[0] > 1 or len(trace.strands) > 1
        return [f"took chain {taken or '(blank)'} of a complex"] if is_from_complex else []
    notes = []
    if counts != tuple(unit.copies for unit in target.subunits):
        own = "".join(f"{letters(index)}{count}" for index, count in enumerate(counts) if count)
        notes.append(f"has stoichiometry {own}, not the target's {target.stoichiometry}")
    if lacking := slots.count(None):
        notes.append(f"lacks {lacking} of {len(slots)} chains")
    used = {copy.strand.id for copy in slots if copy}
    if unused := [strand.id or "(blank)" for strand in trace.strands if strand.id not in used]:
        notes.append(f"left out chain {', '.join(unused)}")
    return notes


def _residue_notes(trace: Trace, copies: list[MappedChain]) -> list[str]:
    matched = {copy.strand.id for copy in copies}
    extra = sum(len(strand) for strand in trace.strands if strand.id in matched)
    extra -= sum(len(copy.strand) for copy in copies)
    mismatches = sum(copy.mismatches for copy in copies)
    notes = [f"left out {_residues(extra)} that the target lacks"] if extra else []
    return notes + [f"differs from the target's sequence at {_residues(mismatches)}"] * bool(mismatches)


def _residues(count: int) -> str:
    return f"{count} residue{'s' * (count != 1)}"
