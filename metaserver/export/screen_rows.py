"""A target's row in a screen, from its ranking."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from metaserver.export.ranking_table import sources_in_words
from metaserver.export.score_columns import score_values
from metaserver.export.tables import cell_number
from metaserver.scoring.estimates.accuracy import TM_SCORE, fold_measure
from metaserver.scoring.estimates.calibrated import calibrated
from metaserver.scoring.estimates.expectations import Expectation, expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.store.records import ScreenRow


def screen_row(ranking: Ranking, folder: str = "") -> ScreenRow:
    """Of a ranking that has a scored model. `folder` is what its paths start from."""
    best, target = ranking.scored[0], ranking.pool.whole.target
    expected = expectations(ranking, None, [best]).get(best.position, Expectation())
    fold = expected.gdt_ts or expected.tm_score

    def score(measure: str) -> float | None:
        return cell_number(score_values(ranking, [best], measure, {}).per_model[0])

    return ScreenRow(
        target=target.id,
        model=best.name,
        path=folder + best.model.prediction.path,
        models=len(ranking.entries),
        servers=len({entry.server for entry in ranking.entries}),
        probability=None if expected.probability is None else cell_number(expected.probability),
        ipsae=score("ipsae"),
        iptm=score("iptm"),
        agreement=cell_number(_agreement(ranking, best)),
        dockq=cell_number(expected.dockq.value) if expected.dockq else None,
        accuracy=cell_number(fold.value) if fold else None,
        plddt=score("plddt"),
        sources=sources_in_words({source.name: source.models for source in ranking.sources}),
        stoichiometry=target.stoichiometry,
        residues=target.length,
        sequences=tuple(unit.sequence for unit in target.polymers),
    )


def best_first(rows: Iterable[ScreenRow]) -> list[ScreenRow]:
    """By the first score that applies, so complexes of proteins come before hybrids and single chains."""

    def key(row: ScreenRow) -> tuple[list[float], str]:
        scores = row.probability, row.ipsae, row.iptm, row.accuracy, row.plddt, row.agreement
        return [1 if score is None else -score for score in scores], row.target

    return sorted(rows, key=key)


def _agreement(ranking: Ranking, best: Entry) -> float:
    """With the other models: of the pose in a complex, and otherwise of the fold."""
    target, others = ranking.pool.target, ranking.scored[1:]
    if target.is_complex:
        assembly = calibrated(ranking, [best])[1][0].assembly
        return assembly.agreement if assembly else np.nan
    return (
        float(ranking.matrix(fold_measure(target) or TM_SCORE, [best], others).mean()) if others else np.nan
    )
