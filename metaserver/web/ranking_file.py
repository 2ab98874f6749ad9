"""A live ranking as a table with a row for each model, interface or residue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from aiohttp import web

from metaserver.errors import Conflict, InputError
from metaserver.evaluation.cases import NATIVE
from metaserver.export.provenance import provenance, unfinished
from metaserver.export.ranking_table import Columns, table_rows
from metaserver.export.tables import Row
from metaserver.runtime.background import in_own_thread
from metaserver.scoring.analysis.clusters import Cluster, cluster
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.mapping.natives import Native
from metaserver.web.replies import streamed_table, table_reply
from metaserver.web.target_view import TargetView
from metaserver.web.views.query_string import Listing, TableChoice
from metaserver.web.views.rows import listed_entries

RESIDUES_AT_ONCE = 20_000
MOST_JSON_RESIDUES = 1_000_000  # rows; they are all in memory together


async def ranking_file(
    view: TargetView, rankings: Sequence[Ranking], listing: Listing, choice: TableChoice
) -> web.StreamResponse:
    """Each row says how it was ranked, since a spreadsheet has no place for a comment."""
    ranking = rankings[0]
    warnings = [sentence for each in rankings for sentence in unfinished(each)]
    content = "ranking" if choice.by == "model" else f"{choice.by}s"
    name = f"{view.live.id}-{content}{'-unfinished' if warnings else ''}"

    def batches(listing: Listing) -> Iterator[list[Row]]:
        made = " ".join(dict.fromkeys([*warnings, *provenance(ranking), listing.description])).strip()
        entries = [entry for _, entry in listed_entries(rankings, listing).items]
        columns, size = _columns(view, ranking, choice), len(entries)
        if choice.by == "residue":
            size = RESIDUES_AT_ONCE // max(1, ranking.pool.target.length)
        for start in range(0, max(1, len(entries)), size := max(1, size)):
            rows = table_rows(rankings, choice.by, columns, entries[start : start + size])
            yield [row | {"ranked_by": made} for row in rows]

    # The first batch is made before the reply starts, so that a mistake still gets its status.
    rest = batches(listing)
    if first := await in_own_thread(lambda: next(rest, None)):
        return await streamed_table(view.request, chain([first], rest), name)
    if unfinished(ranking):  # no row would be there to say so
        raise Conflict(f"{view.live.id} is still being scored: ask again shortly")
    sample = await in_own_thread(lambda: next(batches(Listing(page=1, per_page=1)), None))
    header = list(sample[0]) if sample else ["rank", "model", "server", ranking.spec.method, "ranked_by"]
    return table_reply(view.request, [], name, header)


def json_rows(
    view: TargetView, ranking: Ranking, entries: Sequence[Entry], choice: TableChoice
) -> tuple[list[Row], Sequence[Cluster] | None]:
    """This blocks."""
    if choice.by == "residue" and len(entries) * ranking.pool.target.length > MOST_JSON_RESIDUES:
        raise InputError(f"by: over {MOST_JSON_RESIDUES:,} residues need format=csv, or page and per_page")
    columns = _columns(view, ranking, choice)
    rows = table_rows([ranking], choice.by, columns, entries)
    return rows, columns.clustering.clusters if columns.clustering else None


def _columns(view: TargetView, ranking: Ranking, choice: TableChoice) -> Columns:
    for name in choice.score:
        view.registry.quality_measures.named(name)
    file = view.live.stored.file.attachments().get(NATIVE) if choice.native else None
    if choice.native and not file:
        raise Conflict(f"{view.live.id} has no native: send one to /api/targets/{view.live.id}/truth")
    return Columns(
        choice.score, {}, cluster(ranking) if choice.clusters else None, Native(file) if file else None
    )
