"""Which predictor wrote a model, from its name, its neighbours and its header."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from metaserver.structures.prediction import FileFacts
from metaserver.structures.predictors.confidence import ConfidenceUnit
from metaserver.structures.predictors.declaration import Predictor, ScoreLayout, fields_of, pattern_of
from metaserver.structures.predictors.joining import FilesByPlace, joined_elsewhere
from metaserver.structures.predictors.known import KnownPredictors, Match
from metaserver.structures.predictors.naming import casp_identity, folder_of, model_name
from metaserver.structures.predictors.score_files import NO_SCORES, Place, ReportedScores, ScoreFile

_NOWHERE: frozenset[Place] = frozenset()


@dataclass(frozen=True)
class Attribution:
    """What a predictor's output says about one of its models."""

    server: str
    scores: ReportedScores = NO_SCORES
    pae_file: ScoreFile | None = None
    unit: ConfidenceUnit = "plddt"
    reason: str = ""  # how the server is known
    run: str | None = None  # its folder and job
    sample: str | None = None  # files of one run and sample repeat each other ...
    precedence: int = 0  # ... and the one with the lowest precedence is kept
    may_be_copy: bool = False  # of another model, which only the coordinates can tell
    set_aside: str = ""  # why it is no model
    score_files: tuple[ScoreFile, ...] = ()  # all that were found for it


class _Reading(NamedTuple):
    """What one model's name, header and score files tell."""

    facts: FileFacts
    asked: frozenset[Place]  # where its score files were looked for
    by_layout: Attribution | None = None
    as_copy: Mapping[str, Attribution] | None = None  # by predictor, should it be a copy of a sample
    by_header: Attribution | None = None


class Recogniser:
    """Asked again, it reads only the models that are new, or whose score files are."""

    def __init__(self, predictors: KnownPredictors) -> None:
        self._beside, self._with_joined = _Readings(predictors), _Readings(predictors)

    def among(self, models: Sequence[FileFacts], score_files: Iterable[ScoreFile]) -> dict[int, Attribution]:
        """By index, those that a known predictor wrote. CASP's names overrule all else."""
        files = {file.place: file for file in score_files}
        readings = self._beside.of(models, files)
        if files and (joined := joined_elsewhere(files, [one.asked for one in readings])):
            readings = self._with_joined.of(models, files | joined)
        known = {row: one.by_layout for row, one in enumerate(readings) if one.by_layout}
        others = {row: one for row, one in enumerate(readings) if one.as_copy or one.by_header}
        # A copy of the best sample lies above the samples' folders, and may have come without its scores.
        samples = known.items() if any(one.as_copy for one in others.values()) else ()
        above = {folder_of(folder_of(models[row].file)): one.server for row, one in samples}
        for row, one in others.items():
            copy = one.as_copy.get(above.get(folder_of(one.facts.file), "")) if one.as_copy else None
            if found := copy or one.by_header:
                known[row] = found
        return known


class _Readings:
    def __init__(self, predictors: KnownPredictors) -> None:
        self._predictors = predictors
        self._files: FilesByPlace = {}
        self._kept: dict[int, _Reading] = {}  # by the id of its facts, since their hash is slow

    def of(self, models: Sequence[FileFacts], files: FilesByPlace) -> list[_Reading]:
        changed = {place for place, _ in files.items() ^ self._files.items()}
        readings = [
            kept if kept and changed.isdisjoint(kept.asked) else _Reader(self._predictors, files).read(facts)
            for facts, kept in zip(models, map(self._kept.get, map(id, models)), strict=True)
        ]
        self._files, self._kept = files, dict(zip(map(id, models), readings, strict=True))
        return readings


class _Reader:
    """Of one model."""

    def __init__(self, predictors: KnownPredictors, files: FilesByPlace) -> None:
        self._predictors, self._files = predictors, files
        self._asked: set[Place] = set()

    def read(self, facts: FileFacts) -> _Reading:
        if casp_identity(name := model_name(facts.file)):
            return _Reading(facts, _NOWHERE)
        matches = self._predictors.matches(folder_of(facts.file), name)
        if best := self._best(facts, matches):
            return _Reading(facts, frozenset(self._asked), best)
        as_copy = {one[0].name: self._read(facts, one) for one in reversed(matches) if one[1].may_be_copy}
        by_header = None
        if predictor := self._predictors.by_name.get(facts.signature or ""):
            scores, unit = ReportedScores(facts.header_score), predictor.confidence
            by_header = Attribution(predictor.name, scores, unit=unit, reason="the header")
        return _Reading(facts, frozenset(self._asked), None, as_copy, by_header)

    def _best(self, facts: FileFacts, matches: Sequence[Match]) -> Attribution | None:
        best, most = None, -1
        for match in matches:
            predictor, layout, _ = match
            if best and best.server == predictor.name:
                continue
            found = self._read(facts, match)
            proof = self._proof(facts, predictor, found)
            is_doubtful = layout.needs_proof and not found.score_files and facts.signature != predictor.name
            if proof > most and not is_doubtful and (proof or not predictor.borrows_layout):
                best, most = found, proof
        return best

    def _proof(self, facts: FileFacts, predictor: Predictor, found: Attribution) -> int:
        """How well it is told from others with the same layout."""
        if facts.signature == predictor.name:
            return 3
        if found.scores.predictor == predictor.name:
            return 2
        folders = reversed(facts.file.split("/")[:-1]) if predictor.borrows_layout else ()
        return int(next(filter(None, map(self._predictors.named_in, folders)), None) is predictor)

    def _read(self, facts: FileFacts, match: Match) -> Attribution:
        predictor, layout, fields = match[0], match[1], dict(match[2])
        folder, files = folder_of(facts.file), dict[ScoreFile, None]()

        def beside(template: str) -> ScoreFile | None:
            try:
                place = place_beside(folder, template.format_map(fields))
            except KeyError:  # only a ranking could have told the field
                return None
            if place is None:
                return None
            self._asked.add(asked := (facts.sender, *place))
            if file := self._files.get(asked):
                files[file] = None
            return file

        rank = int(fields["rank"]) + 1 - layout.first_rank if "rank" in fields else None
        scores, is_listed = ReportedScores(rank=rank), False
        for declared in layout.scores:
            if file := beside(declared.file):
                scores = scores.filled_from(_entry(file, declared, fields, rank))
                is_listed |= bool(file.by_rank)
        if scores.ranking_score is None and facts.signature == predictor.name:
            scores = replace(scores, ranking_score=facts.header_score)
        return Attribution(
            predictor.name,
            scores,
            next(filter(None, map(beside, layout.pae)), None),
            predictor.confidence,
            "the layout of the files",
            run=posixpath.join(folder, fields.get("job", "")),
            sample=fields.get("model"),
            precedence=next(place for place, one in enumerate(predictor.layouts) if one is layout),
            may_be_copy=layout.may_be_copy and not is_listed,
            set_aside=layout.set_aside,
            score_files=tuple(files),
        )


def place_beside(folder: str, relative: str) -> tuple[str, str] | None:
    """The folder and name of a file, from a model's folder. None if it lies above all that was given."""
    inner, _, name = relative.rpartition("/")
    if inner == ".." and not folder:
        return None
    return posixpath.normpath(f"/{folder}/{inner}").lstrip("/") if inner else folder, name


def _entry(
    file: ScoreFile, declared: ScoreLayout, fields: dict[str, str], rank: int | None
) -> ReportedScores:
    """A name with only a rank learns its other `fields` from the entry of that rank."""
    if not declared.entry or fields.keys() >= set(fields_of(declared.entry)):
        return file.scores.get(declared.entry.format_map(fields), NO_SCORES)
    if rank is None or (entry := file.by_rank.get(rank)) is None:
        return NO_SCORES
    if match := pattern_of(declared.entry).fullmatch(entry):
        fields |= match.groupdict()
    return file.scores[entry]
