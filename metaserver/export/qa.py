"""A ranking in CASP's quality assessment format."""

from __future__ import annotations

import posixpath
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from metaserver.export.casp import LINE_WIDTH, Header, word
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.interfaces import chain_pair_consensus, interface_consensus
from metaserver.scoring.local import MOST_REFERENCES, estimated_error, local_confidence, local_consensus
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.model import Floats

UNKNOWN = "X"
Tokens = list[list[str]]  # for each entry, what follows its score


@dataclass(frozen=True)
class Style:
    """`casp14` stands for all rounds up to 14, `casp16` for 15 and 16. Mode 2 adds values per residue."""

    round: Literal["casp14", "casp16", "casp17"] | None = None  # by default casp16 for a complex, else casp14
    mode: int = 2
    stage: int = 1  # the MODEL line


def qa_text(
    ranking: Ranking,
    header: Header,
    style: Style = Style(),
    members: Mapping[str, str] | None = None,
    progress: Progress = ignore_progress,
) -> str:
    """A row for each ranked model or, if given, for each of the `members`: 0 for one not ranked.

    `members` maps a file's name to that of the file that speaks for it: itself, unless it is a repeat.
    """
    casp_round = style.round or ("casp16" if ranking.pool.target.is_complex else "casp14")
    entries = ranking.scored
    details, blank = _details(ranking, casp_round, style.mode, progress)
    # Methods discount a server's votes for itself, but here the same coordinates get the same score.
    scores = {entry.model.fingerprint: ranking.fraction(entry) for entry in reversed(entries)}
    rows = {
        entry.name: [f"{scores[entry.model.fingerprint]:.4f}", *tokens]
        for entry, tokens in zip(entries, details, strict=True)
    }
    if members is None:
        names = {entry.name: entry.name for entry in ranking.entries}
    else:
        # Of the MODEL blocks in one file, the first counts.
        last_first = sorted(entries, key=lambda entry: entry.position, reverse=True)
        in_file = {file_name(entry.model.prediction.path): entry.name for entry in last_first}
        names = {member: in_file.get(file, "") for member, file in members.items()}

    lines = [*header.lines("QA", ranking), f"MODEL {style.stage}"]
    if casp_round != "casp17":
        lines.append(f"QMODE {style.mode}")
    for label, name in names.items():
        first, *rest = rows.get(name, ["0.0000", *blank])
        lines += _wrapped(f"{word(label)} {first}", rest)
    return "\n".join([*lines, "END", ""])


def file_name(path: str) -> str:
    """Without its folders, or the number of a MODEL block."""
    return re.sub(r"#\d+$", "", posixpath.basename(path))


def _details(ranking: Ranking, casp_round: str, mode: int, progress: Progress) -> tuple[Tokens, list[str]]:
    """The tokens of each scored model, and those of a model without a score."""
    entries = ranking.scored
    if casp_round == "casp17":
        return [
            _chain_pairs(scores)
            for scores in chain_pair_consensus(ranking, entries, MOST_REFERENCES, progress)
        ], []
    if casp_round == "casp16":
        return _interfaces(ranking, mode, progress), [UNKNOWN]
    if mode == 1:
        return [[] for _ in entries], []
    whole = ranking.pool.whole.target.length
    errors = np.full((len(entries), whole), np.nan)
    residues = ranking.pool.region.residues if ranking.pool.region else slice(None)
    errors[:, residues] = estimated_error(local_confidence(ranking, entries, MOST_REFERENCES, progress))
    return [_numbers(row, 2) for row in errors], [UNKNOWN] * whole


def _interfaces(ranking: Ranking, mode: int, progress: Progress) -> Tokens:
    entries = ranking.scored
    rows = [[score] for score in _numbers(interface_consensus(ranking, entries, MOST_REFERENCES), 4)]
    if mode == 2 and ranking.pool.target.is_complex:
        chances = local_consensus(ranking, entries, "qs-score", MOST_REFERENCES, progress)
        for row, entry, values in zip(rows, entries, chances, strict=True):
            row += _interface_residues(ranking, entry, values)
    return rows


def _interface_residues(ranking: Ranking, entry: Entry, chances: Floats) -> list[str]:
    """Such as `A22:0.97`, in the chain names and numbers of the model's own file."""
    model = entry.model
    codes = np.strings.strip(model.insertion_codes).astype(str)
    return [
        f"{word(name or chain.id)}{model.numbers[row]}{codes[row]}:{chances[row]:.2f}"
        for chain, name in zip(ranking.pool.target.chains, model.chain_ids, strict=True)
        for row in chain.start + np.flatnonzero(~np.isnan(chances[chain.span]))
    ]


def _chain_pairs(scores: dict[tuple[str, str], float]) -> list[str]:
    return ", ".join(f"{word(''.join(sorted(pair)))}:{score:.2f}" for pair, score in scores.items()).split()


def _numbers(values: np.ndarray, decimals: int) -> list[str]:
    return [UNKNOWN if value != value else f"{value:.{decimals}f}" for value in values.tolist()]


def _wrapped(start: str, tokens: Sequence[str]) -> list[str]:
    """Mail servers refuse long lines. A row goes on until the next name."""
    if not tokens:
        return [start]
    text = " ".join(tokens)
    return textwrap.wrap(
        text, LINE_WIDTH, initial_indent=f"{start} ", break_long_words=False, break_on_hyphens=False
    )
