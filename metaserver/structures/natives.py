"""Reference structures: experimental ones are welcome, and a file's first model stands for it."""

from __future__ import annotations

import io
import os
from dataclasses import replace
from functools import partial
from itertools import compress, islice
from pathlib import Path

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.chains import find_copies
from metaserver.structures.formats import open_text, parsing, split_models
from metaserver.structures.limits import DEFAULT_LIMITS
from metaserver.structures.mapping import count_copies, lay_out
from metaserver.structures.model import ConfidenceUnit, Model, Prediction, RawFile
from metaserver.structures.naming import model_name
from metaserver.structures.settling import pool_copies, reference_subunits
from metaserver.structures.target import Subunit, Target
from metaserver.structures.trace import Trace, read_trace
from metaserver.structures.unpacking import Skipped, Unpacker, tidy_path


def map_native(file: RawFile, target: Target) -> Model:
    """The structure on the target's residues, whatever else it holds or lacks. InputError if it can't be."""
    return _mapped(*_read(file, "none"), target)


def read_pair(
    model_path: str | os.PathLike[str], reference_path: str | os.PathLike[str]
) -> tuple[Target, Model, Model]:
    """A target made of the reference's residues, then the model and the reference on it."""
    model, model_trace = _read(_load(model_path), "auto")
    reference, reference_trace = _read(_load(reference_path), "none")
    # Both are first laid on all the residues of either, where their numbering can place the gaps.
    target = Target(reference.name, reference_subunits(reference_trace, model_trace))
    copies = find_copies(reference_trace, [unit.sequence for unit in target.subunits])
    target = pool_copies(target, [count_copies(copies, target)])
    return _cut_to_reference(
        target, _mapped(model, model_trace, target), _mapped(reference, reference_trace, target)
    )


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
        with parsing():
            trace = read_trace(open_text(content), DEFAULT_LIMITS)
    except InputError as error:
        raise type(error)(f"{file.path}: {error}") from error
    if others:
        trace = replace(trace, notes=(*trace.notes, f"took the first of {len(others) + 1} models"))
    name = model_name(path)
    return Prediction(
        name=name, server=name, path=file.path, confidence_unit=unit, read=partial(bytes, content)
    ), trace


def _mapped(prediction: Prediction, trace: Trace, target: Target) -> Model:
    try:
        return lay_out(
            prediction, trace, find_copies(trace, [unit.sequence for unit in target.subunits]), target
        )
    except InputError as error:
        raise InputError(f"{prediction.path}: {error}") from error


def _cut_to_reference(target: Target, model: Model, reference: Model) -> tuple[Target, Model, Model]:
    """Keeps the residues that some copy in the reference has."""
    observed = [np.zeros(len(unit.sequence), bool) for unit in target.subunits]
    for chain in target.chains:
        observed[chain.subunit] |= reference.present[chain.span]
    rows = np.concatenate([observed[chain.subunit] for chain in target.chains])
    subunits = tuple(
        Subunit("".join(compress(unit.sequence, kept)), unit.copies)
        for unit, kept in zip(target.subunits, observed, strict=True)
    )

    def cut(one: Model) -> Model:
        return replace(
            one,
            ca=one.ca[rows],
            cb=one.cb[rows],
            confidence=None if one.confidence is None else one.confidence[rows],
            numbers=one.numbers[rows],
            insertion_codes=one.insertion_codes[rows],
        )

    return Target(target.id, subunits), cut(model), cut(reference)
