"""Reference structures: experimental ones are welcome, and a file's first model stands for it."""

from __future__ import annotations

import io
import os
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, starmap
from pathlib import Path

from metaserver.errors import InputError
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.io.formats import open_text, parsing, split_models
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.io.trace import ModelChain, Trace, trace_of
from metaserver.structures.io.unpacking import Unpacker
from metaserver.structures.mapping.chain_assignment import assign_chains, count_contacts, find_chains
from metaserver.structures.mapping.infer_target import infer_copies, infer_subunits, reference_subunits
from metaserver.structures.mapping.labels import labelled
from metaserver.structures.mapping.to_target import count_copies, map_to_target
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.confidence import ConfidenceUnit
from metaserver.structures.predictors.layouts import is_experimental
from metaserver.structures.predictors.naming import model_name, tidy_path
from metaserver.structures.target import Target


def map_native(file: RawFile, target: Target) -> Model:
    """The structure on the target's residues, whatever else it holds or lacks. InputError if it can't be."""
    return _mapped(*_read(file, "none"), target)


def read_pair(
    model_path: str | os.PathLike[str], reference_path: str | os.PathLike[str]
) -> tuple[Target, Model, Model]:
    """A target with the reference's subunits and the residues of either file, then both on it."""
    model, model_trace = _read(_load(model_path), "auto")
    reference, reference_trace = _read(_load(reference_path), "none")
    reference_trace = _part_to_compare(reference, reference_trace, model_trace)
    target = Target(reference.name, reference_subunits(reference_trace, model_trace))
    counts = [
        count_copies(find_chains(trace, target.subunits), target) for trace in (reference_trace, model_trace)
    ]
    # A complex keeps the model's extra copies too: geometry then picks the ones that face the reference.
    target = infer_copies(target, counts if sum(counts[0]) > 1 else counts[:1])
    mapped, native = _mapped(model, model_trace, target), _mapped(reference, reference_trace, target)
    return labelled(target, [native]), mapped, native


def _part_to_compare(reference: Prediction, trace: Trace, model: Trace) -> Trace:
    """Without the chains that the experiment, rather than the prediction's task, put in the file."""
    if len(trace.chains) == 1:
        return trace
    with parsing():
        text = open_text(reference.read())
        assembly = text.first_assembly()
    if len(model.chains) == 1 and (is_experimental(text.header) or _lie_apart(trace.chains)):
        target = Target("", tuple(replace(unit, copies=1) for unit in infer_subunits({"": model})))
        if not target.is_complex and len(find_chains(model, target.subunits)) == 1:
            (copy,) = assign_chains(find_chains(trace, target.subunits), target)
            return _only(trace, {copy.chain.id}, "which matches the model") if copy else trace
    if assembly and assembly.needs_symmetry:
        remark = "its biological assembly needs symmetry mates that it lacks; use the assembly's own file"
        trace = replace(trace, notes=(*trace.notes, remark))
    ids = {chain.id for chain in trace.chains}
    if assembly and len(model.chains) <= len(ids & assembly.chain_ids) < len(ids):
        return _only(trace, assembly.chain_ids, "its first biological assembly")
    return trace


def _lie_apart(chains: Sequence[ModelChain]) -> bool:
    return not any(starmap(count_contacts, combinations(chains, 2)))


def _only(trace: Trace, chain_ids: Container[str], reason: str) -> Trace:
    chains = tuple(chain for chain in trace.chains if chain.id in chain_ids)
    remark = f"took chain {', '.join(chain.id for chain in chains)}, {reason}"
    return replace(trace, chains=chains, notes=(remark, *trace.notes))


def _load(path: str | os.PathLike[str]) -> RawFile:
    try:
        return RawFile(os.fspath(path), Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _read(file: RawFile, unit: ConfidenceUnit) -> tuple[Prediction, Trace]:
    path = tidy_path(file.path)
    try:
        unpacker = Unpacker(len(file.content), DEFAULT_LIMITS, lambda _: None)
        members = list(islice(unpacker.unpack(path, partial(io.BytesIO, file.content)), 2))
        if len(members) != 1:
            raise InputError("an archive, where one structure is needed")
        if isinstance(members[0], Receipt):
            raise InputError(members[0].detail)
        _, ((_, content), *others) = split_models(members[0].content, DEFAULT_LIMITS)
        trace = trace_of(content, DEFAULT_LIMITS)
    except InputError as error:
        raise type(error)(f"{file.path}: {error}") from error
    trace = replace(trace, stops_abruptly=False)  # an experimental chain may well end in half a residue
    if others:
        trace = replace(trace, notes=(*trace.notes, f"took the first of {len(others) + 1} models"))
    name, read = model_name(path), partial(bytes, content)
    return Prediction(name=name, server=name, path=file.path, confidence_unit=unit, read=read), trace


def _mapped(prediction: Prediction, trace: Trace, target: Target) -> Model:
    copies = find_chains(trace, target.subunits)
    try:
        return map_to_target(prediction, trace, copies, target)
    except InputError as error:
        raise InputError(f"{prediction.path}: {error}") from error
