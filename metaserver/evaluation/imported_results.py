"""Track records from a table of results, for targets whose models are not at hand."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from metaserver.errors import InputError
from metaserver.evaluation.matching import server_named
from metaserver.evaluation.outcome import GDT_TS, TM_SCORE
from metaserver.evaluation.tables import Row, read_results
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.calibration.track_records import Result
from metaserver.structures.files import RawFile
from metaserver.structures.predictors.naming import casp_identity, model_name


def results_in(files: Iterable[RawFile], groups: Mapping[str, str]) -> dict[str, Result]:
    """By target. Of two tables for one target, such as two domains', the first counts."""
    return dict(ChainMap(*(_results(file, groups) for file in files)))


def _results(file: RawFile, groups: Mapping[str, str]) -> dict[str, Result]:
    """A target's id has to be known, or else a target could be ranked by its own truth."""
    by_target = defaultdict(list)
    for row in read_results(file):
        if not row.target:
            raise InputError(f"{file.path}: {row.model} belongs to no target; add a column named target")
        by_target[row.target].append(row)
    results = {target: _result(rows, groups) for target, rows in by_target.items()}
    if not any(_is_named(row, groups) for rows in by_target.values() for row in rows):
        advice = "that has these groups" if groups else "with the columns server and group"
        raise InputError(
            f"{file.path} names its models by CASP's group numbers, as in {row.model}, and those change with "
            f"every round; set evaluation.groups to a table {advice}"
        )
    return results


def _is_named(row: Row, groups: Mapping[str, str]) -> bool:
    """Whether its server is known by more than a group's number."""
    identity = casp_identity(model_name(row.model))
    return not identity or not identity[0].isdecimal() or identity[0] in groups


def _result(rows: Sequence[Row], groups: Mapping[str, str]) -> Result:
    """In the usual measure if the table has it, or else in that of its first column of scores."""
    sequence = next((row.sequence for row in reversed(rows) if row.sequence), "")
    listed = [name for row in rows for name in row.scores]
    usual = (TM_SCORE,) if TargetGroup(rows[0].target, sequence).is_nucleic else ("dockq", GDT_TS)
    measure = next(name for name in (*usual, *listed) if name in listed)
    scores = [(server_named(row.model, groups), row.scores[measure]) for row in rows if measure in row.scores]
    result = Result.of(scores, sequence, measure)  # a group without a name may still have the best model
    named = {server_named(row.model, groups) for row in rows if _is_named(row, groups)}
    return result.model_copy(
        update={"gaps": {name: gap for name, gap in result.gaps.items() if name in named}}
    )
