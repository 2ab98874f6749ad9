"""The whole plugin contract: four hooks, and every name that a plugin needs to import."""

from __future__ import annotations

from collections.abc import Callable

import pluggy

from metaserver.contract.consensus import (
    Consensus,
    Evidence,
    Parameters,
    Scores,
    ServerNames,
    SimilarityName,
    Verdict,
    from_other_sources,
)
from metaserver.contract.partner import Partner
from metaserver.contract.quality import Quality
from metaserver.contract.similarity import Measure, PairBatch, PairSimilarity, Similarity
from metaserver.errors import InputError
from metaserver.structures.model import Floats, Model, RawFile
from metaserver.structures.target import Target

__all__ = [
    "Consensus",
    "Evidence",
    "Floats",
    "InputError",
    "Measure",
    "Model",
    "PairBatch",
    "PairSimilarity",
    "Parameters",
    "Partner",
    "Quality",
    "RawFile",
    "Scores",
    "ServerNames",
    "Similarity",
    "SimilarityName",
    "Target",
    "Verdict",
    "from_other_sources",
    "hookimpl",
]

hookspec = pluggy.HookspecMarker("metaserver")
hookimpl = pluggy.HookimplMarker("metaserver")


@hookspec
def register_similarities(register: Callable[[Similarity], None]) -> None:
    """Register ways to compare two models."""


@hookspec
def register_qualities(register: Callable[[Quality], None]) -> None:
    """Register ways to judge one model on its own."""


@hookspec
def register_methods(register: Callable[[Consensus], None]) -> None:
    """Register consensus methods."""


@hookspec
def register_partners(register: Callable[[type[Partner]], None]) -> None:
    """Register kinds of partner: classes, of which the config file makes instances."""
