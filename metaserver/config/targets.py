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
    """With this table, each row of CASP's list becomes a target, and later changes to it are followed.

    Past targets are added too, but only `casp-archive` is asked about them.
    """

    round: PositiveInt = Field(description="The CASP round.")
    url: WebAddress = Field("https://predictioncenter.org", description="The site with the list.")
    list_path: Annotated[str, may_use("round")] = Field(
        "/casp{round}/targetlist.cgi?type=csv", description="The list, as CSV."
    )
    sequence_path: Annotated[str, may_use("round", "target")] = Field(
        "/casp{round}/target.cgi?target={target}&view=sequence", description="A target's sequence."
    )
    allowed_hosts: tuple[AllowedHost, ...] = Field((), description="Where else redirects may lead.")
    proxy: WebAddress | None = Field(None, description="An HTTP proxy.")
    poll_interval: PositiveFloat = Field(900, description="How often the list is read.")
    requests_per_minute: PositiveFloat = Field(60, description="The limit on requests to the site.")
    skip_prefixes: tuple[str, ...] = Field(
        ("E", "W", "A", "L"),
        description="Skip targets whose ids start with these: the special tracks and ligand series.",
    )
    deadline: Literal["server", "human"] = Field("server", description="Which expiry date counts.")
    deadline_time: TimeOfDay = Field(
        time(12), description="The hour of a deadline, since the list gives only dates."
    )
    time_zone: ZoneInfo = Field(
        default_factory=lambda: ZoneInfo("America/Los_Angeles"), description="The zone of that hour."
    )

    def deadline_on(self, day: date | None) -> datetime | None:
        return datetime.combine(day, self.deadline_time, self.time_zone).astimezone(UTC) if day else None


class TargetsSection(Section):
    open_days: float = Field(
        14,
        gt=0,
        le=36_500,
        description="A target without a deadline closes after this long, once no job is running.",
    )
    casp: CaspList | None = None
