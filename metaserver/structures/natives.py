"""Reference structures: experimental ones are welcome, and a file's first model stands for it."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from metaserver.errors import InputError
from metaserver.structures.chains import find_copies
from metaserver.structures.formats import split_models
from metaserver.structures.limits import DEFAULT_LIMITS
from metaserver.structures.mapping import count_copies, lay_out
from metaserver.structures.model import ConfidenceUnit, Model, Prediction, RawFile
from metaserver.structures.naming import model_name, tidy_path
from metaserver.structures.settling import pool_copies, reference_subunits
from metaserver.structures.target import Target
from metaserver.structures.trace import Trace, trace_of
from metaserver.structures.unpacking import Skipped, Unpacker


def map_native(file: RawFile, target: Target) -> Model:
    """The structure on the target's residues, whatever else it holds or lacks. InputError if it can't be."""
    native, trace = _read(file, "none")
    # An experimental chain may well end in half a residue.
    return _mapped(native, replace(trace, stops_abruptly=False), target)


def read_pair(
    model_path: str | os.PathLike[str], reference_path: str | os.PathLike[str]
) -> tuple[Target, Model, Model]:
    """A target with the reference's subunits and the residues of either file, then both on it."""
    model, model_trace = _read(_load(model_path), "auto")
    reference, reference_trace = _read(_load(reference_path), "none")
    target = Target(reference.name, reference_subunits(reference_trace, model_trace))
    sequences = [unit.sequence for unit in target.subunits]
    counts = [count_copies(find_copies(trace, sequences), target) for trace in (reference_trace, model_trace)]
    # A complex keeps the model's extra copies too: geometry then picks the ones that face the reference.
    target = pool_copies(target, counts if sum(counts[0]) > 1 else counts[:1])
    return target, _mapped(model, model_trace, target), _mapped(reference, reference_trace, target)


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
        if isinstance(members[0], Skipped):
            raise InputError(members[0].reason)
        _, ((_, content), *others) = split_models(members[0].content, DEFAULT_LIMITS)
        trace = trace_of(content, DEFAULT_LIMITS)
    except InputError as error:
        raise type(error)(f"{file.path}: {error}") from error
    if others:
        trace = replace(trace, notes=(*trace.notes, f"took the first of {len(others) + 1} models"))
    name, read = model_name(path), partial(bytes, content)
    return Prediction(name=name, server=name, path=file.path, confidence_unit=unit, read=read), trace


def _mapped(prediction: Prediction, trace: Trace, target: Target) -> Model:
    copies = find_copies(trace, [unit.sequence for unit in target.subunits])
    try:
        return lay_out(prediction, trace, copies, target)
    except InputError as error:
        raise InputError(f"{prediction.path}: {error}") from error
