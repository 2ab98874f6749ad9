"""The columns that a complex adds to the table."""

from __future__ import annotations

from collections.abc import Sequence

from metaserver.export.score_columns import score_values
from metaserver.export.tables import cell_number
from metaserver.scoring.estimates.interfaces import assembly_probabilities
from metaserver.scoring.ranking import Entry, Ranking

PROBABILITY, OWN_SCORES = "probability", ("iptm", "ipsae")
INTERFACE_COLUMNS = (PROBABILITY, *OWN_SCORES)
Column = dict[int, float | None]  # by position in the pool


def interface_column(ranking: Ranking, entries: Sequence[Entry], name: str) -> Column:
    """It may have PAE files to read."""
    if not (entries and ranking.pool.target.is_complex):
        return {}
    if name == PROBABILITY:
        values = assembly_probabilities(ranking, entries).tolist()
    else:
        values = score_values(ranking, entries, name, {}).per_model.tolist()
    return {entry.position: cell_number(value) for entry, value in zip(entries, values, strict=True)}


def own_scores(ranking: Ranking, entries: Sequence[Entry]) -> dict[str, Column]:
    return {name: interface_column(ranking, entries, name) for name in OWN_SCORES}
