"""A target's page as one file, to send to a colleague."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic_core import to_json

from metaserver.export.provenance import provenance, unfinished
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.estimates.domains import domains
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.verdicts import verdict_on
from metaserver.scoring.ranking import Ranking
from metaserver.store.records import now
from metaserver.structures.files import Receipt
from metaserver.structures.intake import is_unused
from metaserver.web.templating import standalone
from metaserver.web.views.chain_map import chain_map
from metaserver.web.views.heat_map import heat_map
from metaserver.web.views.interface_columns import own_scores
from metaserver.web.views.names import named_target, short_names
from metaserver.web.views.pae import pae_plot
from metaserver.web.views.pictures import backbones
from metaserver.web.views.query_string import Listing
from metaserver.web.views.ranking_table import (
    MethodColumn,
    RankingTable,
    leaders_unreliable_regions,
)
from metaserver.web.views.residues import strips
from metaserver.web.views.rows import listed_entries

if TYPE_CHECKING:
    from metaserver.config.root import Config

MOST_STRIPS = 300
EVERYTHING = Listing()


def target_report(
    rankings: Sequence[Ranking],
    receipts: Sequence[Receipt],
    config: Config | None = None,
    listing: Listing = EVERYTHING,
    of_whole: Ranking | None = None,
) -> str:
    """The first ranking orders the models. With a config, Jscores come with what its profile expects.

    `of_whole` speaks for the contacts that a ranking on one interface leaves out.
    """
    ranking = rankings[0]
    methods = ranking.pool.engine.registry.methods
    columns = [MethodColumn(methods[each.spec.method], each) for each in rankings]
    table = RankingTable(ranking.pool, columns, listed_entries(rankings, listing))
    table.short_names = short_names(ranking.pool)
    entries = [entry for place, entry in table.shown.items if place]
    sources = {}
    if ranking.scored:
        table.expectations = expectations(ranking, config)
        table.verdict = verdict_on(ranking)
        table.strips = strips(ranking, entries[:MOST_STRIPS])
        if ranking.pool.whole.target.is_complex:
            table.chain_map = chain_map(ranking, ranking.scored[0], of_whole)
            table.own_scores = own_scores(ranking, entries)
        table.lead, table.unreliable = assess_lead(ranking), leaders_unreliable_regions(ranking)
        table.domains = domains(ranking)
        sources["leaders"] = data_url(backbones(ranking))
        leader = ranking.scored[0]
        if plot := pae_plot(ranking.pool.engine, leader.model, named_target(ranking.pool, leader)):
            sources["pae"] = data_url(plot)
        sources["heat"] = data_url(heat_map(ranking))
    unused = [(None, receipt) for receipt in receipts if receipt.status == "duplicate" or is_unused(receipt)]
    warnings = [sentence for each in rankings for sentence in unfinished(each)]
    made = [sentence for sentence in (*provenance(ranking), listing.description) if sentence not in warnings]
    return standalone(
        "report.html",
        warnings=warnings,
        made=made,
        is_reordered=bool(listing.sort),
        table=table,
        sources=sources,
        receipts=unused,
        written=now(),
    )


def data_url(content: object) -> str:
    return f"data:application/json;base64,{base64.b64encode(to_json(content)).decode()}"
