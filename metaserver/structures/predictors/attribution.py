"""Each prediction's server, rank, scores and PAE, from what is known of all the files together.

It reads no file, so the daemon can do it again whenever one arrives.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from metaserver.structures.files import Receipt
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.duplicates import Attributions, DuplicateFinder
from metaserver.structures.predictors.joining import ScoreFileIndex
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import casp_identity, model_name
from metaserver.structures.predictors.recognition import Attribution, Recogniser
from metaserver.structures.predictors.score_files import ReportedScores, ScoreFile
from metaserver.structures.predictors.siblings import group, grouped, snapshots

BY_SENDER, BY_CASP_NAME = "the name that was given", "CASP's file names"


def attribute(
    predictions: Sequence[Prediction], score_files: Iterable[ScoreFile], predictors: KnownPredictors
) -> list[Prediction]:
    """The predictions in the same order. One about which nothing has changed is the same object."""
    index, files = ScoreFileIndex(score_files), {row: one.facts for row, one in enumerate(predictions)}
    recogniser = Recogniser(predictors, index)
    known = recogniser.among(files)
    if index.join_unclaimed():
        known = recogniser.among(files)
    aside = {row: f"a snapshot on the way to {final}" for row, final in snapshots(files).items()}
    aside |= {row: one.set_aside for row, one in known.items() if one.set_aside}
    aside |= {
        row: "an experimental structure, by its B-factors"
        for row, one in enumerate(predictions)
        if row not in known and _is_native(one)
    }
    models = [row for row in files if row not in aside]
    duplicates = DuplicateFinder(predictions, known).among(models)
    for row, kept in duplicates.items():
        if kept is not None and row in known:
            known[kept] = _completed(known.get(kept), known[row])
    used = [row for row in models if row not in duplicates]
    ranks = _ranks_by_score([row for row in used if row in known], known, predictions)

    def family_by_name(name: str) -> str:
        return predictor.family or predictor.name if (predictor := predictors.named_in(name)) else ""

    unknown = {row: files[row] for row in used if row not in known and _is_unnamed(predictions[row])}
    groups = group(unknown, family_by_name)

    attributed = []
    for row, prediction in enumerate(predictions):
        attribution = known.get(row) or _by_path(prediction, groups.get(row))
        found = _attributed(prediction, attribution, ranks.get(row))
        path, server, family, unused = prediction.path, found["server"], "", None
        if row in aside:
            unused = Receipt(path, server, "set aside", aside[row])
        elif row in duplicates:
            original = None if (kept := duplicates[row]) is None else predictions[kept].path
            unused = Receipt(
                path, server, "duplicate", f"repeats {original or 'one of the ranked models'}", original
            )
        if row in groups:
            family = family_by_name(server)
        elif not prediction.facts.sender and (row in known or prediction.facts.former_server):
            family = predictors.by_name[server].family if server in predictors.by_name else ""
        found |= {"unused": unused, "family": family}
        is_same = all(getattr(prediction, name) == value for name, value in found.items())
        attributed.append(prediction if is_same else replace(prediction, **found))
    return attributed


def _is_unnamed(prediction: Prediction) -> bool:
    facts = prediction.facts
    return not (facts.sender or facts.former_server or casp_identity(model_name(facts.file)))


def _is_native(prediction: Prediction) -> bool:
    facts = prediction.facts
    is_named_so = facts.may_be_native and facts.server_by_path == prediction.name
    return (is_named_so or facts.has_experimental_atoms) and _is_unnamed(prediction)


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


def _by_path(prediction: Prediction, server_and_reason: tuple[str, str] | None) -> Attribution:
    facts, rank = prediction.facts, None
    server, reason = server_and_reason or (facts.server_by_path, "")
    if identity := casp_identity(model_name(facts.file)):
        (server, rank), reason = identity, BY_CASP_NAME
    return Attribution(server, ReportedScores(facts.header_score, rank=rank), unit="auto", reason=reason)


def _attributed(prediction: Prediction, attribution: Attribution, rank: int | None) -> dict[str, Any]:
    facts, scores = prediction.facts, attribution.scores
    if facts.stated_score is not None:
        scores = replace(scores, ranking_score=facts.stated_score, iptm=scores.iptm or facts.stated_iptm)
    named_order = (rank or scores.rank) if facts.block is None else None
    return {
        "server": facts.sender or facts.former_server or attribution.server,
        "grouped_by": BY_SENDER if facts.sender else attribution.reason,
        "order": named_order or facts.stated_order,
        "reported": scores,
        "score_files": attribution.score_files,
        "pae_file": attribution.pae_file if facts.block is None else None,
        "confidence_unit": facts.stated_unit or attribution.unit,
    }


def _ranks_by_score(
    rows: list[int], known: Attributions, predictions: Sequence[Prediction]
) -> dict[int, int]:
    """One order for all of a predictor's seeds and runs, unless their own ranks make one already."""

    def job(row: int) -> tuple[str | None, str, str]:
        return predictions[row].facts.sender, known[row].server, predictions[row].facts.chains

    ranks: dict[int, int] = {}
    for own in grouped((row for row in rows if known[row].run is not None), job):
        stated = [rank for row in own if (rank := known[row].scores.rank)]
        scores = {row: score for row in own if (score := known[row].scores.ranking_score) is not None}
        if len(scores) < len(own) or len(set(stated)) == len(own):
            scores = {row: score for row, score in scores.items() if not known[row].scores.rank}
        keys = {row: (-scores[row], known[row].scores.rank or 0, predictions[row].path) for row in scores}
        ranks |= {row: rank for rank, row in enumerate(sorted(keys, key=keys.__getitem__), 1)}
    return ranks
