"""From candidates to predictions: each gets its server, its rank and its own score."""

from __future__ import annotations

import posixpath
import re
from pathlib import PurePosixPath

import numpy as np

from metaserver.structures.intake import Candidate, Intake
from metaserver.structures.io.unpacking import Skipped
from metaserver.structures.model import REPEATS, Floats, Prediction, Receipt
from metaserver.structures.predictors.confidence import as_confidence
from metaserver.structures.predictors.duplicates import Origins, find_repeats, grouped, runs
from metaserver.structures.predictors.layouts import (
    Context,
    Origin,
    is_working_file,
    recognise,
    sampled_folders,
)
from metaserver.structures.predictors.naming import casp_identity, model_name, subfolder
from metaserver.structures.predictors.score_files import Scores
from metaserver.structures.trace import Trace

Traced = list[tuple[Prediction, Trace]]

_NATIVE_NAME = re.compile(r"(?i:target|reference)|[TH]\d{4}(?:[sv]\d+)*o?(?:-D\d+|-T\d{4})?")


def attribute(intake: Intake, server: str | None) -> tuple[Traced, list[Receipt]]:
    """The predictions, and a receipt for every file that isn't one. `server` overrides what files tell."""
    candidates, origins, working_files = _recognise_all(intake)
    receipts = [
        Receipt(file.path, server or _server_by_path(file.path), file.status, file.reason)
        for file in intake.skipped + working_files
    ]
    repeats = find_repeats(origins)
    for repeat, kept in repeats.items():
        predictor = origins.pop(repeat).server
        receipts.append(Receipt(repeat.path, server or predictor, "duplicate", REPEATS + kept))

    ranks, wrappers, traced = _ranks_by_score(origins), _wrappers(candidates), []
    for candidate in candidates:
        if candidate in repeats:
            continue
        origin = origins.get(candidate) or _origin_by_path(candidate, wrappers)
        if server is None and origin.server == candidate.name and _is_bare_native(candidate):
            reason = "an experimental structure, by its name and B-factors"
            receipts.append(Receipt(candidate.path, origin.server, "set aside", reason))
        else:
            traced.append((_prediction(candidate, origin, ranks.get(candidate), server), candidate.trace))
    return traced, receipts


def _recognise_all(intake: Intake) -> tuple[list[Candidate], Origins, list[Skipped]]:
    """The models, the origins of those that a known predictor wrote, and its files that aren't models."""
    sampled = sampled_folders({candidate.folder for candidate in intake.candidates})
    candidates, origins, working_files = [], {}, []
    for candidate in intake.candidates:
        name = model_name(candidate.file)
        if not casp_identity(name):
            context = Context(candidate.folder, name, candidate.signed, intake.score_files, sampled)
            if is_working_file(context):
                working_files.append(Skipped(candidate.path, "set aside", "one of I-TASSER's working files"))
                continue
            if origin := recognise(context):
                origins[candidate] = origin
        candidates.append(candidate)
    return candidates, origins, working_files


def _prediction(candidate: Candidate, origin: Origin, rank: int | None, server: str | None) -> Prediction:
    named_order = (origin.scores.rank or rank) if candidate.block is None else None
    return Prediction(
        name=candidate.name,
        server=server or origin.server,
        path=candidate.path,
        order=named_order or candidate.stated_order,
        self_score=_mean_plddt(candidate) if origin.is_scored_by_plddt else origin.scores.overall,
        interface_score=origin.scores.interface,
        confidence_unit=origin.unit,
        read=candidate.read,
    )


def _is_bare_native(candidate: Candidate) -> bool:
    """CASP's natives have no header. Some predictors name models alike, so the B column must agree."""
    if not _NATIVE_NAME.fullmatch(candidate.name) or candidate.trace.casp_target:
        return False
    b_factors = _b_factors(candidate)
    return bool(1 < b_factors.min() < b_factors.max()) and as_confidence(b_factors, "auto") is None


def _b_factors(candidate: Candidate) -> Floats:
    return np.concatenate([strand.b_factors for strand in candidate.trace.strands])


def _mean_plddt(candidate: Candidate) -> float | None:
    plddt = as_confidence(_b_factors(candidate), "plddt")
    return None if plddt is None else round(float(plddt.mean()), 2)


def _origin_by_path(candidate: Candidate, wrappers: dict[str, int]) -> Origin:
    name = model_name(candidate.file)
    server, rank = casp_identity(name) or (_folder_of(candidate, wrappers) or name, None)
    return Origin(server, Scores(candidate.trace.casp_score, rank=rank), unit="auto")


def _server_by_path(path: str) -> str:
    name = model_name(path)
    identity = casp_identity(name)
    return identity[0] if identity else subfolder(path.split("/")[:-1]) or name


def _wrappers(candidates: list[Candidate]) -> dict[str, int]:
    """For each archive, how many leading folders all its models share. Those only wrap it."""
    return {
        group[0].archive: len(PurePosixPath(posixpath.commonpath([one.folder for one in group])).parts)
        for group in grouped(candidates, lambda candidate: candidate.archive)
        if group[0].archive is not None
    }


def _folder_of(candidate: Candidate, wrappers: dict[str, int]) -> str | None:
    folders = candidate.folder.split("/")
    if candidate.archive is None:
        return subfolder(folders)
    outside, archive = posixpath.split(candidate.archive)
    return subfolder([*outside.split("/"), *folders[wrappers[candidate.archive] :], archive])


def _ranks_by_score(origins: Origins) -> dict[Candidate, int]:
    scores = {one: score for one, origin in origins.items() if (score := origin.scores.overall) is not None}
    return {
        candidate: rank
        for run in runs({candidate: origins[candidate] for candidate in scores})
        for rank, candidate in enumerate(sorted(run, key=lambda one: (-scores[one], one.path)), 1)
    }
