"""Sorting files as they are unpacked into models, score files, sequences and the rest."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO

from metaserver.errors import InputError, TooLarge
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.io.formats import NoAtoms, split_models
from metaserver.structures.io.limits import MEBIBYTE, Limits
from metaserver.structures.io.spool import Spool
from metaserver.structures.io.unpacking import Corrupt, Member, Skipped, Unpacker
from metaserver.structures.model import Status
from metaserver.structures.predictors.layouts import Origin, is_experimental, signature
from metaserver.structures.predictors.naming import casp_identity, model_name
from metaserver.structures.predictors.score_files import ScoreFile, is_score_file, read_scores
from metaserver.structures.target import Subunit
from metaserver.structures.trace import Trace, read_trace, trace_of

_SYSTEM_FILE = re.compile(r"(^|/)(__MACOSX/|\.[^/]|Thumbs\.db$|desktop\.ini$)")
_TEMPLATE_FOLDER = re.compile(r"(^|/)(templates(_\d+)?|msas)/")
_NEVER_A_MODEL = re.compile(
    r"(?i)\.(json|pkl|pickle|npz|npy|pt|a3m|sto|hhr|m8|png|jpe?g|gif|svg|pdf|xlsx?|docx?|pse|py|sh)(\.gz)?$"
)
_SELDOM_A_MODEL = re.compile(
    r"(?i)\.(txt|md|csv|tsv|log|out|yaml|yml|toml|bibtex|qa|dat|xml|css|js)$|readme|licen[cs]e"
)
_FASTA = re.compile(r"(?i)\.(fasta|fa|faa|fas|fsa|seq)(\.txt|\.gz)?$")
_MOST_FASTA_RECORDS = 100  # more make an alignment or a database, not a target
_ARRIVALS_COMPARED = 10


@dataclass(frozen=True, eq=False)
class Candidate:
    """A readable model whose server is not known yet."""

    file: str
    arrival: int  # 2 for the second file that came under the same path
    archive: str | None
    signed: Origin | None
    block: int | None  # its number, in a file of several models
    stated_order: int | None
    trace: Trace
    read: Callable[[], bytes]

    @property
    def path(self) -> str:
        return _with_block(f"{self.file}~{self.arrival}" if self.arrival > 1 else self.file, self.block)

    @property
    def name(self) -> str:
        return _with_block(model_name(self.file), self.block)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.file)


def _with_block(text: str, block: int | None) -> str:
    return text if block is None else f"{text}#{block}"


def why_unread(path: str) -> str | None:
    if _SYSTEM_FILE.search(path):
        return "a hidden or system file"
    if _TEMPLATE_FOLDER.search(path):
        return "a template or alignment that the predictor used"
    if _NEVER_A_MODEL.search(path) and not is_score_file(path):
        return "not a model"
    return None


@dataclass
class Intake:
    limits: Limits
    progress: Callable[[int], None] | None = None
    candidates: list[Candidate] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    score_files: dict[str, ScoreFile] = field(default_factory=dict)
    sequences: list[tuple[Subunit, ...]] = field(default_factory=list)
    _arrivals: dict[str, list[Callable[[], bytes]]] = field(default_factory=dict)
    _spool: Spool = field(default_factory=Spool)

    def add(
        self, path: str, open_stream: Callable[[], IO[bytes]], size: int, reread: Callable[[], bytes] | None
    ) -> None:
        """Takes in one file or archive. One that is past a limit is refused whole."""
        candidates, skipped = len(self.candidates), len(self.skipped)
        try:
            for member in Unpacker(size, self.limits, why_unread).unpack(path, open_stream):
                if isinstance(member, Corrupt):
                    self._forget_members(member.path)
                if isinstance(member, Skipped):
                    self.skipped.append(member)
                else:
                    self._sort(member, reread if member.is_verbatim else None)
                if self.progress:
                    self.progress(1)
        except TooLarge as error:
            del self.candidates[candidates:], self.skipped[skipped:]
            self._skip(path, "refused", str(error))
        if (len(self.candidates), len(self.skipped)) == (candidates, skipped):
            self._skip(path, "refused", "an empty archive")

    def make_relative_to(self, archive: str) -> None:
        """Drops an archive's name from its members' paths, as if it were the folder being read."""

        def inside(path: str) -> str:
            return path.removeprefix(f"{archive}/")

        self.candidates = [
            replace(one, file=inside(one.file), archive=one.archive and "") for one in self.candidates
        ]
        self.skipped = [replace(file, path=inside(file.path)) for file in self.skipped]
        self.score_files = {inside(path): scores for path, scores in self.score_files.items()}

    def _forget_members(self, archive: str) -> None:
        self.candidates = [one for one in self.candidates if not one.file.startswith(f"{archive}/")]

    def _skip(self, path: str, status: Status, reason: str) -> None:
        self.skipped.append(Skipped(path, status, reason))

    def _sort(self, member: Member, reread: Callable[[], bytes] | None) -> None:
        path, name = member.path, model_name(member.path)
        try:
            if is_score_file(path):
                self.score_files[path.removesuffix(".gz")] = read_scores(path, member.content)
                self._skip(path, "set aside", "a predictor's score file")
            elif _FASTA.search(path):
                self._add_sequences(member)
            elif name.lower().startswith("native") and not casp_identity(name):
                self._skip(path, "set aside", "a native structure, by its name")
            elif name.lower().endswith(".bcif"):
                self._skip(path, "refused", "BinaryCIF is not read; use the mmCIF file")
            else:
                self._add_models(member, reread)
        except NoAtoms as error:
            self._skip(path, "set aside" if _SELDOM_A_MODEL.search(name) else "refused", str(error))
        except InputError as error:
            self._skip(path, "refused", str(error))

    def _add_sequences(self, member: Member) -> None:
        if len(member.content) <= MEBIBYTE and member.content.count(b">") <= _MOST_FASTA_RECORDS:
            self.sequences.append(parse_target("", member.content.decode(errors="replace")).subunits)
        self._skip(member.path, "set aside", "a sequence file")

    def _add_models(self, member: Member, reread: Callable[[], bytes] | None) -> None:
        whole, blocks = split_models(member.content, self.limits)
        if is_experimental(whole.header) and not casp_identity(model_name(member.path)):
            self._skip(member.path, "set aside", "an experimental structure")
            return
        # A tar or an upload can bring two files under one path. Neither is lost, unless they are equal.
        arrivals = self._arrivals.setdefault(member.path, [])
        if arrivals and any(read() == member.content for read in arrivals[-_ARRIVALS_COMPARED:]):
            self._skip(member.path, "duplicate", "the same file again")
            return
        arrivals.append(reread or self._spool.keep(member.content))
        candidate = partial(Candidate, member.path, len(arrivals), member.archive, signature(whole.header))
        is_ts = b"PFRMAT" in whole.header
        if len(blocks) == 1:
            order = blocks[0][0] if is_ts else None
            self.candidates.append(
                candidate(None, order or None, read_trace(whole, self.limits), arrivals[-1])
            )
            return
        numbers = [number for number, _ in blocks]
        are_usable = None not in numbers and len(set(numbers)) == len(numbers)
        for place, (number, content) in enumerate(blocks, 1):
            block = number if are_usable else place
            order = block if is_ts and numbers[0] else place
            try:
                trace = trace_of(content, self.limits)
            except InputError as error:
                self._skip(_with_block(member.path, block), "refused", str(error))
            else:
                self.candidates.append(candidate(block, order, trace, self._spool.keep(content)))
