"""Track records from a table of results, for targets whose models are not at hand."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping

from metaserver.errors import InputError
from metaserver.evaluation.matching import server_named
from metaserver.evaluation.outcome import GDT_TS
from metaserver.evaluation.tables import read_results
from metaserver.scoring.calibration.track_records import Result
from metaserver.structures.model import RawFile


def results_in(files: Iterable[RawFile], groups: Mapping[str, str]) -> dict[str, Result]:
    """By target. Of two tables for one target, such as two domains', the first counts."""
    return dict(ChainMap(*(_results(file, groups) for file in files)))


def _results(file: RawFile, groups: Mapping[str, str]) -> dict[str, Result]:
    """A target's id has to be known, or else a target could be ranked by its own truth."""
    by_target, sequences = defaultdict(list), {}
    for row in read_results(file):
        if not row.target:
            raise InputError(f"{file.path}: {row.model} belongs to no target; add a column named target")
        if row.sequence:
            sequences[row.target] = row.sequence
        if GDT_TS in row.scores:
            by_target[row.target].append((server_named(row.model, groups), row.scores[GDT_TS]))
    if not by_target:
        raise InputError(f"{file.path}: track records need a GDT_TS column")
    return {target: Result.of(scores, sequences.get(target, "")) for target, scores in by_target.items()}
