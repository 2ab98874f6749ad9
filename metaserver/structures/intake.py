"""Sorting files as they are unpacked into models, score files, sequences and the rest."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import IO

from metaserver.errors import InputError, TooLarge
from metaserver.structures.files import Receipt, Status
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.io.formats import NoAtoms, split_models
from metaserver.structures.io.limits import MEBIBYTE, Limits
from metaserver.structures.io.spool import Spool
from metaserver.structures.io.trace import Trace, read_trace, trace_of
from metaserver.structures.io.unpacking import CorruptArchive, Member, Unpacker
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.experiments import is_experimental
from metaserver.structures.predictors.file_facts import file_facts
from metaserver.structures.predictors.known import KnownPredictors, is_score_file
from metaserver.structures.predictors.naming import casp_identity, model_name, subfolder
from metaserver.structures.predictors.score_files import ScoreFile, read_scores
from metaserver.structures.target import Subunit

_SYSTEM_FILE = re.compile(r"(^|/)(__MACOSX/|\.[^/]|Thumbs\.db$|desktop\.ini$)")
_TEMPLATE_FOLDER = re.compile(r"(^|/)(templates(_\d+)?|msas)/")
_NEVER_A_MODEL = re.compile(
    r"(?i)\.(json|pkl|pickle|npz|npy|pt|a3m|sto|hhr|m8|png|jpe?g|gif|svg|pdf|xlsx?|docx?|pse|py|sh)"
    r"(\.(gz|bz2|xz|zst))?$"
)
_SELDOM_A_MODEL = re.compile(
    r"(?i)\.(txt|md|csv|tsv|log|out|yaml|yml|toml|bibtex|qa|dat|xml|css|js)$|readme|licen[cs]e"
)
_FASTA = re.compile(r"(?i)\.(fasta|fa|faa|fas|fsa|seq)(\.txt|\.gz|\.zst)?$")
_MOST_FASTA_RECORDS = 100  # more make an alignment or a database, not a target
_NAMESAKES_COMPARED = 10
SEQUENCE_FILE = "a sequence file"
_SCORE_FILE = "a predictor's score file"
JOINED_TO = "joined to"


def why_unread(path: str, is_score_file: Callable[[str], bool] = is_score_file) -> str | None:
    if _SYSTEM_FILE.search(path):
        return "a hidden or system file"
    if _TEMPLATE_FOLDER.search(path):
        return "a template or alignment that the predictor used"
    if _NEVER_A_MODEL.search(path) and not is_score_file(path):
        return "not a model"
    return None


def is_unused(receipt: Receipt) -> bool:
    """A score file is in use once its receipt names a model."""
    is_joined = is_kept_score_file(receipt) and f"; {JOINED_TO} " in receipt.detail
    return receipt.status in ("refused", "set aside") and not is_joined


def is_kept_score_file(receipt: Receipt) -> bool:
    return receipt.status == "set aside" and receipt.detail.startswith(_SCORE_FILE)


@dataclass
class Intake:
    """Its predictions know only their own files. `attribute` then tells them the rest."""

    limits: Limits
    predictors: KnownPredictors
    sender: str | None = None
    progress: Callable[[int], None] | None = None
    root_archive: str | None = None  # one whose name is dropped, as if it were the folder being read
    predictions: list[Prediction] = field(default_factory=list)
    score_files: list[ScoreFile] = field(default_factory=list)
    sequences: list[tuple[Subunit, ...]] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)  # for all files but the predictions
    _namesakes: dict[str, list[Callable[[], bytes]]] = field(default_factory=dict)
    spool: Spool = field(default_factory=Spool)

    def add(
        self,
        path: str,
        open_stream: Callable[[], IO[bytes]],
        size: int,
        reread: Callable[[], bytes] | None,
        stated_score: float | None = None,
    ) -> None:
        """Takes in one file or archive. One that is past a limit is refused whole."""
        first, score_files, receipts = len(self.predictions), len(self.score_files), len(self.receipts)
        try:
            unread = partial(why_unread, is_score_file=self.predictors.is_score_file)
            unpacker = Unpacker(size, self.limits, unread, self.predictors.is_read_on_demand)
            for member in unpacker.unpack(path, open_stream, reread=reread):
                if isinstance(member, CorruptArchive):
                    self._forget_members(member.path)
                if isinstance(member, Receipt):
                    self._note(self._shortened(member.path), member.status, member.detail)
                else:
                    self._sort(
                        replace(member, path=self._shortened(member.path)) if member.archive else member
                    )
                if self.progress:
                    self.progress(1)
        except TooLarge as error:
            del self.predictions[first:], self.score_files[score_files:], self.receipts[receipts:]
            self._note(path, "refused", str(error))
        if (len(self.predictions), len(self.receipts)) == (first, receipts):
            self._note(path, "refused", "an empty archive")
        added = self.predictions[first:]
        if added and added[0].facts.is_archived:
            self.predictions[first:] = _named_within(added, "" if path == self.root_archive else path)
        elif stated_score is not None and [one.path for one in added] == [path]:
            self.predictions[first] = replace(
                added[0], facts=replace(added[0].facts, stated_score=stated_score)
            )

    def _shortened(self, path: str) -> str:
        return path.removeprefix(f"{self.root_archive}/") if self.root_archive else path

    def _forget_members(self, archive: str) -> None:
        inside = self._shortened(f"{archive}/")
        self.predictions[:] = [one for one in self.predictions if not one.path.startswith(inside)]
        self.score_files[:] = [one for one in self.score_files if not one.path.startswith(inside)]

    def _note(self, path: str, status: Status, reason: str) -> None:
        name = model_name(path)
        server, _ = casp_identity(name) or (subfolder(path.split("/")[:-1]) or name, None)
        self.receipts.append(Receipt(path, self.sender or server, status, reason))

    def _sort(self, member: Member) -> None:
        path, name = member.path, model_name(member.path)
        try:
            if self.predictors.is_score_file(path):
                layout = self.predictors.score_layout(path)
                scores = read_scores(member.content, layout, self.predictors.score_keys) if layout else {}
                self.score_files.append(ScoreFile(path, scores, self._kept(member), self.sender))
                self._note(path, "set aside", _SCORE_FILE)
            elif _FASTA.search(path):
                self._add_sequences(member)
            elif name.lower().startswith("native") and not casp_identity(name):
                self._note(path, "set aside", "a native structure, by its name")
            elif name.lower().endswith(".bcif"):
                self._note(path, "refused", "BinaryCIF is not read; use the mmCIF file")
            else:
                self._add_models(member)
        except NoAtoms as error:
            self._note(path, "set aside" if _SELDOM_A_MODEL.search(name) else "refused", str(error))
        except InputError as error:
            self._note(path, "refused", str(error))

    def _kept(self, member: Member) -> Callable[[], bytes]:
        return member.reread or self.spool.keep(member.content)

    def _add_sequences(self, member: Member) -> None:
        if len(member.content) <= MEBIBYTE and member.content.count(b">") <= _MOST_FASTA_RECORDS:
            text = member.content.decode(errors="replace")
            self.sequences.append(parse_target("", text, with_models=True).subunits)
        self._note(member.path, "set aside", SEQUENCE_FILE)

    def _add_models(self, member: Member) -> None:
        file, name = member.path, model_name(member.path)
        whole, blocks = split_models(member.content, self.limits)
        if is_experimental(whole.header) and not casp_identity(name):
            self._note(file, "set aside", "an experimental structure")
            return
        # A tar or an upload can bring two files under one path. Neither is lost, unless they are equal.
        namesakes = self._namesakes.setdefault(file, [])
        if namesakes and any(read() == member.content for read in namesakes[-_NAMESAKES_COMPARED:]):
            self._note(file, "duplicate", "the same file again")
            return
        namesakes.append(self._kept(member))
        path = f"{file}~{len(namesakes)}" if len(namesakes) > 1 else file

        def add(block: int | None, order: int | None, trace: Trace, read: Callable[[], bytes]) -> None:
            facts = file_facts(
                file,
                whole.header,
                trace,
                self.predictors,
                sender=self.sender,
                server_by_path=subfolder(file.split("/")[:-1]) or name,
                is_archived=member.archive is not None,
                block=block,
                stated_order=order,
            )
            own = "" if block is None else f"#{block}"
            self.predictions.append(
                Prediction(name=name + own, path=path + own, server="", read=read, facts=facts, trace=trace)
            )

        is_ts = b"PFRMAT" in whole.header
        if len(blocks) == 1:
            add(None, (is_ts and blocks[0][0]) or None, read_trace(whole, self.limits), namesakes[-1])
            return
        numbers = [number for number, _ in blocks]
        are_usable = None not in numbers and len(set(numbers)) == len(numbers)
        for place, (number, content) in enumerate(blocks, 1):
            block = number if are_usable else place
            try:
                trace = trace_of(content, self.limits)
            except InputError as error:
                self._note(f"{file}#{block}", "refused", str(error))
            else:
                add(block, block if is_ts and numbers[0] else place, trace, self.spool.keep(content))


def _named_within(members: list[Prediction], archive: str) -> list[Prediction]:
    """The folders that all of an archive's models share only wrap them, and so name no server."""
    folders = [posixpath.dirname(one.facts.file) for one in members]
    wrappers = len(PurePosixPath(posixpath.commonpath(folders)).parts)
    outside, archive_name = posixpath.split(archive)

    def named(one: Prediction, folder: str) -> Prediction:
        server = subfolder([*outside.split("/"), *folder.split("/")[wrappers:], archive_name])
        return replace(one, facts=replace(one.facts, server_by_path=server or model_name(one.facts.file)))

    return list(map(named, members, folders))
