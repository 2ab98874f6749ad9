"""The `[targets]` section: when a target closes, and the CASP list to follow."""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveFloat, PositiveInt

from metaserver.config.section import Section
from metaserver.config.values import TimeOfDay, may_use
from metaserver.contract.fields import AllowedHost, WebAddress


class CaspList(Section):
    round: PositiveInt
    url: WebAddress = "https://predictioncenter.org"
    list_path: Annotated[str, may_use("round")] = "/casp{round}/targetlist.cgi?type=csv"
    sequence_path: Annotated[str, may_use("round", "target")] = (
        "/casp{round}/target.cgi?target={target}&view=sequence"
    )
    allowed_hosts: tuple[AllowedHost, ...] = Field((), description="Where else redirects may lead.")
    proxy: WebAddress | None = None
    poll_interval: PositiveFloat = 900
    requests_per_minute: PositiveFloat = 60
    skip_prefixes: tuple[str, ...] = Field(("E", "W", "A", "L"), description="Of the special tracks' ids.")
    deadline: Literal["server", "human"] = Field("server", description="Which expiry date counts.")
    deadline_time: TimeOfDay = Field(time(12), description="The list gives only dates.")
    time_zone: ZoneInfo = Field(default_factory=lambda: ZoneInfo("America/Los_Angeles"))

    def deadline_on(self, day: date | None) -> datetime | None:
        return datetime.combine(day, self.deadline_time, self.time_zone).astimezone(UTC) if day else None


class TargetsSection(Section):
    open_days: float = Field(14, gt=0, le=36_500, description="For a target without a deadline.")
    casp: CaspList | None = None
