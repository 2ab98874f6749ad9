"""Settings that are text with `{placeholders}` in it."""

from __future__ import annotations

from string import Formatter

from pydantic import AfterValidator


def may_use(*names: str) -> AfterValidator:
    def check(text: str) -> str:
        if any(
            name is not None and (name not in names or layout or conversion)
            for _, name, layout, conversion in Formatter().parse(text)
        ):
            raise ValueError(f"may use only {', '.join(f'{{{name}}}' for name in names)}")
        return text

    return AfterValidator(check)
