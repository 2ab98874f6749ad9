"""Long model names, shortened to fit a table while they can still be told apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

GAP = "*"  # as in a shell's pattern
_WORD = re.compile(r"[^_/]*(?:_\d+(?![^_/]))*[_/]?")  # with the numbers after it, such as rank_001_


def shortened(names: Sequence[str], width: int) -> dict[str, str]:
    """The words that most names share go first. Names that end up equal are shortened among themselves."""
    words = {name: [word for word in _WORD.findall(name) if word] for name in names}
    shared = Counter(word for own in words.values() for word in set(own))
    short = {name: _within(own, shared, width) for name, own in words.items()}
    for text, uses in Counter(short.values()).items():
        if uses > 1:
            alike = [name for name in names if short[name] == text]
            short |= shortened(alike, width) if uses < len(names) else _numbered(alike, text, width)
    return short


def _numbered(names: Sequence[str], text: str, width: int) -> dict[str, str]:
    suffixes = (f"{GAP} ({number})" for number in range(1, len(names) + 1))
    return {name: text[: width - len(end)] + end for name, end in zip(names, suffixes, strict=True)}


def _within(words: Sequence[str], shared: Counter[str], width: int) -> str:
    """Words are taken from the rarest on, as long as they fit. The rarest is cut if it must be."""
    kept: dict[int, str] = {}

    def text(chosen: dict[int, str]) -> str:
        whole = "".join(chosen.get(place, GAP) for place in range(len(words)))
        return re.sub(f"_?{re.escape(GAP)}+", GAP, whole)

    if len(whole := "".join(words)) <= width:
        return whole
    for place in sorted(range(len(words)), key=lambda place: (shared[words[place]], len(words[place]))):
        if len(text(kept | {place: words[place]})) <= width:
            kept[place] = words[place]
        elif not kept:
            half = (width - 3 * len(GAP)) // 2
            kept[place] = words[place][:half] + GAP + words[place][-half:]
        elif len(kept) > 1:
            break
    return text(kept)
