"""Reads a screen's files in batches. What is read waits on disk, so that memory doesn't grow with it."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from metaserver.structures.batches import Processes, add_all, no_processes
from metaserver.structures.file_parser import FileParser
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.intake import Intake
from metaserver.structures.io.spool import NamedSpool
from metaserver.structures.mapping.ligands import Ligands, ligands_of
from metaserver.structures.mapping.makeup import Makeup
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import attribute
from metaserver.structures.predictors.score_files import ScoreFile


@dataclass(frozen=True, slots=True)
class Kept:
    """An object in a spool, which any process of this machine can load."""

    read: Callable[[], bytes]

    @classmethod
    def of(cls, value: object, spool: NamedSpool) -> Kept:
        return cls(spool.keep(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)))

    def __call__(self) -> Any:
        return pickle.loads(self.read())


@dataclass(frozen=True, slots=True)
class KeptModel:
    file: str
    prediction: Kept
    trace: Kept
    may_be_native: bool  # unless a predictor's score file belongs to it
    is_export: bool
    ligands: Ligands

    def load(self) -> Prediction:
        return replace(self.prediction(), trace=self.trace())


@dataclass
class Batch:
    models: list[tuple[KeptModel, Makeup]] = field(default_factory=list)
    score_files: list[tuple[str, Kept]] = field(default_factory=list)  # by path
    refused: list[Receipt] = field(default_factory=list)


def read_batch(
    files: Sequence[RawFile], folder: Path, parser: FileParser, processes: Processes = no_processes
) -> Batch:
    with NamedSpool(folder) as spool:
        found: dict[str, tuple[Kept, Makeup, Ligands]] = {}

        def spool_traces(_: int) -> None:
            """After each member, since one archive may hold the whole screen."""
            for row in reversed(range(len(intake.predictions))):
                if (one := intake.predictions[row]).trace is None:
                    break
                trace = Kept.of(one.trace, spool)
                found[one.path] = trace, Makeup.of(one, trace), ligands_of(one, parser.predictors)
                intake.predictions[row] = replace(one, trace=None)

        intake = Intake(parser, spool_traces, spool)
        add_all(intake, files, processes)
        batch = Batch(refused=[one for one in intake.receipts if one.status == "refused"])
        for one in intake.predictions:
            facts, (trace, makeup, ligands) = one.facts, found[one.path]
            is_doubtful = facts.may_be_native or facts.has_experimental_atoms
            may_be_native = is_doubtful and attribute([one], [], parser.predictors)[0].unused is not None
            kept = KeptModel(
                facts.file, Kept.of(one, spool), trace, may_be_native, bool(facts.export_of), ligands
            )
            batch.models.append((kept, makeup))
        batch.score_files = [(one.path, Kept.of(one, spool)) for one in intake.score_files]
        return batch


def with_contents(
    predictions: Sequence[Prediction], score_files: Sequence[ScoreFile]
) -> tuple[list[Prediction], list[ScoreFile]]:
    """For another machine, which can reach neither the files nor the spool."""
    return (
        [replace(one, read=partial(bytes, one.read())) for one in predictions],
        [replace(one, read=partial(bytes, one.read())) for one in score_files],
    )
