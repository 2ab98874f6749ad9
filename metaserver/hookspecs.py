"""The plugin contract. A plugin imports every name that it needs from `metaserver.hookspecs`.

A hook calls `register` once for each thing that it offers. It runs when that kind is first needed, once in
each process. Lengths are in Å. A target has L residues in C chains, and row i of an array is the same residue
in every model. Treat every array as read-only.
"""

from __future__ import annotations

from collections.abc import Callable

import pluggy

from metaserver.contract.bounces import bounce_reason
from metaserver.contract.consensus import (
    AssemblyEstimates,
    Consensus,
    Evidence,
    Parameters,
    Reads,
    Scores,
    ServerNames,
    SimilarityName,
    Verdict,
    difficulty,
    from_other_sources,
)
from metaserver.contract.failures import CredentialsRefused, JobRejected, TryLater, Unsuitable
from metaserver.contract.fields import AllowedHost, ConfigPath, MailAddress, MailPattern, WebAddress
from metaserver.contract.measure import Measure
from metaserver.contract.partner import Deliver, Feed, Job, Offer, Partner, PartnerSettings, Reply
from metaserver.contract.quality import Judgement, Measurement, Quality
from metaserver.contract.sample import Sample, similarity_sums
from metaserver.contract.secrets import Secret, environment_without_secrets
from metaserver.contract.shortcuts import PairSimilarity, RankByQuality, RankBySimilarity
from metaserver.contract.similarity import PairBatch, Similarity
from metaserver.contract.tools import Http, Response, Tools
from metaserver.errors import InputError, MetaserverError
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.atoms import Ligand, all_atoms
from metaserver.structures.model import Model, Need
from metaserver.structures.predictors.declaration import ModelLayout, Predictor, ScoreLayout
from metaserver.structures.predictors.known import is_score_file
from metaserver.structures.residues import Kind
from metaserver.structures.target import Target

__all__ = [
    "AllowedHost",
    "AssemblyEstimates",
    "ConfigPath",
    "Consensus",
    "CredentialsRefused",
    "Deliver",
    "Evidence",
    "Feed",
    "Floats",
    "Http",
    "Indexes",
    "InputError",
    "Job",
    "JobRejected",
    "Judgement",
    "Kind",
    "Ligand",
    "MailAddress",
    "MailPattern",
    "Measure",
    "Measurement",
    "MetaserverError",
    "Model",
    "ModelLayout",
    "Need",
    "Offer",
    "PairBatch",
    "PairSimilarity",
    "Parameters",
    "Partner",
    "PartnerSettings",
    "Predictor",
    "Quality",
    "RankByQuality",
    "RankBySimilarity",
    "RawFile",
    "Reads",
    "Reply",
    "Response",
    "Sample",
    "ScoreLayout",
    "Scores",
    "Secret",
    "ServerNames",
    "Similarity",
    "SimilarityName",
    "Target",
    "Tools",
    "TryLater",
    "Unsuitable",
    "Verdict",
    "WebAddress",
    "all_atoms",
    "bounce_reason",
    "difficulty",
    "environment_without_secrets",
    "from_other_sources",
    "hookimpl",
    "is_score_file",
    "similarity_sums",
]

hookspec = pluggy.HookspecMarker("metaserver")
hookimpl = pluggy.HookimplMarker("metaserver")  # the decorator that marks a plugin's hooks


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


@hookspec
def register_predictors(register: Callable[[Predictor], None]) -> None:
    """Register how predictors lay out their output."""
