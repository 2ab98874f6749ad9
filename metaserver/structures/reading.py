"""The way in for every model: files, folders and archives become models on a target's residues."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from metaserver.errors import InputError
from metaserver.structures.batches import Processes, add_all, no_processes
from metaserver.structures.file_parser import FileParser
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.frozen import with_fields
from metaserver.structures.intake import Intake
from metaserver.structures.io.folders import absolute, list_files
from metaserver.structures.io.limits import DEFAULT_LIMITS, Limits
from metaserver.structures.io.sequence_kinds import without_doubt
from metaserver.structures.io.trace import Trace, trace_of
from metaserver.structures.mapping.chain_assignment import find_chains
from metaserver.structures.mapping.distinct_targets import require_one_target
from metaserver.structures.mapping.infer_target import (
    SeveralProteins,
    fitting_subunits,
    infer_copies,
    infer_subunits,
)
from metaserver.structures.mapping.kinds import with_kinds_from_models
from metaserver.structures.mapping.labels import labelled
from metaserver.structures.mapping.to_target import map_to_target, own_copies
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.known import KnownPredictors, built_in_predictors
from metaserver.structures.predictors.naming import model_name, tidy_path
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.target import Subunit, Target

# Change it when a file would be mapped differently: stored models are then read again.
READER_VERSION = "3"


@dataclass(frozen=True)
class ParsedFiles:
    predictions: list[Prediction]  # the unused ones too
    score_files: list[ScoreFile]
    receipts: list[Receipt]  # for the files that are not among the predictions
    sequences: tuple[Subunit, ...]  # from a FASTA among the files, if it fits them


@dataclass(frozen=True)
class MappingResult:
    target: Target  # complete, unless there is no model to take its sequences from
    models: list[Model]
    receipts: list[Receipt]


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    target: Target | None = None,
    *,
    server: str | None = None,
    predictors: KnownPredictors | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Callable[[int], None] | None = None,
    processes: Processes = no_processes,
) -> MappingResult:
    """Reads files, folders and archives. A file that can't be used gets a receipt, and the rest go on.

    Without a target, the sequences come from a FASTA among the files, or else from the models.
    A target with an empty id gets the models' TARGET line, or the folder's name.
    `server` overrides what the files tell, and `predictors` are by default the built-in ones.
    `progress(n)` reports n more files read. InputError means a missing path, or several targets.
    """
    parser = FileParser(limits, predictors or built_in_predictors(), server)
    source, intake = parse_paths(paths, parser, processes, progress)
    predictions = intake.attributed()

    target, traces = target or Target(""), traces_by_path(predictions)
    target = replace(
        target,
        id=target.id or _target_id(traces.values(), source),
        subunits=with_kinds_from_models(target.subunits, traces.values()),
    )
    if not target.subunits:
        require_one_target(predictions)
        target = Target(target.id, fitting_subunits(intake.sequences, traces) or infer_subunits(traces))
    mapped = map_predictions(predictions, target)
    return replace(
        mapped, receipts=sorted(intake.receipts + mapped.receipts, key=lambda receipt: receipt.path)
    )


def parse_paths(
    paths: Iterable[str | os.PathLike[str]],
    parser: FileParser,
    processes: Processes,
    progress: Callable[[int], None] | None = None,
) -> tuple[Path, Intake]:
    """With the only path, or else the folder that holds them all."""
    given = list(map(absolute, paths))
    root, files = list_files(given)
    if len(given) == 1 and not given[0].is_dir():
        parser = replace(parser, root_archive=files[0].path)
    intake = Intake(parser, progress)
    add_all(intake, files, processes)
    return given[0] if len(given) == 1 else root, intake


def find_predictions(
    files: Iterable[RawFile],
    server: str | None = None,
    *,
    predictors: KnownPredictors | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> ParsedFiles:
    """The first half of `read_paths`, which needs no target. `server` overrides what the files tell."""
    intake = Intake(FileParser(limits, predictors or built_in_predictors(), server))
    for file in files:
        intake.add(with_fields(file, path=tidy_path(file.path) or "model"))
    predictions = intake.attributed()
    sequences: tuple[Subunit, ...] = ()
    if traces := traces_by_path(predictions):
        with suppress(SeveralProteins):
            sequences = fitting_subunits(intake.sequences, traces)
    elif len(set(intake.sequences)) == 1:
        with suppress(InputError):  # then the models will tell, when they come
            sequences = tuple(map(without_doubt, intake.sequences[0]))
    return ParsedFiles(predictions, intake.score_files, intake.receipts, sequences)


def map_predictions(
    predictions: Iterable[Prediction], target: Target, *, limits: Limits = DEFAULT_LIMITS
) -> MappingResult:
    """The second half: infers what the target leaves open, and gives each prediction a receipt."""
    traced, receipts = [], []
    for prediction in predictions:
        try:
            if prediction.unused:
                receipts.append(prediction.unused)
            else:
                traced.append((prediction, prediction.trace or trace_of(prediction.read(), limits)))
        except InputError as error:
            receipts.append(_refusal(prediction, error))
    if not target.subunits:
        try:
            with_traces = [replace(prediction, trace=trace) for prediction, trace in traced]
            require_one_target(with_traces)
            target = replace(target, subunits=infer_subunits(traces_by_path(with_traces)))
        except SeveralProteins as error:
            return MappingResult(target, [], receipts + [_refusal(one, error) for one, _ in traced])

    found = [find_chains(trace, target.subunits) for _, trace in traced]
    if not target.is_complete:
        votes = (own_copies(trace, copies, target) for (_, trace), copies in zip(traced, found, strict=True))
        target = infer_copies(target, votes)
    models = []
    for (prediction, trace), copies in zip(traced, found, strict=True):
        try:
            models.append(model := map_to_target(prediction, trace, copies, target))
        except InputError as error:
            receipts.append(_refusal(prediction, error))
        else:
            receipts.append(_acceptance(model))
    return MappingResult(target if target.labels else labelled(target, models), models, receipts)


def traces_by_path(predictions: Sequence[Prediction]) -> dict[str, Trace]:
    """Of those that are used and not yet mapped; with the server, where two servers use one path."""
    uses = Counter(prediction.path for prediction in predictions)
    return {
        one.path if uses[one.path] == 1 else f"{one.server}/{one.path}": one.trace
        for one in predictions
        if one.trace and not one.unused
    }


def _acceptance(model: Model) -> Receipt:
    residues, length = np.count_nonzero(model.present), len(model.ca)
    coverage = f"covers {residues} of {length} residues ({100 * residues // length}%)"
    detail = "; ".join((coverage, *model.notes))
    return Receipt(model.prediction.path, model.prediction.server, "accepted", detail)


def _refusal(prediction: Prediction, error: InputError) -> Receipt:
    return Receipt(prediction.path, prediction.server, "refused", str(error))


def _target_id(traces: Collection[Trace], path: Path) -> str:
    """The commonest TARGET line if most models have one, or else the name of the pool's folder."""
    stated = Counter(trace.casp_target for trace in traces if trace.casp_target)
    if 2 * stated.total() > len(traces):
        return max(sorted(stated), key=stated.__getitem__)
    names = [model_name(part) for part in reversed(path.parts[1:])]
    return next((name for name in names if name != "models"), "target")
