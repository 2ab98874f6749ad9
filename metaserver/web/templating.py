"""The Jinja environment, shared by the live pages and the self-contained reports. It needs no aiohttp."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from metaserver.web.views.chain_map import likelihood
from metaserver.web.views.names import chains_in_words, leader_name
from metaserver.web.views.query_string import PAGE_SIZE, to_query
from metaserver.wording import count, in_utc, some_of

STATIC = Path(__file__).parent / "static"
BLANK = "–"
UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}


def number(value: float | None, decimals: int = 3) -> str:
    return BLANK if value is None or value != value else f"{value:,.{decimals}f}"


def percent(fraction: float | None) -> str:
    return BLANK if fraction is None or fraction != fraction else f"{fraction:.0%}"


def probability(value: float | None) -> str:
    """No estimate is sure enough to read 0.00 or 1.00."""
    return BLANK if value is None or value != value else f"{min(max(value, 0.01), 0.99):.2f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return BLANK
    unit, size = next((unit for unit in UNITS.items() if seconds >= 2 * unit[1]), ("ms", 0.001))
    return f"{seconds / size:.0f} {unit}"


def when(moment: datetime | None) -> str:
    """UTC as served; the browser turns it into "in 3 h" and keeps it ticking."""
    if moment is None:
        return BLANK
    moment = moment.astimezone(UTC)
    return Markup('<time datetime="{0}" title="{1}">{1}</time>').format(
        moment.isoformat(timespec="seconds"), in_utc(moment)
    )


def breakable(name: str) -> Markup:
    """A long name that wraps between its words."""
    return Markup("_<wbr>").join(name.split("_"))


@cache
def static_text(name: str) -> Markup:
    """A stylesheet or script, for a page that must stand alone."""
    return Markup((STATIC / name).read_text(encoding="utf-8"))


environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
environment.filters |= {
    each.__name__: each
    for each in (
        *(number, percent, probability, duration, when, count, some_of, breakable, to_query),
        *(likelihood, chains_in_words, leader_name),
    )
}
environment.globals |= {"static_text": static_text, "page_size": PAGE_SIZE}


def standalone(template: str, **context: object) -> str:
    """A page built on base.html as one file, with its styles inside and no link to a server."""
    return environment.get_template(template).render(standalone=True, **context)
