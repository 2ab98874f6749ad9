"""3D-Jury's model-centred view: the jury's sequences, marked where they agree with one model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from metaserver.scoring.local import member_agreement, reference_weights
from metaserver.scoring.pair_table import runs
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.target import Target, residue_label
from metaserver.web.views.rows import stable_number

MOST_MEMBERS = 30


@dataclass(frozen=True)
class AlignmentRow:
    """A jury member's line in the model-centred alignment."""

    model: str
    number: int
    agreeing: int
    letters: str  # upper case within 3.5 Å of the model, lower case elsewhere, and - where it has no residue

    @property
    def pieces(self) -> list[tuple[str, str]]:
        """The letters as (disagreeing, agreeing) runs."""
        spans = list(runs(np.array([letter.isupper() for letter in self.letters])))
        ends = [0, *(stop for _, stop in spans)]
        spans.append((len(self.letters), len(self.letters)))
        return [
            (self.letters[end:start], self.letters[start:stop])
            for end, (start, stop) in zip(ends, spans, strict=True)
        ]


def partner_letter(partners: list[str]) -> str:
    return " " if not partners else partners[0] if len("".join(partners)) == 1 else "*"


def voters_on(ranking: Ranking, entry: Entry) -> list[Entry]:
    if not any(each.weight > 0 for each in ranking.entries):
        return []
    references, weights = reference_weights(ranking, [entry])
    return [reference for reference, share in zip(references, weights[0], strict=True) if share > 0]


def aligned_members(ranking: Ranking, entry: Entry, voters: list[Entry]) -> list[AlignmentRow]:
    """Each server's best reference comes before any server's second."""
    if not voters:
        return []
    firsts = {voter.server: voter.position for voter in reversed(voters)}
    chosen = sorted(voters, key=lambda voter: voter.position != firsts[voter.server])[:MOST_MEMBERS]
    members = [
        AlignmentRow(
            member.name, stable_number(member), int(agrees.sum()), marked_letters(ranking, member, agrees)
        )
        for member, agrees in zip(chosen, member_agreement(ranking, entry, chosen) > 0.5, strict=True)
    ]
    return sorted(members, key=lambda member: -member.agreeing)


def marked_letters(ranking: Ranking, entry: Entry, marked: np.ndarray) -> str:
    columns = zip(ranking.pool.target.sequence, marked.tolist(), entry.model.present.tolist(), strict=True)
    return "".join(letter if mark else letter.lower() if there else "-" for letter, mark, there in columns)


def ruler_of(target: Target, names_chains: bool) -> str:
    """Each label starts above its residue."""
    ruler = ""
    for chain in target.chains:
        for row, (number, code) in enumerate(target.residue_numbers[chain.span], chain.start):
            is_marked = row == chain.start or (number % 10 == 1 and not code and chain.stop - row > 6)
            if is_marked and (not ruler or len(ruler) < row):
                ruler = ruler.ljust(row) + f"{chain.id}:" * names_chains + residue_label((number, code))
    return ruler
