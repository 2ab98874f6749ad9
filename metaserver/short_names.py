"""Long model names, shortened to fit a table while they can still be told apart."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

GAP = "*"  # as in a shell's pattern
_WORD = re.compile(r"[^_/]*(?:_\d+(?![^_/]))*[_/]?")  # with the numbers after it, such as rank_001_


def shortened(names: Sequence[str], width: int) -> dict[str, str]:
    """The words that most names share go first. Names that nothing else tells apart get a number."""
    plain = _without_shared_words(names, width)
    short = _told_apart(plain, width)
    uses = Counter(short.values())
    for number, name in enumerate(sorted(name for name in short if uses[short[name]] > 1), 1):
        text, end = plain[name], f" ({number})"
        short[name] = (text if len(text + end) <= width else text[: width - len(GAP + end)] + GAP) + end
    return short


def _without_shared_words(names: Sequence[str], width: int) -> dict[str, str]:
    words = {name: [word for word in _WORD.findall(name) if word] for name in names}
    shared = Counter(word for own in words.values() for word in set(own))
    return {name: _within(own, shared, width) for name, own in words.items()}


def _told_apart(short: dict[str, str], width: int) -> dict[str, str]:
    """Names that end up equal are shortened among themselves."""
    groups, apart = defaultdict(list), dict(short)
    for name, text in short.items():
        groups[text].append(name)
    for alike in groups.values():
        if 1 < len(alike) < len(short):
            apart |= _told_apart(_without_shared_words(alike, width), width)
    return apart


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
