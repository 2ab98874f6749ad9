"""A ranking in CASP's quality assessment format."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from metaserver.export.casp import LINE_WIDTH, Header, word
from metaserver.export.qa_scores import chain_pair_scores, fold_scores, interface_scores
from metaserver.scoring.engine import Progress, ignore_progress
from metaserver.scoring.local import MOST_REFERENCES, estimated_error, local_confidence, local_consensus
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.arrays import Floats

UNKNOWN = "X"
PICKS = 5  # in mode 3
SEPARATOR = "_"  # within a label that could otherwise be read in two ways
_LINE = re.compile(rf"\S.{{0,{LINE_WIDTH - 1}}}(?= |$)|\S+")
Tokens = list[list[str]]  # for each entry, what follows its score


@dataclass(frozen=True)
class Style:
    """`casp14` stands for all rounds up to 14, `casp16` for 15 and 16.

    Mode 2 adds values per residue, and mode 3 only names the best models.
    """

    round: Literal["casp14", "casp16", "casp17"] | None = None  # by default casp16 for a complex, else casp14
    mode: int = 2
    stage: int = 1  # the MODEL line


def qa_text(
    ranking: Ranking,
    header: Header,
    style: Style = Style(),
    members: Mapping[str, str] | None = None,
    progress: Progress = ignore_progress,
    listed: Sequence[Entry] | None = None,
) -> str:
    """A row for each ranked model or, if given, for each of the `members`: 0 for one not ranked.

    `members` maps a file's name to that of the file that speaks for it: itself, unless it is a repeat.
    `listed` chooses among the ranked models, and orders them.
    """
    casp_round = style.round or ("casp16" if ranking.pool.target.is_complex else "casp14")
    entries = ranking.scored
    if members is None:
        names = {entry.name: entry.name for entry in (ranking.entries if listed is None else listed)}
    else:
        # Of the MODEL blocks in one file, the first counts.
        last_first = sorted(entries, key=lambda entry: entry.position, reverse=True)
        in_file = {file_name(entry.model.prediction.path): entry.name for entry in last_first}
        names = {member: in_file.get(file, "") for member, file in members.items()}

    lines = [*header.lines("QA", ranking), f"MODEL {style.stage}"]
    if casp_round != "casp17" or style.mode == 3:
        lines.append(f"QMODE {style.mode}")
    if style.mode == 3:
        labels = {name: label for label, name in reversed(names.items())}
        picks = [word(labels[entry.name]) for entry in entries if entry.name in labels][:PICKS]
        return "\n".join([*lines, " ".join(picks), "END", ""])
    details, blank = _details(ranking, casp_round, style.mode, progress)
    scores = _per_coordinates(entries, fold_scores(ranking))
    rows = {
        entry.name: [score, *tokens] for entry, score, tokens in zip(entries, scores, details, strict=True)
    }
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
        return list(map(_chain_pairs, chain_pair_scores(ranking, progress))), []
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
    rows = [[score] for score in _per_coordinates(entries, interface_scores(ranking))]
    if mode == 2 and ranking.pool.target.is_complex:
        chances = local_consensus(ranking, entries, "qs-score", MOST_REFERENCES, progress)
        for row, entry, values in zip(rows, entries, chances, strict=True):
            row += _interface_residues(ranking, entry, values)
    return rows


def _interface_residues(ranking: Ranking, entry: Entry, chances: Floats) -> list[str]:
    """Such as `A22:0.97`, or `A1_22:0.97` for chain A1, in the names and numbers of the model's own file."""
    model = entry.model
    chains = ranking.pool.target.chains
    names = [word(name or chain.id) for chain, name in zip(chains, model.chain_ids, strict=True)]
    return [
        f"{name}{SEPARATOR * name[-1].isdigit()}{model.residue_label(row)}:{chances[row]:.2f}"
        for chain, name in zip(chains, names, strict=True)
        for row in (chain.start + np.flatnonzero(~np.isnan(chances[chain.span]))).tolist()
    ]


def _chain_pairs(scores: dict[tuple[str, str], float]) -> list[str]:
    """Such as `AB:0.70`, or `A_B2:0.70` where a chain has a longer name."""
    labels = ((SEPARATOR * (max(map(len, pair)) > 1)).join(sorted(pair)) for pair in scores)
    tokens = (f"{word(label)}:{score:.2f}" for label, score in zip(labels, scores.values(), strict=True))
    return ", ".join(tokens).split()


def _per_coordinates(entries: Sequence[Entry], scores: np.ndarray) -> list[str]:
    """Methods discount a server's votes for itself, but here the same coordinates get the same score."""
    best_first = zip(entries, _numbers(scores, 4), strict=True)
    tokens = {entry.model.fingerprint: token for entry, token in reversed(list(best_first))}
    return [tokens[entry.model.fingerprint] for entry in entries]


def _numbers(values: np.ndarray, decimals: int) -> list[str]:
    return [UNKNOWN if value != value else f"{value:.{decimals}f}" for value in values.tolist()]


def _wrapped(start: str, tokens: Sequence[str]) -> list[str]:
    """Mail servers refuse long lines. A row goes on until the next name."""
    first = " ".join([start, *tokens[:1]]).replace(" ", "\0")  # which keeps these on one line
    return [line.replace("\0", " ") for line in _LINE.findall(" ".join([first, *tokens[1:]]))]
