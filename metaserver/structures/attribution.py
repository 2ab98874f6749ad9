"""From candidates to predictions: each gets its server and rank, and a predictor's repeats are dropped."""

from __future__ import annotations

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import PurePosixPath

import numpy as np

from metaserver.structures.intake import Candidate, Intake
from metaserver.structures.model import Prediction, Receipt
from metaserver.structures.naming import casp_identity, model_name, subfolder
from metaserver.structures.predictors import Context, Origin, is_working_file, recognise, sampled_folders
from metaserver.structures.trace import Trace

_SAME_SHAPE = 0.005  # Å: what rounding to three decimals can do


def attribute(intake: Intake, server: str | None) -> tuple[list[tuple[Prediction, Trace]], list[Receipt]]:
    """The predictions, and a receipt for every file that isn't one."""
    receipts = [
        Receipt(file.path, server or _fallback_server(file.path), file.status, file.reason)
        for file in intake.skipped
    ]
    sampled = sampled_folders({candidate.folder for candidate in intake.candidates})
    candidates, origins = [], {}
    for candidate in intake.candidates:
        name = model_name(candidate.file)
        context = Context(candidate.folder, name, candidate.signed, intake.score_files, sampled)
        if is_working_file(context):
            receipts.append(
                Receipt(candidate.path, server or "I-TASSER", "set aside", "one of I-TASSER's working files")
            )
            continue
        candidates.append(candidate)
        if not casp_identity(name) and (origin := recognise(context)):
            origins[candidate] = origin

    repeats = _repeats(origins)
    for repeat, kept in repeats.items():
        receipts.append(
            Receipt(repeat.path, server or origins[repeat].server, "duplicate", f"repeats {kept.path}")
        )
        del origins[repeat]
    ranks, wrappers = _ranks_by_score(origins), _wrappers(candidates)
    predictions = [
        (
            _prediction(candidate, origins.get(candidate), ranks.get(candidate), wrappers, server),
            candidate.trace,
        )
        for candidate in candidates
        if candidate not in repeats
    ]
    return predictions, receipts


def _prediction(
    candidate: Candidate,
    origin: Origin | None,
    rank: int | None,
    wrappers: dict[str, int],
    server: str | None,
) -> Prediction:
    name = model_name(candidate.file)
    casp_server, casp_order = casp_identity(name) or (None, None)
    origin = origin or Origin(casp_server or _folder_of(candidate, wrappers) or name, unit="auto")
    named_order = casp_order or origin.scores.rank or rank
    return Prediction(
        name=candidate.name,
        server=server or origin.server,
        path=candidate.path,
        order=named_order if named_order and candidate.block is None else candidate.stated_order,
        self_score=origin.scores.overall,
        interface_score=origin.scores.interface,
        confidence_unit=origin.unit,
        read=candidate.read,
    )


def _fallback_server(path: str) -> str:
    name = model_name(path)
    identity = casp_identity(name)
    return identity[0] if identity else subfolder(path.split("/")[:-1]) or name


def _groups(candidates: Iterable[Candidate], key: Callable[[Candidate], Hashable]) -> list[list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[key(candidate)].append(candidate)
    return list(groups.values())


def _wrappers(candidates: list[Candidate]) -> dict[str, int]:
    """For each archive, how many leading folders all its models share. Those only wrap it."""
    return {
        group[0].archive: len(PurePosixPath(posixpath.commonpath([one.folder for one in group])).parts)
        for group in _groups(candidates, lambda candidate: candidate.archive)
        if group[0].archive is not None
    }


def _folder_of(candidate: Candidate, wrappers: dict[str, int]) -> str | None:
    folders = candidate.folder.split("/")
    if candidate.archive is None:
        return subfolder(folders)
    outside, archive = posixpath.split(candidate.archive)
    return subfolder([*outside.split("/"), *folders[wrappers[candidate.archive] :], archive])


def _repeats(origins: dict[Candidate, Origin]) -> dict[Candidate, Candidate]:
    """Each file that a predictor wrote twice, and the one that stands for it."""
    repeats = {}
    by_preference = sorted(
        origins, key=lambda one: (origins[one].precedence, one.archive is not None, one.path)
    )

    def remaining() -> list[Candidate]:
        return [candidate for candidate in by_preference if candidate not in repeats]

    # One model in two formats, or both inside an archive and unpacked from it.
    for first, *rest in _groups(
        remaining(), lambda one: (origins[one].server, one.name, origins[one].scores)
    ):
        for other in rest:
            is_same_place = other.folder == first.folder or (other.archive is None) != (first.archive is None)
            if is_same_place and _same_shape(first, other):
                repeats[other] = first
    named = [candidate for candidate in remaining() if origins[candidate].sample]
    for first, *rest in _groups(named, lambda one: (origins[one].run, origins[one].sample, one.block)):
        repeats |= dict.fromkeys(rest, first)
    for run in _groups(remaining(), lambda one: (origins[one].server, origins[one].run)):
        originals = [candidate for candidate in run if not origins[candidate].may_be_copy]
        for copy in (candidate for candidate in run if origins[candidate].may_be_copy):
            if original := next((one for one in originals if _same_shape(one, copy)), None):
                # AlphaFold 2's ranked file carries the rank; AlphaFold 3's top-level file adds nothing.
                repeats |= {original: copy} if origins[copy].scores.rank else {copy: original}
                originals.remove(original)
    return repeats


def _same_shape(first: Candidate, second: Candidate) -> bool:
    """Equal but for rigid motion and the order of chains."""
    radii = []
    for candidate in (first, second):
        ca = np.concatenate([strand.ca for strand in candidate.trace.strands], dtype=np.float64)
        radii.append(np.sort(np.linalg.norm(ca - ca.mean(0), axis=1)))
    return len(radii[0]) == len(radii[1]) and bool(np.abs(radii[0] - radii[1]).max() < _SAME_SHAPE)


def _ranks_by_score(origins: dict[Candidate, Origin]) -> dict[Candidate, int]:
    scores = {one: score for one, origin in origins.items() if (score := origin.scores.overall) is not None}
    in_runs = [candidate for candidate in scores if origins[candidate].run is not None]
    return {
        candidate: rank
        for run in _groups(in_runs, lambda one: (origins[one].server, origins[one].run))
        for rank, candidate in enumerate(sorted(run, key=lambda one: (-scores[one], one.path)), 1)
    }
