"""The pages of a target and of its models."""

from __future__ import annotations

import asyncio
from functools import partial

from aiohttp import web

from metaserver.runtime.background import in_own_thread
from metaserver.scoring.local import MOST_REFERENCES
from metaserver.structures.files import Receipt
from metaserver.structures.intake import JOINED_TO, is_unused
from metaserver.web.access import changes_nothing
from metaserver.web.api.models import score_uploads
from metaserver.web.api.targets import facts_of
from metaserver.web.live_table import live_table
from metaserver.web.replies import page_text, render
from metaserver.web.revisions import cached_page
from metaserver.web.target_view import MODEL_PATH, TargetView, query_of
from metaserver.web.views.controls import controls_for
from metaserver.web.views.history import History, history_of
from metaserver.web.views.pictures import picture_versions
from metaserver.web.views.query_string import Listing
from metaserver.web.views.ranking_table import MethodColumn
from metaserver.web.views.rows import unscored_entry

routes = web.RouteTableDef()


@routes.get("/targets/{id}")
async def target(request: web.Request) -> web.Response:
    view = await TargetView.of(request)
    stored = view.live.stored

    async def draw(revision: int) -> str:
        listing = Listing.read(query_of(request), page=1)
        unused = partial(in_own_thread, stored.file.unaccepted, f"; {JOINED_TO} ")
        table, past, receipts = await asyncio.gather(
            live_table(view, listing),
            view.latest(History, partial(in_own_thread, lambda: history_of(view.history()))),
            view.latest(Receipt, unused, revision=stored.pool.revision),
        )
        configured = table.ranking.spec.context.parameters if table.ranking else view.live.config.methods
        return page_text(
            request,
            "target.html",
            revision=revision,
            rank_request=view.rank_request,
            default_method=view.live.config.scoring.method,
            methods=view.registry.methods,
            listing=listing,
            table=table,
            facts=facts_of(request, view.live),
            controls=controls_for(
                view.rank_request, view.live.pool, view.registry, configured.get(view.rank_request.method, {})
            ),
            history=past.value,
            receipts=[each for each in receipts.value or [] if is_unused(each[1])],
            versions=picture_versions(table.ranking),
        )

    return await cached_page(request, view.cache.results, view.live.id, draw)


@routes.get(MODEL_PATH)
async def model(request: web.Request) -> web.Response:
    view = await TargetView.of(request)

    async def draw(revision: int) -> str:
        details, drawings = await view.model()
        columns = await view.columns()
        return page_text(
            request,
            "model.html",
            revision=revision,
            rank_request=view.rank_request,
            target=view.live.pool.target,
            model=details,
            drawings=drawings,
            columns=columns,
            entry=unscored_entry(view.live.pool, view.position),
            most_references=MOST_REFERENCES,
            short_names=await view.short_names(),
            pool=columns[0].ranking.pool if columns[0].ranking else view.live.pool,
            version=hash(
                tuple((residue.lddt, residue.agreement, residue.domain) for residue in details.residues)
            ),
        )

    return await cached_page(request, view.cache.results, view.live.id, draw)


@routes.post("/targets/{id}/score")
@changes_nothing
async def score(request: web.Request) -> web.Response:
    view = await TargetView.of(request)
    scores, ranking = await score_uploads(view)
    column = MethodColumn(view.registry.methods[scores.method], ranking)
    return render(request, "upload_scores.html", target_id=view.live.id, uploads=scores, column=column)
