"""What CASP's formats share."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from metaserver.scoring.ranking import Ranking

LINE_WIDTH = 80


@dataclass(frozen=True)
class Header:
    target: str
    author: str = "0000-0000-0000"  # the group's registration code
    method: str = ""  # by default, a line about the ranking
    remarks: tuple[str, ...] = ()

    def lines(self, kind: str, ranking: Ranking, remarks: Sequence[str] = ()) -> list[str]:
        method = self.method or f"metaserver: {ranking.spec.method} consensus of {len(ranking.scored)} models"
        remarks = [*self.remarks, *remarks]
        if ranking.sample:
            remarks = [*remarks, f"Scored against a sample of about {ranking.sample} references."]
        if ranking.pool.region:
            remarks = [*remarks, f"Ranked on {ranking.pool.region.description}."]
        return [
            f"PFRMAT {kind}",
            f"TARGET {word(self.target)}",
            f"AUTHOR {word(self.author)}",
            *(line for remark in remarks for line in records("REMARK", remark)),
            *records("METHOD", method),
        ]


def records(keyword: str, text: str) -> list[str]:
    """Free text as ASCII lines that each start with the keyword, so it can't pass for another record."""
    plain = re.sub(r"[^!-~]", lambda other: " " if other[0].isspace() else "?", text)
    return [f"{keyword} {line}" for line in textwrap.wrap(plain, LINE_WIDTH - len(keyword) - 1)]


def word(text: str) -> str:
    """A name as one ASCII token."""
    return re.sub(r"[^!-~]", "_", text)
