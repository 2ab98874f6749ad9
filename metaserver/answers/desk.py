"""The daemon's handle on the season's correspondence."""

from __future__ import annotations

from metaserver.collection.collector import Collector
from metaserver.season.season import Season


class Desk:
    def __init__(self, season: Season, collector: Collector) -> None:
        self.season, self.collector = season, collector

    async def start(self) -> None:
        await self.reload()

    async def reload(self) -> None:
        """Follow `season.config`."""

    async def stop(self) -> None:
        """Finish the mail in flight."""
