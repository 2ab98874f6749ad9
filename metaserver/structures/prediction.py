"""One model's text and all that its source says about it, before any target is known."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter

from metaserver.structures.files import Receipt
from metaserver.structures.io.trace import Trace
from metaserver.structures.predictors.confidence import ConfidenceUnit
from metaserver.structures.predictors.score_files import NO_SCORES, ReportedScores, ScoreFile

_shown_to_plugins = attrgetter("name", "server", "confidence_unit", "pae_file")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True, kw_only=True)
class FileFacts:
    """What a model's own file, its path and its sender tell. No later file changes any of it."""

    file: str  # the model's path without a block's number
    sender: str | None = None  # the server that a partner or an upload named
    server_by_path: str = ""
    former_server: str | None = None  # what format 1 made of its path or layout; it stays its server
    is_upload: bool = False  # by a user, and not from a partner
    is_archived: bool = False
    block: int | None = None  # its number, in a file of several models
    stated_order: int | None = None  # by its MODEL record
    stated_score: float | None = None  # by its sender, or by score files that format 1 didn't keep
    stated_iptm: float | None = None
    stated_unit: ConfidenceUnit | None = None
    header_score: float | None = None
    signature: str | None = None  # the predictor that its header names
    description: str = ""  # see `siblings.description_of`
    export_of: str = ""  # the model that metaserver wrote it from, by `duplicates.name_key`
    may_be_native: bool = False  # by its name and B column
    has_experimental_atoms: bool = False
    chains: str = ""  # a hash of its sequences and their numbering
    shape: bytes = b""  # see `duplicates.shape_of`


@dataclass(frozen=True, kw_only=True)
class Prediction:
    name: str  # the file name without suffixes; `naming.unique_names` tells namesakes apart
    path: str  # a MODEL block's ends in `#number`
    read: Callable[[], bytes] = field(repr=False, compare=False)  # on demand: large pools outgrow memory
    facts: FileFacts = field(default=FileFacts(file=""), repr=False)
    trace: Trace | None = field(default=None, repr=False, compare=False)  # kept only until it is mapped

    # These follow from the facts and from the files beside it, which may arrive later.
    server: str
    family: str = ""  # the predictor behind it, where other servers may run the same one
    grouped_by: str = ""  # how its server is known
    order: int | None = None  # the server's own rank for it, from 1
    reported: ReportedScores = NO_SCORES
    score_files: tuple[ScoreFile, ...] = field(default=(), repr=False)
    pae_file: ScoreFile | None = field(default=None, repr=False)  # one of them
    confidence_unit: ConfidenceUnit = "auto"  # what the B column means, where the source is known
    unused: Receipt | None = None  # why it is no part of the pool: a duplicate, or a working file

    # The server and source that the operator has assigned. See `season.regrouping`.
    was_regrouped: bool = False  # whether it was there when they last regrouped the pool
    given_server: str = ""
    given_source: str = ""

    # The store gives these.
    number: int = 0  # from 1; it never changes, so links use it
    digest: str = ""  # of the text
    received: datetime | None = None

    @property
    def self_score(self) -> float | None:
        """On the predictor's own scale, higher being better."""
        return self.reported.ranking_score

    @property
    def interface_score(self) -> float | None:
        """ipTM, without the ligands' share where the predictor tells them apart."""
        return self.reported.protein_iptm or self.reported.iptm

    @property
    def plugin_details(self) -> tuple[object, ...]:
        """What a plugin may read beside the model and its PAE. No rank, which each new seed shifts."""
        return self.name, self.server, self.confidence_unit, vars(self.reported) | {"rank": None}

    def is_same_to_plugins(self, other: Prediction) -> bool:
        if self.reported is not other.reported and self.plugin_details != other.plugin_details:
            return False
        return _shown_to_plugins(self) == _shown_to_plugins(other)

    def text_digest(self) -> str:
        return self.digest or digest_of(self.read())
