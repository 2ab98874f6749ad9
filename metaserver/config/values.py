"""Types that the sections on running a season share."""

from __future__ import annotations

from datetime import time
from string import Formatter
from typing import Annotated

from pydantic import AfterValidator, Field


def _without_zone(moment: time) -> time:
    if moment.tzinfo:
        raise ValueError('should be a time of day without a zone, such as "12:00"')
    return moment


TimeOfDay = Annotated[time, AfterValidator(_without_zone)]
Hours = Annotated[float, Field(gt=0, le=24 * 365)]
Minutes = Annotated[float, Field(ge=0, le=60 * 24 * 365)]


def may_use(*names: str) -> AfterValidator:
    """For text with `{placeholders}` in it."""

    def check(text: str) -> str:
        if any(
            name is not None and (name not in names or layout or conversion)
            for _, name, layout, conversion in Formatter().parse(text)
        ):
            raise ValueError(f"may use only {', '.join(f'{{{name}}}' for name in names)}")
        return text

    return AfterValidator(check)
