"""The Jinja environment, shared by the live pages and the self-contained reports. It needs no aiohttp."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

STATIC = Path(__file__).parent / "static"
BLANK = "–"


def number(value: float | None, decimals: int = 3) -> str:
    return BLANK if value is None or value != value else f"{value:,.{decimals}f}"


def percent(fraction: float | None) -> str:
    return BLANK if fraction is None or fraction != fraction else f"{fraction:.0%}"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def when(moment: datetime | None) -> str:
    """UTC as served; the browser turns it into "in 3 h" and keeps it ticking."""
    if moment is None:
        return BLANK
    moment = moment.astimezone(UTC)
    return Markup('<time datetime="{0}" title="{1}">{1}</time>').format(
        moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M} UTC"
    )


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
environment.filters |= {"number": number, "percent": percent, "count": count, "when": when}
environment.globals["static_text"] = static_text


def standalone(template: str, **context: object) -> str:
    """A page built on base.html as one file, with its styles inside and no link to a server."""
    return environment.get_template(template).render(standalone=True, **context)
