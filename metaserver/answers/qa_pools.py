"""Fetches the archive of a QA query into the query's own pool."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import aclosing

from metaserver.config.queries import QueriesSection
from metaserver.export.qa import file_name
from metaserver.net.errors import Unavailable
from metaserver.net.http import HttpClient, HttpSettings
from metaserver.season.season import Season
from metaserver.store.queries import Query
from metaserver.structures.model import RawFile, Receipt

ARCHIVE_NAME = "models.tar.gz"  # its real format shows in its first bytes


def archive_client(queries: QueriesSection) -> HttpClient:
    return HttpClient(
        HttpSettings(
            allowed_hosts=queries.download_hosts, max_download_mb=queries.max_download_mb, proxy=queries.proxy
        )
    )


async def fetch_members(season: Season, query: Query) -> dict[str, str]:
    """Store the archive's models, and return all its members, as `qa_text` takes them."""
    async with aclosing(archive_client(season.config.queries)) as http:
        response = await http.request("GET", query.archive or "")
    receipts = await season.receive(query.pool, [RawFile(ARCHIVE_NAME, response.content)])
    # An archive that is cut short has a receipt of its own, beside those of its first members.
    whole = [each.detail for each in receipts if each.path == ARCHIVE_NAME and each.status == "refused"]
    if whole or not any(receipt.status in ("accepted", "duplicate") for receipt in receipts):
        raise Unavailable(f"the archive can't be used: {(whole or [receipts[0].detail])[0]}")
    return _members(receipts)


def stage_of(query: Query) -> int:
    """Up to CASP14 there were two stages, which only the archive's name tells apart."""
    return 2 if "stage2" in posixpath.basename(query.archive or "").lower() else 1


def _members(receipts: Sequence[Receipt]) -> dict[str, str]:
    names = sorted({file_name(receipt.path) for receipt in receipts})
    originals = {
        file_name(receipt.path): file_name(receipt.duplicate_of)
        for receipt in receipts
        if receipt.duplicate_of
    }
    return {name: originals.get(name, name) for name in names if not name.startswith(".")}
