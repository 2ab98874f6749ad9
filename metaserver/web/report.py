"""A target's page as one file, to send to a colleague."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic_core import to_json

from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.verdicts import verdict_on
from metaserver.scoring.ranking import Ranking
from metaserver.store.records import now
from metaserver.structures.model import Receipt
from metaserver.web.templating import standalone
from metaserver.web.views.agreement import strips
from metaserver.web.views.pictures import LEADERS_SHOWN, backbones, heat_map
from metaserver.web.views.query_string import Listing
from metaserver.web.views.ranking_table import MethodColumn, RankingTable, leaders_unreliable_regions
from metaserver.web.views.rows import listed, with_ranks

if TYPE_CHECKING:
    from metaserver.config.root import Config

MOST_STRIPS = 300


def target_report(
    rankings: Sequence[Ranking], receipts: Sequence[Receipt], config: Config | None = None
) -> str:
    """The first ranking orders the models. With a config, Jscores come with what its profile expects."""
    ranking = rankings[0]
    methods = ranking.pool.engine.registry.methods
    columns = [MethodColumn(methods[each.spec.method], each) for each in rankings]
    table = RankingTable(ranking.pool, columns, listed(with_ranks(ranking), Listing(), {}))
    sources = {}
    if ranking.scored:
        table.expectations = expectations(ranking, config)
        table.verdict = verdict_on(ranking)
        table.strips = strips(ranking, ranking.scored[:MOST_STRIPS])
        table.lead, table.unreliable = assess_lead(ranking), leaders_unreliable_regions(ranking)
        sources["leaders"] = _data_url(backbones(ranking, ranking.scored[:LEADERS_SHOWN]))
        sources["heat"] = _data_url(heat_map(ranking))
    unused = [(None, receipt) for receipt in receipts if receipt.status != "accepted"]
    return standalone("report.html", table=table, sources=sources, receipts=unused, written=now())


def _data_url(content: object) -> str:
    return f"data:application/json;base64,{base64.b64encode(to_json(content)).decode()}"
