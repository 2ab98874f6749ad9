"""The way in for every model: files, folders and archives become models on a target's residues."""

from __future__ import annotations

import io
import os
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.intake import Intake
from metaserver.structures.io.limits import DEFAULT_LIMITS, Limits
from metaserver.structures.io.unpacking import walk
from metaserver.structures.mapping.chain_assignment import find_copies
from metaserver.structures.mapping.infer_target import (
    SeveralProteins,
    fitting_subunits,
    infer_copies,
    infer_subunits,
)
from metaserver.structures.mapping.to_target import map_to_target, own_copies
from metaserver.structures.model import Model, Prediction, RawFile, Receipt
from metaserver.structures.predictors.attribution import Traced, attribute
from metaserver.structures.predictors.naming import model_name, tidy_path
from metaserver.structures.target import Subunit, Target
from metaserver.structures.trace import Trace, trace_of

__all__ = [
    "MappingResult",
    "ParsedFiles",
    "find_predictions",
    "infer_copies",
    "map_predictions",
    "read_paths",
]


@dataclass(frozen=True)
class ParsedFiles:
    predictions: list[Prediction]
    receipts: list[Receipt]  # for the files that are not among the predictions
    sequences: tuple[Subunit, ...]  # from a FASTA among the files, if it fits them


@dataclass(frozen=True)
class MappingResult:
    target: Target  # settled, unless there is no model to take its sequences from
    models: list[Model]
    receipts: list[Receipt]


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    target: Target | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    progress: Callable[[int], None] | None = None,
) -> MappingResult:
    """Reads files, folders and archives. A file that can't be used gets a receipt, and the rest go on.

    Without a target, the sequences come from a FASTA among the files, or else from the models.
    A target with an empty id gets the models' TARGET line, or the folder's name.
    `progress(n)` reports n more files read. InputError means a missing path, or several proteins.
    """
    given = [Path(os.path.normpath(Path(path).absolute())) for path in paths]
    root, files = _list_files(given)
    intake = Intake(limits, progress)
    for file, name in files.items():
        size = _size_on_disk(file)
        intake.add(name, partial(_open, file), size, partial(_read_again, file) if size else None)
    if len(given) == 1 and not given[0].is_dir():
        intake.make_relative_to(files[str(given[0])])
    traced, receipts = attribute(intake, None)

    target = target or Target("")
    target = replace(target, id=target.id or _target_id(traced, given[0] if len(given) == 1 else root))
    if not target.subunits:
        traces = _by_path(traced)
        target = Target(target.id, fitting_subunits(intake.sequences, traces) or infer_subunits(traces))
    reading = _map(traced, target)
    return replace(reading, receipts=sorted(receipts + reading.receipts, key=lambda receipt: receipt.path))


def find_predictions(
    files: Iterable[RawFile], server: str | None = None, *, limits: Limits = DEFAULT_LIMITS
) -> ParsedFiles:
    """The first half of `read_paths`, which needs no target. `server` overrides what the files tell."""
    intake, stated_scores = Intake(limits), {}
    for file in files:
        path = tidy_path(file.path) or "model"
        intake.add(path, file.open, file.size, partial(getattr, file, "content"))
        if file.self_score is not None:
            stated_scores[path] = file.self_score
    traced, receipts = attribute(intake, server)
    sequences: tuple[Subunit, ...] = ()
    if traced:
        with suppress(SeveralProteins):
            sequences = fitting_subunits(intake.sequences, _by_path(traced))
    elif len(set(intake.sequences)) == 1:
        sequences = intake.sequences[0]
    predictions = [
        replace(one, self_score=stated_scores[one.path]) if one.path in stated_scores else one
        for one, _ in traced
    ]
    return ParsedFiles(predictions, receipts, sequences)


def map_predictions(
    predictions: Iterable[Prediction], target: Target, *, limits: Limits = DEFAULT_LIMITS
) -> MappingResult:
    """The second half: settles what the target leaves open, and gives each prediction a receipt."""
    traced, receipts = [], []
    for prediction in predictions:
        try:
            traced.append((prediction, trace_of(prediction.read(), limits)))
        except InputError as error:
            receipts.append(_refusal(prediction, error))
    if not target.subunits:
        try:
            target = replace(target, subunits=infer_subunits(_by_path(traced)))
        except SeveralProteins as error:
            return MappingResult(
                target, [], receipts + [_refusal(prediction, error) for prediction, _ in traced]
            )
    reading = _map(traced, target)
    return replace(reading, receipts=reading.receipts + receipts)


def _map(traced: Traced, target: Target) -> MappingResult:
    sequences = [unit.sequence for unit in target.subunits]
    found = [find_copies(trace, sequences) for _, trace in traced]
    if not target.is_complete:
        votes = (own_copies(trace, copies, target) for (_, trace), copies in zip(traced, found, strict=True))
        target = infer_copies(target, votes)
    models, receipts = [], []
    for (prediction, trace), copies in zip(traced, found, strict=True):
        try:
            models.append(model := map_to_target(prediction, trace, copies, target))
        except InputError as error:
            receipts.append(_refusal(prediction, error))
        else:
            receipts.append(_acceptance(model))
    return MappingResult(target, models, receipts)


def _acceptance(model: Model) -> Receipt:
    residues, length = np.count_nonzero(model.present), len(model.ca)
    coverage = f"covers {residues} of {length} residues ({100 * residues // length}%)"
    detail = "; ".join((coverage, *model.notes))
    return Receipt(model.prediction.path, model.prediction.server, "accepted", detail)


def _refusal(prediction: Prediction, error: InputError) -> Receipt:
    return Receipt(prediction.path, prediction.server, "refused", str(error))


def _by_path(traced: Traced) -> dict[str, Trace]:
    """Keyed by path, with the server where two servers use one path."""
    uses = Counter(prediction.path for prediction, _ in traced)
    return {one.path if uses[one.path] == 1 else f"{one.server}/{one.path}": trace for one, trace in traced}


def _list_files(paths: Sequence[Path]) -> tuple[Path, dict[str, str]]:
    """The folder that holds all the paths, and each file once, with its path from there."""
    if not paths:
        raise InputError("no files or folders were given")
    for path in paths:
        if not os.access(path, os.F_OK):
            raise InputError(f"{path}: no such file or folder")
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    files = (file for path in paths for file in (walk(str(path), set()) if path.is_dir() else [str(path)]))
    return Path(root), {file: tidy_path(file[len(root) :]) for file in files}


def _size_on_disk(file: str) -> int:
    """Zero for a pipe, which can be read only once, and for a file that will fail to open."""
    try:
        status = os.stat(file)  # noqa: PTH116, since making a Path takes longer
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def _open(file: str) -> IO[bytes]:
    return io.BufferedReader(io.FileIO(file))


def _read_again(file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error


def _target_id(traced: Traced, path: Path) -> str:
    """The commonest TARGET line if most models have one, or else the name of the pool's folder."""
    stated = Counter(trace.casp_target for _, trace in traced if trace.casp_target)
    if 2 * stated.total() > len(traced):
        return max(sorted(stated), key=stated.__getitem__)
    names = [model_name(part) for part in reversed(path.parts[1:])]
    return next((name for name in names if name != "models"), "target")
