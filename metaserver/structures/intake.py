"""Collecting parsed files into models, score files, sequences and a receipt for each of the rest."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from metaserver.errors import TooLarge
from metaserver.structures.file_parser import FileParser, ModelFile, Parsed, SequenceFile
from metaserver.structures.files import RawFile, Receipt, Status
from metaserver.structures.io.spool import Read, Spool
from metaserver.structures.io.unpacking import CorruptArchive
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import attribute
from metaserver.structures.predictors.naming import casp_identity, model_name, subfolder
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.target import Subunit

_NAMESAKES_COMPARED = 10
SEQUENCE_FILE = "a sequence file"
_SCORE_FILE = "a predictor's score file"
JOINED_TO = "joined to"


def is_unused(receipt: Receipt) -> bool:
    """A score file is in use once its receipt names a model, and a FASTA file was never meant as one."""
    is_joined = is_kept_score_file(receipt) and f"; {JOINED_TO} " in receipt.detail
    return receipt.status in ("refused", "set aside") and not is_joined and receipt.detail != SEQUENCE_FILE


def is_kept_score_file(receipt: Receipt) -> bool:
    return receipt.status == "set aside" and receipt.detail.startswith(_SCORE_FILE)


@dataclass
class Intake:
    """Its predictions know only their own files. `attributed` tells them the rest."""

    parser: FileParser
    progress: Callable[[int], None] | None = None
    spool: Spool = field(default_factory=Spool)
    predictions: list[Prediction] = field(default_factory=list)
    score_files: list[ScoreFile] = field(default_factory=list)
    sequences: list[tuple[Subunit, ...]] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)  # for all files but the predictions
    _namesakes: dict[str, list[Read]] = field(default_factory=dict)

    def add(self, file: RawFile) -> None:
        self.add_parsed(file, self.parser.contents(file, self.spool.keep))

    def add_parsed(self, file: RawFile, contents: Iterable[Parsed]) -> None:
        """Takes in one file or archive. One that is past a limit is refused whole."""
        first, score_files, receipts = len(self.predictions), len(self.score_files), len(self.receipts)
        for parsed in contents:
            if isinstance(parsed, TooLarge):
                del self.predictions[first:], self.score_files[score_files:], self.receipts[receipts:]
                self._note(file.path, "refused", str(parsed))
            else:
                self._add_member(parsed)
            if self.progress:
                self.progress(1)
        if (len(self.predictions), len(self.receipts)) == (first, receipts):
            self._note(file.path, "refused", "an empty archive")
        added = self.predictions[first:]
        if added and added[0].facts.is_archived:
            archive = "" if file.path == self.parser.root_archive else file.path
            self.predictions[first:] = _named_within(added, archive)
        elif file.self_score is not None and [one.path for one in added] == [file.path]:
            facts = replace(added[0].facts, stated_score=file.self_score)
            self.predictions[first] = replace(added[0], facts=facts)

    def attributed(self) -> list[Prediction]:
        return attribute(self.predictions, self.score_files, self.parser.predictors)

    def _add_member(self, parsed: ModelFile | ScoreFile | SequenceFile | Receipt) -> None:
        if isinstance(parsed, ModelFile):
            self._add_models(parsed)
        elif isinstance(parsed, ScoreFile):
            self.score_files.append(parsed)
            self._note(parsed.path, "set aside", _SCORE_FILE)
        elif isinstance(parsed, SequenceFile):
            if parsed.subunits is not None:
                self.sequences.append(parsed.subunits)
            self._note(parsed.path, "set aside", SEQUENCE_FILE)
        else:
            if isinstance(parsed, CorruptArchive):
                inside = self.parser.shortened(f"{parsed.path}/")
                self.predictions[:] = [one for one in self.predictions if not one.path.startswith(inside)]
                self.score_files[:] = [one for one in self.score_files if not one.path.startswith(inside)]
            self._note(self.parser.shortened(parsed.path), parsed.status, parsed.detail)

    def _add_models(self, file: ModelFile) -> None:
        """A tar or an upload can bring two files under one path. Neither is lost, unless they are equal."""
        namesakes = self._namesakes.setdefault(file.path, [])
        if namesakes and file.read() in (read() for read in namesakes[-_NAMESAKES_COMPARED:]):
            self._note(file.path, "duplicate", "the same file again")
            return
        namesakes.append(file.read)
        for refusal in file.refused:
            self._add_member(refusal)
        if len(namesakes) == 1:
            self.predictions += file.predictions
        else:
            path = f"{file.path}~{len(namesakes)}"
            self.predictions += [
                replace(one, path=path + one.path.removeprefix(file.path)) for one in file.predictions
            ]

    def _note(self, path: str, status: Status, reason: str) -> None:
        name = model_name(path)
        server, _ = casp_identity(name) or (subfolder(path.split("/")[:-1]) or name, None)
        self.receipts.append(Receipt(path, self.parser.sender or server, status, reason))


def _named_within(members: list[Prediction], archive: str) -> list[Prediction]:
    """The folders that all of an archive's models share only wrap them, and so name no server."""
    folders = [posixpath.dirname(one.facts.file) for one in members]
    wrappers = len(PurePosixPath(posixpath.commonpath(folders)).parts)
    outside, archive_name = posixpath.split(archive)

    def named(one: Prediction, folder: str) -> Prediction:
        server = subfolder([*outside.split("/"), *folder.split("/")[wrappers:], archive_name])
        return replace(one, facts=replace(one.facts, server_by_path=server or model_name(one.facts.file)))

    return list(map(named, members, folders))
