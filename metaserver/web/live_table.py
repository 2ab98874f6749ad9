"""The table of a live target. Its slower parts are worked out in the background, and follow the page."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import TypeVar

from metaserver.config.root import Config
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.cache import Latest, Timeouts
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.calibration.estimators import METHOD
from metaserver.scoring.estimates.calibrated import calibrated
from metaserver.scoring.estimates.expectations import Expectation, expectations
from metaserver.scoring.estimates.verdicts import verdict_on
from metaserver.scoring.estimates.wording import PoolVerdict, verdict_in_words
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.web.target_view import PART_TIMEOUTS, TargetView
from metaserver.web.views.chain_map import chain_map
from metaserver.web.views.interface_columns import own_scores
from metaserver.web.views.query_string import Listing
from metaserver.web.views.ranking_table import RankingTable, leaders_unreliable_regions
from metaserver.web.views.residues import domains_of, strips
from metaserver.web.views.rows import listed, may_block

Value = TypeVar("Value")

NO_WAIT = Timeouts(0, 0)


async def live_table(view: TargetView, listing: Listing) -> RankingTable:
    columns = await view.columns()
    ranking = columns[0].ranking
    pool = ranking.pool if ranking else view.live.pool
    choose = partial(listed, pool, listing, {each.method.name: each.ranking for each in columns}, pool.names)
    shown = await in_own_thread(choose) if may_block(pool, listing) else choose()
    table = RankingTable(pool, columns, shown, short_names=await view.short_names())
    if ranking and ranking.scored:
        await _add_late_parts(view, table, ranking, listing)
    return table


async def _add_late_parts(view: TargetView, table: RankingTable, ranking: Ranking, listing: Listing) -> None:
    leader, entries = ranking.scored[0], [entry for place, entry in table.shown.items if place]
    errors: list[str] = []

    async def part(subject: Hashable, work: Callable[..., Value], *more: object) -> Value | None:
        found = await _when_ready(view, subject, work, ranking, *more)
        errors.extend([found.error] if found.error else [])
        return found.value

    table.expectations, table.verdict = await _estimates(view, ranking, listing, [leader, *entries])
    if ranking.pool.whole.target.is_complex:
        table.chain_map = await part(leader.position, chain_map, leader, await view.of_whole(ranking))
        table.own_scores = await part(listing, own_scores, entries) or {}
    table.unreliable = await part(leader.position, leaders_unreliable_regions)
    table.strips = await part(listing, strips, entries) or {}
    if not (view.is_large and ranking.pending_pairs):
        table.lead = await part(leader.position, assess_lead)
    table.domains = await part(leader.position, domains_of, leader) or ()
    table.errors = errors


async def _estimates(
    view: TargetView, ranking: Ranking, listing: Listing, entries: list[Entry]
) -> tuple[Mapping[int, Expectation], PoolVerdict | None]:
    """Where they are not at hand, they follow the page."""
    config, leader = view.live.config, entries[0]
    if await view.share_estimates(ranking, PART_TIMEOUTS):
        default, (its_leader,) = calibrated(ranking, [leader])
        return expectations(ranking, config, entries), verdict_in_words(default, its_leader)
    if view.is_large and METHOD in view.live.methods:  # the page changes when that ranking is finished
        return {}, None
    found = await _when_ready(
        view, (listing, leader.position), _estimates_of, ranking, config, entries, timeouts=PART_TIMEOUTS
    )
    return found.value or ({}, None)


async def _when_ready(
    view: TargetView,
    subject: Hashable,
    work: Callable[..., Value],
    ranking: Ranking,
    *more: object,
    timeouts: Timeouts = NO_WAIT,
) -> Latest[Value]:
    """`work(ranking, *more)` in the background. An older result on the same subject stands in."""

    async def in_turn() -> Value:
        async with view.cache.locks[work]:
            return await in_own_thread(work, ranking, *more)

    key = work, subject, ranking.pool, view.rank_request
    return await view.cache.results.latest(key, (ranking.entries, more), in_turn, view.paced(timeouts))


def _estimates_of(
    ranking: Ranking, config: Config, entries: list[Entry]
) -> tuple[Mapping[int, Expectation], PoolVerdict | None]:
    return expectations(ranking, config, entries), verdict_on(ranking)
