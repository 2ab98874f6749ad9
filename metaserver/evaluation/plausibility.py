"""Whether a table of scores can be this target's. Servers name their models alike on every target."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import GDT_TS
from metaserver.evaluation.tables import ACCESSION, Row, read_results
from metaserver.evaluation.truth import from_native, from_table, ids_of, plain_id, rows_of
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.natives import fit_native
from metaserver.scoring.pool import Needs, Pool
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import Native

CASP_ID = re.compile(r"[THRDM]\d{4}(?:[sv]\d+)*o?(?:-D\d+)?")
# docs/evaluation.md says how these were chosen.
LARGEST_MEAN_DIFFERENCE = 0.1
SLACK = 0.1
FEWEST_PAIRS, SMALLEST_SHARE = 10, 0.02


def contradiction(
    table: RawFile, native: RawFile | None, pool: Pool, others: Collection[str], groups: Mapping[str, str]
) -> str | None:
    """What shows that the table is not the target's. `others` are the ids of the season's targets."""
    rows = rows_of(pool.target.id, pool.names.values(), read_results(table))
    positions = list(pool.names)
    models = [pool.models[position] for position in positions]
    # Programs differ too much on the other measures, and on the GDT_TS of nucleic acids.
    measures = ["tm-score"] if pool.target.has_nucleic_acid else [GDT_TS, "tm-score"]
    columns = from_table(rows, models, measures, groups)
    reason = _by_name(table, rows, pool, others) or _by_sequence(rows, pool)
    measure = next((name for name, values in columns.items() if not np.isnan(values).all()), None)
    if reason or measure is None or _is_of_a_domain(rows):
        return reason and f"{table.path} {reason}"
    if native:
        true = from_native(fit_native(pool.engine, Native(native), pool.target, models), [measure])[measure]
        if (difference := np.nanmean(np.abs(columns[measure] - true))) > LARGEST_MEAN_DIFFERENCE:
            return f"the {measure} in {table.path} is {difference:.2f} off that against {native.path}"
    elif measure == GDT_TS and (pairs := _impossible_pairs(columns[measure], pool, positions)):
        return f"{table.path} scores {pairs:,} pairs of models further apart than their structures are"
    return None


def _by_name(table: RawFile, rows: Sequence[Row], pool: Pool, others: Collection[str]) -> str | None:
    """Where the rows name no target, the file's name may."""
    stem = posixpath.splitext(table.path)[0]
    known = set(map(plain_id, others))
    words = [*stem.split("/"), *re.split(r"[/_ .]", stem)]
    named = {plain_id(word): word for word in words if CASP_ID.fullmatch(word) or plain_id(word) in known}
    ours = ids_of(pool.target.id, pool.names.values())
    if not named or any(row.target for row in rows):
        return None
    return None if ours & named.keys() else f"is named after {next(iter(named.values()))}"


def _by_sequence(rows: Sequence[Row], pool: Pool) -> str | None:
    ours = TargetGroup("target", pool.target.sequence)
    sequences = {row.sequence for row in rows if row.sequence}
    is_foreign = any(not ours.matches(TargetGroup("table", sequence)) for sequence in sequences)
    return "gives another sequence" if is_foreign else None


def _is_of_a_domain(rows: Sequence[Row]) -> bool:
    """CASP's own tables name their target, and may score a part of it."""
    return any((accession := ACCESSION.fullmatch(row.model)) and accession["domain"] for row in rows)


def _impossible_pairs(scores: Values, pool: Pool, positions: list[int]) -> int:
    """Two models that differ in a tenth of their residues can't differ by much more in GDT_TS."""
    is_scored = ~np.isnan(scores)
    pool.fill(Needs((GDT_TS,)))
    similarity, scores = pool.matrix(GDT_TS, np.array(positions)[is_scored]), scores[is_scored]
    excess = np.abs(scores[:, None] - scores) - (1 - np.minimum(similarity, similarity.T))
    pairs, all_pairs = np.count_nonzero(excess > SLACK) // 2, len(scores) * (len(scores) - 1) // 2
    return int(pairs) if pairs >= max(FEWEST_PAIRS, SMALLEST_SHARE * all_pairs) else 0
