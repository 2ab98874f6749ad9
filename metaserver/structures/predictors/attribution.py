"""Each prediction's server, rank, scores and PAE, from what is known of all the files together.

It reads no file, so the daemon can do it again whenever one arrives.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from metaserver.structures.files import Receipt
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.duplicates import Attributions, DuplicateFinder, runs
from metaserver.structures.predictors.joining import ScoreFileIndex
from metaserver.structures.predictors.layouts import (
    Attribution,
    ModelFile,
    is_working_file,
    recognise,
    sampled_folders,
)
from metaserver.structures.predictors.naming import casp_identity, model_name
from metaserver.structures.predictors.score_files import ReportedScores, ScoreFile


def attribute(predictions: Sequence[Prediction], score_files: Iterable[ScoreFile]) -> list[Prediction]:
    """The predictions in the same order. One about which nothing has changed is the same object."""
    index = ScoreFileIndex(score_files)
    known, working_files = _recognise_all(predictions, index)
    if index.join_strays():
        known, working_files = _recognise_all(predictions, index)
    models = [row for row in range(len(predictions)) if row not in working_files]
    duplicates = DuplicateFinder(predictions, known).among(models)
    for row, kept in duplicates.items():
        if kept is not None and row in known:
            known[kept] = _completed(known.get(kept), known[row])
    ranks = _ranks_by_score([row for row in models if row not in duplicates], known, predictions)

    attributed = []
    for row, prediction in enumerate(predictions):
        found = _attributed(prediction, known.get(row) or _by_path(prediction), ranks.get(row))
        path, server, unused = prediction.path, found["server"], None
        if row in working_files:
            unused = Receipt(path, server, "set aside", "one of I-TASSER's working files")
        elif row in duplicates:
            original = None if (kept := duplicates[row]) is None else predictions[kept].path
            unused = Receipt(
                path, server, "duplicate", f"repeats {original or 'one of the ranked models'}", original
            )
        elif prediction.facts.may_be_native and not prediction.facts.sender and server == prediction.name:
            unused = Receipt(
                path, server, "set aside", "an experimental structure, by its name and B-factors"
            )
        found["unused"] = unused
        is_same = all(getattr(prediction, name) == value for name, value in found.items())
        attributed.append(prediction if is_same else replace(prediction, **found))
    return attributed


def _recognise_all(
    predictions: Sequence[Prediction], index: ScoreFileIndex
) -> tuple[dict[int, Attribution], set[int]]:
    """The models that a known predictor wrote, and its files that only look like models."""
    folders = [posixpath.dirname(prediction.facts.file) for prediction in predictions]
    sampled, known, working_files = sampled_folders(set(folders)), {}, set()
    for row, (prediction, folder) in enumerate(zip(predictions, folders, strict=True)):
        if not casp_identity(name := model_name(prediction.facts.file)):
            file = ModelFile(folder, name, prediction.facts, index, sampled)
            if is_working_file(file):
                working_files.add(row)
            elif attribution := recognise(file):
                known[row] = attribution
    return known, working_files


def _completed(kept: Attribution | None, duplicate: Attribution) -> Attribution:
    """The score files may have come with the duplicate only."""
    if kept is None:
        return duplicate
    has_scores = kept.scores.ranking_score is not None
    scores = kept.scores if has_scores else replace(duplicate.scores, rank=kept.scores.rank)
    pae_file = kept.pae_file or duplicate.pae_file
    if (scores, pae_file) == (kept.scores, kept.pae_file):
        return kept
    return replace(
        kept, scores=scores, pae_file=pae_file, score_files=kept.score_files + duplicate.score_files
    )


def _by_path(prediction: Prediction) -> Attribution:
    facts = prediction.facts
    server, rank = casp_identity(model_name(facts.file)) or (facts.server_by_path, None)
    return Attribution(server, ReportedScores(facts.header_score, rank=rank), unit="auto")


def _attributed(prediction: Prediction, attribution: Attribution, rank: int | None) -> dict[str, Any]:
    facts, scores = prediction.facts, attribution.scores
    if facts.stated_score is not None:
        scores = replace(scores, ranking_score=facts.stated_score, iptm=scores.iptm or facts.stated_iptm)
    named_order = (scores.rank or rank) if facts.block is None else None
    return {
        "server": facts.sender or attribution.server,
        "order": named_order or facts.stated_order,
        "reported": scores,
        "score_files": attribution.score_files,
        "pae_file": attribution.pae_file if facts.block is None else None,
        "confidence_unit": facts.stated_unit or attribution.unit,
    }


def _ranks_by_score(
    rows: list[int], known: Attributions, predictions: Sequence[Prediction]
) -> dict[int, int]:
    scores = {
        row: score for row in rows if row in known and (score := known[row].scores.ranking_score) is not None
    }
    return {
        row: rank
        for run in runs(scores, known, predictions)
        for rank, row in enumerate(sorted(run, key=lambda one: (-scores[one], predictions[one].path)), 1)
    }
