"""Consensus methods: one score for each model of a pool."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from metaserver.contract.descriptions import FROM_DOCSTRING
from metaserver.contract.measure import Measure
from metaserver.contract.sample import Sample, similarity_sums
from metaserver.structures.arrays import Floats, Indexes
from metaserver.structures.target import Target

Scores = NDArray[np.floating]  # an array of any floats
# A list of names, or a dict such as `{"weighted": {"sharpness": 2}}` whose parameters replace the configured
# ones. A quality score's parameter given with `--set` overrules both.
Reads = Sequence[str] | Mapping[str, Mapping[str, Any]]
Difficulty = Literal["hard", "medium", "easy"]


class Parameters(BaseModel):
    """Subclass it with pydantic fields that all have defaults.

    They become `--set` options, keys of the config file and controls on the page.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _split_names(names: object) -> object:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


# The type of a parameter that names a similarity. Its control lists the installed ones.
SimilarityName = Annotated[str, Field(json_schema_extra={"choices": "similarities"})]
# The type of a parameter that names servers. Its control lists the pool's.
ServerNames = Annotated[
    tuple[str, ...], BeforeValidator(_split_names), Field(json_schema_extra={"choices": "servers"})
]


@dataclass(frozen=True)
class AssemblyEstimates:
    """What is expected of each model's weakest link, or of the one that is ranked on. All are (N,)."""

    probability: Scores  # the probability of a DockQ of 0.23 or more, by curves that were fitted on proteins
    dockq: Scores  # the expected DockQ
    agreement: Scores  # how well its pose agrees with the references', from 0 to 1; NaN for a lone model
    basis: NDArray[np.str_]  # what the estimate rests on, such as "agreement and confidence"
    own_dockq: Scores  # the DockQ expected from its ipTM or ipSAE alone; NaN without them
    lead: Scores | None = None  # how much of its probability no reference with the same pose has


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that is known about N models, R of which are references.

    Often every model is a reference. A visitor's upload is not, nor are a server's models while the lead is
    tested without its vote: such a model gets a score and must not change anyone else's.
    """

    target: Target  # the target, of L residues in C chains
    names: Sequence[str]  # (N,) the models' names
    references: Indexes  # (R,) rows of the models that vote
    similarity: Mapping[str, Floats]  # (N, R) for each measure asked for: from 0 to 1, and 0 for a blank
    quality: Mapping[str, Floats]  # (N,) in the measure's own range, NaN if blank, for each name asked for
    servers: NDArray[np.str_]  # (N,) each model's server
    # (N,) each model's source: a declared family, the predictor, or else the server.
    families: NDArray[np.str_]
    orders: Floats  # (N,) each server's own rank for its model, from 1; NaN if it gave none
    self_scores: Floats  # (N,) each predictor's own score, on its own scale; NaN if none
    interface_scores: Floats  # (N,) ipTM; NaN if none
    confidence: Floats  # (N, L) each model's own confidence, from 0 to 100; NaN if none
    present: NDArray[np.bool_]  # (N, L) which residues each model has
    default_servers: Sequence[str]  # the config's `scoring.default_servers`; it may be empty
    track_records: Mapping[str, float]  # by server, its mean true score below the best model on other targets
    measures: Mapping[str, Measure] = field(default_factory=dict)  # the quality measures asked for
    quality_per_residue: Mapping[str, Floats] = field(default_factory=dict)  # (N, L) where offered
    quality_per_chain_pair: Mapping[str, Floats] = field(default_factory=dict)  # (N, C, C) likewise
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # of the methods asked for
    # By the names in `Model.reported`: (N,) or (N, C, C); NaN if unknown.
    reported: Mapping[str, Floats] = field(default_factory=dict)
    predictors: Sequence[str] = ()  # (N,) the program that made each model if it is known, or else the server
    assembly: AssemblyEstimates | None = None  # of a complex, for a method that `reads_assembly`
    sample: Sample | None = None  # of a very large pool, for a method that `takes_sample`

    @property
    def columns(self) -> Indexes:
        """The model of each column of `similarity`: the references, unless there is a sample."""
        return self.sample.rows if self.sample else self.references

    @cached_property
    def is_self(self) -> NDArray[np.bool_]:
        """(N, R) where a model meets itself."""
        return np.arange(len(self.names))[:, None] == self.columns

    @cached_property
    def independent(self) -> NDArray[np.bool_]:
        """(N, R) where the reference is from another family; see `from_other_sources`."""
        return from_other_sources(self.families, np.arange(len(self.names)), self.columns)

    def agreement(self, measure: str) -> Scores:
        """(N,) each model's mean similarity to its independent references; 0 if it has none."""
        groups, references = _groups(self.families, self.references), self.references
        totals = similarity_sums(
            self.similarity[measure], references, np.ones(len(references)), groups, self.sample
        )
        own = np.bincount(groups[references], minlength=len(groups))[groups]
        return totals / np.maximum(len(references) - own, 1)


def from_other_sources(sources: NDArray[np.str_], models: Indexes, references: Indexes) -> NDArray[np.bool_]:
    """(models, references) where the two differ in source. With one source, any other model counts."""
    groups = _groups(sources, references)
    return groups[models, None] != groups[references]


def _groups(sources: NDArray[np.str_], references: Indexes) -> Indexes:
    codes = np.unique(sources, return_inverse=True)[1]
    return codes if len(np.unique(codes[references])) > 1 else np.arange(len(codes))


def difficulty(gdt_ts: Floats, references: Indexes) -> tuple[Difficulty, float]:
    """SelCon's class of a pool, and its mean pair GDT_TS, from an (N, R) matrix with R above 1."""
    count = len(references)
    with_itself = gdt_ts[references, np.arange(count)].sum(dtype=float)
    total = gdt_ts.sum(axis=1, dtype=float)[references].sum() - with_itself
    mean = round(float(total) / (count * (count - 1)), 6)
    return "hard" if mean <= 0.3 else "medium" if mean <= 0.5 else "easy", mean


@dataclass(frozen=True)
class Verdict:
    """What a method concludes."""

    scores: Scores  # (N,) higher being better
    weights: Scores | None = None  # (R,) each reference's weight in the scores by residue and by interface
    notes: Sequence[str] = ()  # sentences that are shown with the ranking
    fold: Scores | None = None  # (N,) the part of the scores that judges the fold, and not the interfaces


class Consensus(ABC):
    """A method: a pure, cheap function that runs again whenever a model arrives or a parameter changes.

    Raise `InputError` for parameters that don't suit the pool.
    """

    name: str  # what `--method` takes
    description: str = FROM_DOCSTRING  # by default the docstring's first paragraph
    parameters: type[Parameters] = Parameters  # what users may set
    version = "1"  # change it when scores change, so that evaluations and calibrations made with it lapse
    # Whether scores run from 0 to 1, from 0 to L, or over any range. Only the first two can go into a QA
    # file.
    unit: Literal["fraction", "residues", "any"] = "fraction"
    # Whether a score of NaN means "does not apply", and comes last; otherwise it is a fault.
    may_be_blank = False
    reads_assembly = False  # whether `score` reads `evidence.assembly`
    # Whether `score` heeds `evidence.sample`, as `similarity_sums` does. Over 500 models, it then gets one.
    takes_sample = False

    def similarities(self, parameters: Any, target: Target) -> Sequence[str]:
        """The measures that `score` will read: by default the `similarity` parameter, or else gdt-ts."""
        return [getattr(parameters, "similarity", "gdt-ts")]

    def qualities(self, parameters: Any, target: Target) -> Reads:
        """The measures of quality scores that `score` will read."""
        return []

    def methods(self, parameters: Any, target: Target) -> Reads:
        """The other methods whose verdicts `score` will read. They must not read this one in turn."""
        return []

    @abstractmethod
    def score(self, evidence: Evidence, parameters: Any) -> Verdict | Scores:
        """A verdict, or just its scores. `parameters` is an instance of `self.parameters`."""
