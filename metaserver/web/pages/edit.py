"""The page on which the operator corrects a target."""

from __future__ import annotations

from typing import Any

from aiohttp import web

from metaserver.answers.corrections import Corrections
from metaserver.errors import StoreError
from metaserver.web.access import require_sign_in
from metaserver.web.api.corrections import sources_in
from metaserver.web.keys import EVALUATOR, QUERIES, SEASON
from metaserver.web.replies import render

routes = web.RouteTableDef()


@routes.get("/targets/{id}/edit")
async def edit(request: web.Request) -> web.Response:
    require_sign_in(request)
    season, corrections = request.app[SEASON], Corrections(request.app[QUERIES])
    record, stored = season.record(request.match_info["id"]), dict[str, Any]()
    try:
        live = await season.open(record.id)
        predictions = {
            name: live.pool.models[position].prediction for position, name in live.pool.names.items()
        }
        stored = {
            "trouble": None,
            "sources": sources_in(live),
            "models": [(each.number, name) for name, each in predictions.items()],
            "is_regrouped": any(each.was_regrouped for each in predictions.values()),
            "truth_files": await request.app[EVALUATOR].truth_files(record.id),
        }
    except StoreError as error:  # it can still be removed
        stored = {"trouble": str(error)}
    sequence, stoichiometry = corrections.as_submitted(record)
    return render(
        request,
        "edit.html",
        record=record,
        sequence=sequence.strip().replace("\r\n", "\n"),  # as a textarea gives it back
        stoichiometry=stoichiometry,
        queries=corrections.open_queries(record.id),
        **stored,
    )
