"""Each prediction's server, rank, scores and PAE, from what is known of all the files together.

It reads no file, so the daemon can do it again whenever one arrives.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from metaserver.structures.files import Receipt, Status
from metaserver.structures.frozen import with_fields
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.duplicates import Attributions, DuplicateFinder
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import casp_identity, model_name
from metaserver.structures.predictors.recognition import Attribution, Recogniser
from metaserver.structures.predictors.score_files import ReportedScores, ScoreFile
from metaserver.structures.predictors.siblings import group, grouped, snapshots

BY_SENDER, BY_CASP_NAME = "the name that was given", "CASP's file names"
# More files with the very same residues are docked or built from one structure, and keep its B-factors.
MOST_NATIVE_COPIES = 2
Unused = tuple[Status, str, str | None]  # the last three fields of a receipt


class _Finding(NamedTuple):
    """What the files together tell of one prediction."""

    attribution: Attribution | None  # if a known predictor wrote it
    group: tuple[str, str] | None  # else its server and the reason, if nothing names one
    unused: Unused | None


def attribute(
    predictions: Sequence[Prediction], score_files: Iterable[ScoreFile], predictors: KnownPredictors
) -> list[Prediction]:
    """The predictions in the same order. One about which nothing has changed is the same object."""
    return Attributor(predictors).attribute(predictions, score_files)


class Attributor:
    """For a pool that grows: it gives what `attribute` does, and skips the work that it has done before."""

    def __init__(self, predictors: KnownPredictors) -> None:
        self._predictors, self._recogniser = predictors, Recogniser(predictors)
        # By the id of its facts: the last result, and the finding and the rank that it follows from.
        self._last: dict[int, tuple[Prediction, tuple[object, ...], int | None]] = {}

    def attribute(self, predictions: Sequence[Prediction], files: Iterable[ScoreFile]) -> list[Prediction]:
        facts = [one.facts for one in predictions]
        known = self._recogniser.among(facts, files)
        unused = _set_aside(predictions, known)
        models = [row for row in range(len(facts)) if row not in unused]
        for row, kept in DuplicateFinder(predictions, known).among(models).items():
            original = None if kept is None else predictions[kept].path
            unused[row] = "duplicate", f"repeats {original or 'one of the ranked models'}", original
            if kept is not None and row in known:
                known[kept] = _completed(known.get(kept), known[row])
        used = [row for row in models if row not in unused]
        ranks = _ranks_by_score([row for row in used if row in known], known, predictions)
        unknown = {row: facts[row] for row in used if row not in known and _is_unnamed(predictions[row])}
        groups = group(unknown, self._family_by_name)

        results = []
        for row, prediction in enumerate(predictions):
            finding, rank = (known.get(row), groups.get(row), unused.get(row)), ranks.get(row)
            last = self._last.get(id(facts[row]))
            if not (last and last[0] is prediction and last[1] == finding and bool(last[2]) == bool(rank)):
                prediction = self._applied(prediction, _Finding(*finding), rank)
            elif last[2] != rank and facts[row].block is None:  # each new seed shifts the ranks of many
                prediction = with_fields(prediction, order=rank)
            results.append((prediction, finding, rank))
        self._last = dict(zip(map(id, facts), results, strict=True))
        return [result[0] for result in results]

    def _family_by_name(self, name: str) -> str:
        return predictor.family or predictor.name if (predictor := self._predictors.named_in(name)) else ""

    def _applied(self, prediction: Prediction, finding: _Finding, rank: int | None) -> Prediction:
        found = _attributed(prediction, finding.attribution or _by_path(prediction, finding.group), rank)
        server, family, by_name = found["server"], "", self._predictors.by_name
        if finding.group:
            family = self._family_by_name(server)
        elif not prediction.facts.sender and (finding.attribution or prediction.facts.former_server):
            family = by_name[server].family if server in by_name else ""
        unused = finding.unused and Receipt(prediction.path, server, *finding.unused)
        found |= {"unused": unused, "family": family}
        return prediction if found.items() <= vars(prediction).items() else with_fields(prediction, **found)


def _set_aside(predictions: Sequence[Prediction], known: Attributions) -> dict[int, Unused]:
    files = {row: one.facts for row, one in enumerate(predictions)}
    reasons = {row: f"a snapshot on the way to {final}" for row, final in snapshots(files).items()}
    reasons |= {row: one.set_aside for row, one in known.items() if one.set_aside}
    suspects = [row for row, one in enumerate(predictions) if row not in known and _is_native(one)]
    for rows in grouped(suspects, lambda row: predictions[row].facts.chains):
        if len(rows) <= MOST_NATIVE_COPIES:
            reasons |= dict.fromkeys(rows, "an experimental structure, by its B-factors")
    return {row: ("set aside", reason, None) for row, reason in reasons.items()}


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
