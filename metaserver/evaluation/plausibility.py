"""Whether a table of scores can be this target's. Servers name their models alike on every target."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import GDT_TS
from metaserver.evaluation.tables import ACCESSION, Row, read_results, text_of
from metaserver.evaluation.truth import from_native, from_table, ids_of, plain_id, rows_of
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.natives import fit_native
from metaserver.scoring.pool import Needs, Pool
from metaserver.structures.arrays import Indexes
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import Native

CASP_ID = re.compile(r"[THRDM]\d{4}(?:[sv]\d+)*o?(?:-D\d+)?")
# Chosen on five CASP server pools. There a target's own table is at most 0.01 off its native, and has no
# impossible pair. With their accession codes removed, the other targets' 20 tables are all refused where
# there is a native, and 19 of them where there is none.
LARGEST_MEAN_DIFFERENCE = 0.1
SLACK = 0.1
FEWEST_PAIRS, SMALLEST_SHARE = 10, 0.02


class Contradiction(NamedTuple):
    reason: str
    is_conclusive: bool  # False if the target's own table could give it too, by scoring a single domain


def contradiction(
    table: RawFile, native: RawFile | None, pool: Pool, others: Collection[str], groups: Mapping[str, str]
) -> Contradiction | None:
    """What shows that the table is not the target's. `others` are the ids of the season's targets."""
    target_id = pool.target.id
    rows = rows_of(target_id, pool.names.values(), read_results(table))
    named = _targets_named(table, rows, target_id, others)
    own_ids = ids_of(target_id, pool.names.values()) | set(map(plain_id, CASP_ID.findall(target_id)))
    advice = "" if named.keys() & own_ids else f" (if it is right, add a column `target` with {target_id})"
    if named and advice:
        return Contradiction(f"{table.path} is named after {next(iter(named.values()))}{advice}", True)
    if _gives_another_sequence(rows, pool):
        return Contradiction(f"{table.path} gives another sequence", True)
    positions = np.array(list(pool.names))
    models = [pool.models[position] for position in positions]
    # Programs differ too much on the other measures, and on the GDT_TS of nucleic acids.
    measures = ["tm-score"] if pool.target.has_nucleic_acid else [GDT_TS, "tm-score"]
    columns = from_table(rows, models, measures, groups)
    measure = next((name for name, values in columns.items() if not np.isnan(values).all()), None)
    if measure is None or _is_of_a_domain(rows):
        return None
    scores = columns[measure]
    scored = int(np.count_nonzero(is_scored := ~np.isnan(scores)))
    # Wrong scores are conclusive if the table also lists other models: some that the pool lacks, and not all
    # that it has. Servers miss different targets.
    is_of_other_pool = not named and scored < min(len(rows), len(models))
    if native:
        true = from_native(fit_native(pool.engine, Native(native), pool.target, models), [measure])[measure]
        if (difference := np.nanmean(np.abs(scores - true))) > LARGEST_MEAN_DIFFERENCE:
            reason = f"the {measure} in {table.path} is {difference:.2f} off that against {native.path}"
            return Contradiction(reason, is_of_other_pool)
    elif not named:
        if measure == GDT_TS and (pairs := _impossible_pairs(scores[is_scored], pool, positions[is_scored])):
            reason = f"gives {pairs:,} pairs of models scores that their structures rule out"
            return Contradiction(f"{table.path} {reason}{advice}", is_of_other_pool)
        if 2 * scored < min(len(rows), len(models)):
            reason = f"names only {scored:,} of the {len(models):,} models in its {len(rows):,} rows"
            return Contradiction(f"{table.path} {reason}{advice}", False)
    return None


def _targets_named(
    table: RawFile, rows: Sequence[Row], target_id: str, others: Collection[str]
) -> dict[str, str]:
    """By the rows, or else by the file's name, or else by CASP's accession codes in any column."""
    stem = posixpath.splitext(table.path)[0]
    known = set(map(plain_id, [target_id, *others]))
    words = [*stem.split("/"), *re.split(r"[/_ .]", stem)]
    codes = ACCESSION.finditer(text_of(table)) if CASP_ID.match(target_id) else ()
    names = (
        [row.target for row in rows if row.target]
        or [word for word in words if CASP_ID.fullmatch(word) or plain_id(word) in known]
        or [code["target"] for code in codes]
    )
    return {plain_id(name): name for name in names}


def _gives_another_sequence(rows: Sequence[Row], pool: Pool) -> bool:
    ours = TargetGroup("target", pool.target.sequence)
    sequences = {row.sequence for row in rows if row.sequence}
    return any(not ours.matches(TargetGroup("table", sequence)) for sequence in sequences)


def _is_of_a_domain(rows: Sequence[Row]) -> bool:
    """CASP's own tables name their target, and may score a part of it."""
    return any((accession := ACCESSION.fullmatch(row.model)) and accession["domain"] for row in rows)


def _impossible_pairs(scores: Values, pool: Pool, positions: Indexes) -> int:
    """Two models that differ in a tenth of their residues can't differ by much more in GDT_TS.

    Nor can two that differ in half of them both score much over three quarters.
    """
    pool.fill(Needs((GDT_TS,)))
    similarity = pool.matrix(GDT_TS, positions)
    distance, errors = 1 - np.minimum(similarity, similarity.T), 1 - scores
    excess = np.maximum(np.abs(errors[:, None] - errors) - distance, distance - (errors[:, None] + errors))
    pairs, all_pairs = np.count_nonzero(np.triu(excess > SLACK, 1)), len(scores) * (len(scores) - 1) // 2
    return int(pairs) if pairs >= max(FEWEST_PAIRS, SMALLEST_SHARE * all_pairs) else 0
