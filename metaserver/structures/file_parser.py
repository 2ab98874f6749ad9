"""What each file is, from that file alone: models, scores, sequences or nothing of use.

No file depends on another here, so any process can do it. `Intake` then collects the results in order.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from metaserver.errors import InputError, TooLarge
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.io.formats import NoAtoms, split_models
from metaserver.structures.io.limits import MEBIBYTE, Limits
from metaserver.structures.io.spool import Read
from metaserver.structures.io.trace import Trace, read_trace, trace_of
from metaserver.structures.io.unpacking import Member, unpack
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


@dataclass(frozen=True)
class ModelFile:
    path: str
    read: Read
    predictions: list[Prediction] = field(default_factory=list)
    refused: list[Receipt] = field(default_factory=list)  # its MODEL blocks that can't be used


@dataclass(frozen=True)
class SequenceFile:
    path: str
    subunits: tuple[Subunit, ...] | None  # None if it is too large to be a target's


# TooLarge comes last, and refuses the whole archive.
Unpacked = Member | Receipt | TooLarge
Parsed = ModelFile | ScoreFile | SequenceFile | Receipt | TooLarge


def why_unread(path: str, is_score_file: Callable[[str], bool] = is_score_file) -> str | None:
    if _SYSTEM_FILE.search(path):
        return "a hidden or system file"
    if _TEMPLATE_FOLDER.search(path):
        return "a template or alignment that the predictor used"
    if _NEVER_A_MODEL.search(path) and not is_score_file(path):
        return "not a model"
    return None


@dataclass(frozen=True)
class FileParser:
    """`keep` is for the texts that can't be read again from their file."""

    limits: Limits
    predictors: KnownPredictors
    sender: str | None = None
    root_archive: str | None = None  # one whose name is dropped, as if it were the folder being read

    def contents(self, file: RawFile, keep: Callable[[bytes], Read]) -> Iterator[Parsed]:
        return (self.parse(member, keep) for member in self.unpack(file))

    def unpack(self, file: RawFile) -> Iterator[Unpacked]:
        try:
            yield from unpack(file, self.limits, self.why_unread, self.predictors.is_read_on_demand)
        except TooLarge as error:
            yield error

    def why_unread(self, path: str) -> str | None:
        return why_unread(path, self.predictors.is_score_file)

    def shortened(self, path: str) -> str:
        return path.removeprefix(f"{self.root_archive}/") if self.root_archive else path

    def parse(self, member: Unpacked, keep: Callable[[bytes], Read]) -> Parsed:
        """A receipt's path is not yet shortened, and it has no server."""
        if not isinstance(member, Member):
            return member
        path, name = self.shortened(member.path), model_name(member.path)
        try:
            if self.predictors.is_score_file(path):
                layout = self.predictors.score_layout(path)
                scores = read_scores(member.content, layout, self.predictors.score_keys) if layout else {}
                return ScoreFile(path, scores, member.reread or keep(member.content), self.sender)
            if _FASTA.search(path):
                return SequenceFile(path, _subunits(member.content))
            if name.lower().startswith("native") and not casp_identity(name):
                return Receipt(member.path, "", "set aside", "a native structure, by its name")
            if name.lower().endswith(".bcif"):
                raise InputError("BinaryCIF is not read; use the mmCIF file")
            return self._models(member, keep)
        except InputError as error:
            is_expected = isinstance(error, NoAtoms) and _SELDOM_A_MODEL.search(name)
            return Receipt(member.path, "", "set aside" if is_expected else "refused", str(error))

    def _models(self, member: Member, keep: Callable[[bytes], Read]) -> ModelFile | Receipt:
        path, name = self.shortened(member.path), model_name(member.path)
        whole, blocks = split_models(member.content, self.limits)
        if is_experimental(whole.header) and not casp_identity(name):
            return Receipt(member.path, "", "set aside", "an experimental structure")
        file = ModelFile(path, member.reread or keep(member.content))

        def add(block: int | None, order: int | None, trace: Trace, read: Read) -> None:
            facts = file_facts(
                path,
                whole.header,
                trace,
                self.predictors,
                sender=self.sender,
                server_by_path=subfolder(path.split("/")[:-1]) or name,
                is_archived=member.is_archived,
                block=block,
                stated_order=order,
            )
            own = "" if block is None else f"#{block}"
            file.predictions.append(
                Prediction(name=name + own, path=path + own, server="", read=read, facts=facts, trace=trace)
            )

        is_ts = b"PFRMAT" in whole.header
        if len(blocks) == 1:
            add(None, (is_ts and blocks[0][0]) or None, read_trace(whole, self.limits), file.read)
            return file
        numbers = [number for number, _ in blocks]
        are_usable = None not in numbers and len(set(numbers)) == len(numbers)
        for place, (number, content) in enumerate(blocks, 1):
            block = number if are_usable else place
            try:
                trace = trace_of(content, self.limits)
            except InputError as error:
                file.refused.append(Receipt(f"{member.path}#{block}", "", "refused", str(error)))
            else:
                add(block, block if is_ts and numbers[0] else place, trace, keep(content))
        return file


def _subunits(fasta: bytes) -> tuple[Subunit, ...] | None:
    if len(fasta) > MEBIBYTE or fasta.count(b">") > _MOST_FASTA_RECORDS:
        return None
    return parse_target("", fasta.decode(errors="replace"), with_models=True).subunits
