"""The pieces of Markdown that the reference is made of."""

import inspect
from collections.abc import Iterable, Sequence


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows]
    top = [f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    return "\n".join([*top, *(f"| {line} |" for line in lines)]) if lines else ""


def code(*names: object) -> str:
    return ", ".join(f"`{name}`" for name in names)


def prose(text: str | None) -> str:
    return inspect.cleandoc(text or "")


def sentence(text: str) -> str:
    """With a capital and a full stop. A first word such as lDDT stays as it is."""
    first = text.partition(" ")[0]
    return text and (text[0].upper() + text[1:] if first.islower() else text).removesuffix(".") + "."
