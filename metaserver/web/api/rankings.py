"""A target's ranking, and what follows from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web

from metaserver.export.tables import Row
from metaserver.runtime.background import in_own_thread
from metaserver.scoring.analysis.clusters import Cluster
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.calibration.profile import profile_in_use
from metaserver.scoring.estimates.domains import Domain, domains
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.scoring.sources import ModelSource
from metaserver.web.openapi import described
from metaserver.web.ranking_file import json_rows, ranking_file
from metaserver.web.replies import FORMAT_KEY, encoded, json_reply, wanted_format
from metaserver.web.target_view import NUMBERS_KEY, TargetView, query_of
from metaserver.web.views.heat_map import HeatMap, heat_map
from metaserver.web.views.history import HistoryPoint
from metaserver.web.views.pictures import (
    MOST_SUPERPOSED,
    BackboneFile,
    backbones,
)
from metaserver.web.views.query_string import (
    MODEL_LISTING_KEYS,
    PAGE_SIZE,
    RANKING_KEYS,
    TABLE_KEYS,
    Listing,
    TableChoice,
    ignored_keys,
)
from metaserver.web.views.residues import agreement_of, local_scores, rounded
from metaserver.web.views.rows import ModelRow, listed_entries, row_of, stable_number

routes = web.RouteTableDef()
MOST_STRIPS = 1000


@dataclass(frozen=True)
class RankingReply:
    target: str
    method: str
    parameters: Mapping[str, Any]
    range: str | None
    interface: str | None
    sample: int | None  # how many references stand for all, if the scores are not exact
    pending_pairs: int
    notes: Sequence[str]
    total: int
    models: list[ModelRow]
    sources: list[ModelSource]  # the groups of models that count as one source each, and why
    rows: list[Row] | None = None  # as in CSV, if any of `by`, `score`, `native` and `clusters` is given
    clusters: Sequence[Cluster] | None = None


@dataclass(frozen=True)
class LeadReply:
    leader: str | None
    near_ties: list[str]
    overturned_by: dict[str, str]  # server -> the model that leads without its vote
    servers_tried: int
    servers: int
    independent_servers: int


@dataclass(frozen=True)
class Agreement:
    model: str
    number: int
    lddt: list[float | None]  # expected, from 0 to 1
    agreement: list[float | None]


@routes.get("/api/targets/{id}/ranking")
@described(RankingReply, query=RANKING_KEYS | MODEL_LISTING_KEYS | TABLE_KEYS | FORMAT_KEY)
async def ranking(request: web.Request) -> web.StreamResponse:
    """The models whose pairs are known, best first. CSV and TSV add the page's other methods.

    It is complete when `pending_pairs` is 0. A model's `number` names it in URLs, and never changes.
    """
    view, listing = await TargetView.of(request), Listing.read(query_of(request))
    choice, rankings = TableChoice.read(query_of(request)), await view.rankings_for(listing)
    result = rankings[0]
    await view.share_estimates(result)
    if wanted_format(request) != "json":
        others = await view.other_rankings() if choice.by == "model" else []
        rankings = list({each.spec.method: each for each in [result, *others, *rankings]}.values())
        return await ranking_file(view, rankings, listing, choice)
    unknown = ignored_keys(query_of(request), view.rank_request)
    notes = [*result.notes, *(f"{result.spec.method} has no parameter {key}: ignored." for key in unknown)]

    def reply() -> bytes:
        shown = listed_entries(rankings, listing)
        entries = [entry for _, entry in shown.items]
        expected = expectations(result, view.live.config, entries)
        region = result.pool.region
        rows, clusters = json_rows(view, result, entries, choice) if choice.model_fields_set else (None, None)
        return encoded(
            RankingReply(
                target=view.live.id,
                method=result.spec.method,
                parameters=result.spec.parameters,
                range=(region and region.name) or None,
                interface=(region and region.interface) or None,
                sample=result.sample,
                pending_pairs=result.pending_pairs,
                notes=notes,
                total=shown.total,
                models=[row_of(place, entry, expected.get(entry.position)) for place, entry in shown.items],
                sources=result.sources,
                rows=rows,
                clusters=clusters,
            )
        )

    if choice.model_fields_set:  # it may be large, and a native can be replaced while the ranking stays
        return json_reply(await in_own_thread(reply))
    profile = profile_in_use(view.live.config.data)
    revision = (
        [each.entries for each in rankings],
        result.spec.parameters,
        result.pending_pairs,
        notes,
        profile,
    )
    key = RankingReply, view.rank_request, listing
    return json_reply(await view.cache.results.result(key, revision, partial(in_own_thread, reply)))


@routes.get("/api/targets/{id}/lead")
@described(LeadReply, query=RANKING_KEYS)
async def lead(request: web.Request) -> web.Response:
    """Near-ties, and who leads when each server in turn loses its vote."""
    view = await TargetView.of(request)
    result = await view.ranking()
    found = await view.cached(assess_lead, result)
    return json_reply(
        LeadReply(
            result.scored[0].name if result.scored else None,
            [entry.name for entry in found.near_ties],
            {server: entry.name for server, entry in found.overturned_by.items()},
            found.servers_tried,
            found.servers,
            found.independent_servers,
        )
    )


@routes.get("/api/targets/{id}/domains")
@described(list[Domain], query=RANKING_KEYS)
async def leaders_domains(request: web.Request) -> web.Response:
    """The leader's domains that are each likely to be right, while their placement is unsure."""
    view = await TargetView.of(request)
    return json_reply(await view.cached(domains, await view.ranking()))


@routes.get("/api/targets/{id}/agreement")
@described(list[Agreement], query=RANKING_KEYS | NUMBERS_KEY)
async def agreement(request: web.Request) -> web.Response:
    """Each residue's expected lDDT, 0-1, and agreement with the jury, 0-100, by default of 50 models."""
    view = await TargetView.of(request)
    result = await view.ranking()
    entries = view.named(result, MOST_STRIPS) or tuple(result.scored[:PAGE_SIZE])
    return json_reply(await view.cached(_agreement, result, entries))


@routes.get("/api/targets/{id}/similarity")
@described(HeatMap, query=RANKING_KEYS)
async def similarity(request: web.Request) -> web.Response:
    """The heat map: GDT_TS or, on an interface, `pose` among the best 300 models, clustered."""
    view = await TargetView.of(request)
    return json_reply(await view.cached(_heat_map, await view.ranking()))


@routes.get("/api/targets/{id}/backbones")
@described(list[BackboneFile], query=RANKING_KEYS | NUMBERS_KEY)
async def superposed_backbones(request: web.Request) -> web.Response:
    """What the 3D view draws: backbones superposed on the best of them, or on an interface's receptor.

    By default they are the best models of a few of the heat map's poses or large clusters. They are the
    leaders if it has no second large cluster, or if the ranking is sampled.
    """
    view = await TargetView.of(request)
    result = await view.ranking()
    return json_reply(await view.cached(backbones, result, view.named(result, MOST_SUPERPOSED)))


@routes.get("/api/targets/{id}/history")
@described(list[HistoryPoint])
async def history(request: web.Request) -> web.Response:
    """The default method's leaders as models arrived, oldest first."""
    view = await TargetView.of(request)
    return json_reply(await in_own_thread(lambda: encoded(view.history())))


def _agreement(ranking: Ranking, entries: Sequence[Entry]) -> list[Agreement]:
    return [
        Agreement(entry.name, stable_number(entry), rounded(local.lddt, 4), rounded(agreement))
        for entry, local, agreement in zip(
            entries, local_scores(ranking, entries), agreement_of(ranking, entries), strict=True
        )
    ]


def _heat_map(ranking: Ranking) -> bytes:
    return encoded(heat_map(ranking))
