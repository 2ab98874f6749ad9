"""A file that is named as one structure, such as a reference: its first model, whatever its header."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from metaserver.errors import InputError
from metaserver.structures.batches import Processes
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.io.formats import StructureText, split_models
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.io.trace import Trace, read_trace, trace_of
from metaserver.structures.io.unpacking import unpack
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.confidence import ConfidenceUnit
from metaserver.structures.predictors.naming import model_name, tidy_path

_FILES_AT_ONCE = 30


class IsArchive(InputError):
    """Where one structure is needed."""


def read_file(path: Path) -> RawFile:
    try:
        return RawFile(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_structure(file: RawFile, unit: ConfidenceUnit) -> tuple[Prediction, Trace]:
    """A file's first model."""
    prediction, trace, _, others = read_first_model(file, unit)
    return prediction, noting_others(trace, others)


def read_structures(
    files: Sequence[RawFile], processes: Processes
) -> list[tuple[Prediction, Trace] | InputError]:
    """Each file's first model, or why it has none."""
    starts = range(0, len(files), _FILES_AT_ONCE)
    # Other processes can't open a pipe.
    is_shared = len(starts) > 1 and all(sizes := [file.size for file in files])
    if not (is_shared and (run := processes(sum(sizes)))):
        return _read_each(files)
    calls = (partial(_read_each, files[start : start + _FILES_AT_ONCE]) for start in starts)
    return [found for some in run(calls) for found in some]


def _read_each(files: Sequence[RawFile]) -> list[tuple[Prediction, Trace] | InputError]:
    found: list[tuple[Prediction, Trace] | InputError] = []
    for file in files:
        try:
            found.append(read_structure(file, "auto"))
        except InputError as error:
            found.append(error)
    return found


def read_first_model(
    file: RawFile, unit: ConfidenceUnit
) -> tuple[Prediction, Trace, StructureText, list[bytes]]:
    """With the whole file, and the text of each later model."""
    path = tidy_path(file.path)
    try:
        members = list(islice(unpack(replace(file, path=path), DEFAULT_LIMITS), 2))
        if len(members) != 1:
            raise IsArchive("an archive, where one structure is needed")
        if isinstance(members[0], Receipt):
            raise InputError(members[0].detail)
        text, ((_, content), *others) = split_models(members[0].content, DEFAULT_LIMITS)
        trace = trace_of(content, DEFAULT_LIMITS) if others else read_trace(text, DEFAULT_LIMITS)
    except InputError as error:
        raise type(error)(f"{file.path}: {error}") from error
    trace = replace(trace, stops_abruptly=False)  # an experimental chain may well end in half a residue
    name, read = model_name(path), (not others and members[0].reread) or partial(bytes, content)
    prediction = Prediction(name=name, server=name, path=file.path, confidence_unit=unit, read=read)
    return prediction, trace, text, [block for _, block in others]


def noting_others(trace: Trace, others: Sequence[bytes]) -> Trace:
    note = f"took the first of {len(others) + 1} models"
    return replace(trace, notes=(*trace.notes, note)) if others else trace
