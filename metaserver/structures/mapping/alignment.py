"""Where a chain's residues lie in a sequence: by their letters, with the numbering as a hint."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.arrays import Indexes, Mask
from metaserver.structures.io.trace import ModelChain
from metaserver.structures.residues import UNKNOWN

UNALIGNED = -1
LONGEST_TAG = 30

_LEAST_IDENTITY = 0.8
# More matches than any purification tag that two unrelated proteins might share.
_CONVINCING_MATCHES = 50
_MOST_TERMINAL_MUTATIONS = 3
# Among four letters a match is cheap. These are in matches, each of which makes chance 4 times less likely.
_BASE_MISMATCH_COST, _BASE_GAP_COST = 2, 5
_BASES_BEYOND_CHANCE, _BASES_BEYOND_CHANCE_IF_EXACT = 7, 3
_MOST_WILDCARDS = 1000
_LARGEST_ALIGNMENT = 400_000_000  # cells, at two bytes each
_WILDCARD = ord(UNKNOWN)


@dataclass(frozen=True, eq=False)
class Alignment:
    positions: Indexes  # in the sequence for each of the chain's residues, or UNALIGNED
    aligned_residues: int
    matches: int
    mismatches: int
    is_same_molecule: bool


def align(chain: ModelChain, sequence: str) -> Alignment:
    """Computed once for each distinct chain, and without aligning where the numbering fits."""
    numbered, perfect = _by_numbering(chain.sequence, chain.numbers.tobytes(), sequence)
    if perfect or not may_be_same_molecule(chain.sequence, sequence):
        return numbered
    return _by_alignment(chain.sequence, chain.numbers.tobytes(), chain.is_broken.tobytes(), sequence)


def may_be_same_molecule(first: str, second: str) -> bool:
    """False where two sequences share too few short words for an alignment to be worth its time."""
    words, other_words = _words(first), _words(second)
    return len(words & other_words) >= _enough_matches(min(len(words), len(other_words))) // 10


@lru_cache(maxsize=256)
def _words(sequence: str) -> frozenset[str]:
    return frozenset(sequence[start : start + 4] for start in range(len(sequence) - 3))


def _enough_matches(shorter_length: int) -> float:
    return min(_CONVINCING_MATCHES, max(shorter_length / 2, min(shorter_length * 0.7, 12)))


def align_exactly(chain: ModelChain, sequence: str) -> Alignment | None:
    """The alignment, if the whole chain is found without aligning."""
    alignment = _by_numbering(chain.sequence, chain.numbers.tobytes(), sequence)[1]
    return alignment if alignment and alignment.aligned_residues == len(chain) else None


@lru_cache(maxsize=2048)
def _by_numbering(letters: str, number_bytes: bytes, sequence: str) -> tuple[Alignment, Alignment | None]:
    """The best alignment that keeps the chain's spacing, and the same again if it can't be bettered."""
    numbers = np.frombuffer(number_bytes, np.int32).astype(np.intp)
    counted = np.arange(len(letters))
    candidates = []
    if (np.diff(numbers) > 0).all():
        candidates += [numbers - 1, *_shifted_to_fit(letters, numbers, sequence)]
    if (start := sequence.find(letters)) >= 0:
        candidates.append(counted + start)
    elif (start := letters.find(sequence)) >= 0:
        candidates.append(counted - start)
    alignments = [_scored(letters, positions, sequence, numbers) for positions in candidates or [counted]]
    best = max(alignments, key=lambda alignment: alignment.matches)
    is_perfect = best.aligned_residues == min(len(letters), len(sequence)) and not best.mismatches
    return best, best if is_perfect and best.is_same_molecule else None


def _shifted_to_fit(letters: str, numbers: Indexes, sequence: str) -> list[Indexes]:
    """The numbering shifted to each place where its longest unbroken run occurs, the least shift first."""
    edges = np.concatenate(([0], (np.diff(numbers) != 1).nonzero()[0] + 1, [len(letters)]))
    longest = np.diff(edges).argmax()
    run, shifts, start = letters[edges[longest] : edges[longest + 1]], [], -1
    while (start := sequence.find(run, start + 1)) >= 0:
        shifts.append(start - numbers[edges[longest]])
    return [numbers + shift for shift in sorted(shifts, key=lambda shift: abs(shift + 1))[:50]]


@lru_cache(maxsize=2048)
def _by_alignment(letters: str, number_bytes: bytes, break_bytes: bytes, sequence: str) -> Alignment:
    numbered, _ = _by_numbering(letters, number_bytes, sequence)
    is_broken = np.frombuffer(break_bytes, bool)
    numbers = np.frombuffer(number_bytes, np.int32)
    columns = _spaced_out(numbers, is_broken, len(sequence))
    if (columns[-1] + 1) * len(sequence) > _LARGEST_ALIGNMENT:
        return numbered
    spaced = np.full(columns[-1] + 1, _WILDCARD, np.uint8)
    spaced[columns] = _codes(letters)
    positions = np.full(len(spaced), UNALIGNED)
    blocks = _aligner().align(sequence, spaced.tobytes().decode())[0].aligned
    for (start, stop), (first, last) in zip(*blocks, strict=True):
        positions[first:last] = np.arange(start, stop)
    aligned = _scored(letters, _reattached(positions[columns], is_broken), sequence, numbers)
    # A mutation beside a gap can be explained away by a chance match, so the numbering gets some slack.
    keeps_numbering = (
        numbered.aligned_residues >= aligned.aligned_residues and numbered.matches >= aligned.matches - 1
    )
    return numbered if keeps_numbering and numbered.is_same_molecule else aligned


def _spaced_out(numbers: NDArray[np.int32], is_broken: Mask, sequence_length: int) -> Indexes:
    """Each residue's column once wildcards fill the chain's breaks, which draws the gaps to them.

    A break gets a wildcard for each missing number. Where the numbering is silent it gets plenty,
    and the alignment drops those it doesn't need.
    """
    missing = np.diff(numbers.astype(np.intp)) - 1
    room = max(sequence_length - len(numbers), 0) + LONGEST_TAG
    is_counted = (missing > 0) & (missing <= room)
    uncounted = int((is_broken & ~is_counted).sum())
    is_too_rough = uncounted > 1 + len(numbers) // 5
    plenty = 0 if is_too_rough else min(room, _MOST_WILDCARDS // max(uncounted, 1))
    return np.concatenate(([0], np.cumsum(1 + np.where(is_counted, missing, plenty) * is_broken)))


def _reattached(positions: Indexes, is_broken: Mask) -> Indexes:
    """A mutated residue beside a break is dropped with the wildcards. It follows its bonded neighbour."""
    for row in (positions[1:-1] == UNALIGNED).nonzero()[0] + 1:
        before, after = positions[row - 1], positions[row + 1]
        if before != UNALIGNED and after - before > 1:
            positions[row] = after - 1 if is_broken[row - 1] else before + 1
    return positions


@cache
def _aligner() -> Any:
    from Bio.Align import PairwiseAligner

    aligner = PairwiseAligner(mode="global", match_score=5, mismatch_score=-3, wildcard=UNKNOWN)
    aligner.open_gap_score, aligner.extend_gap_score, aligner.end_gap_score = -10, -0.01, 0
    return aligner


def _codes(sequence: str) -> NDArray[np.uint8]:
    return np.frombuffer(sequence.encode(), np.uint8)


def _scored(letters: str, positions: Indexes, sequence: str, numbers: NDArray[np.integer]) -> Alignment:
    is_aligned = (positions >= 0) & (positions < len(sequence))
    codes, expected = _codes(letters), _codes(sequence)[np.where(is_aligned, positions, 0)]
    is_compared = is_aligned & (codes != _WILDCARD) & (expected != _WILDCARD)
    agreement = np.where(codes == expected, 1, -1) * is_compared
    is_aligned[: _tag_length(agreement, is_aligned)] = False
    is_aligned[len(letters) - _tag_length(agreement[::-1], is_aligned[::-1]) :] = False
    matches, mismatches = (int(np.count_nonzero(is_aligned & (agreement == sign))) for sign in (1, -1))

    # Any two sequences can be made to agree in short pieces, so each counts against them.
    rows = is_aligned.nonzero()[0]
    cuts = ((np.diff(rows) != 1) | (np.diff(positions[rows]) != 1)).nonzero()[0] + 1
    short_pieces = np.count_nonzero(np.diff([0, *cuts, len(rows)]) < 4) if len(cuts) else 0
    enough = _enough_matches(min(len(letters), len(sequence)))
    is_same = matches >= enough and matches >= _LEAST_IDENTITY * (matches + mismatches + 2 * short_pieces)
    # A modified residue has no letter to match. In a peptide that lines up whole, the others suffice.
    is_whole = not mismatches and not len(cuts) and len(rows) >= 0.7 * max(len(letters), len(sequence))
    is_same |= is_whole and matches >= max(2, len(rows) / 4)
    if is_same and not sequence.isupper():
        gaps = np.count_nonzero(np.diff(positions[rows])[cuts - 1] != np.diff(numbers[rows])[cuts - 1])
        gaps += np.count_nonzero(np.diff(rows) != 1)
        is_same = _is_beyond_chance(matches, mismatches, int(gaps), len(letters), len(sequence))
    return Alignment(
        np.where(is_aligned, positions, UNALIGNED), len(rows), matches, mismatches, bool(is_same)
    )


def _is_beyond_chance(matches: int, mismatches: int, gaps: int, length: int, other_length: int) -> bool:
    """Whether two nucleic acids agree better than chance. Gaps that the numbering shows don't count."""
    shorter, longer = sorted((length, other_length))
    evidence = matches - _BASE_MISMATCH_COST * mismatches - _BASE_GAP_COST * gaps
    if evidence == shorter and shorter >= log(longer - shorter + 1, 4) + _BASES_BEYOND_CHANCE_IF_EXACT:
        return True
    return evidence >= min(log(shorter * longer, 4) + _BASES_BEYOND_CHANCE, 0.7 * longer)


def _tag_length(agreement: NDArray[np.intp], is_aligned: Mask) -> int:
    """How many leading residues are a tag lying over residues that the model lacks, not mutations."""
    running = np.cumsum(agreement)
    if running.min() >= 0:
        return 0
    length = len(running) - int(running[::-1].argmin())
    length = int((agreement[:length] < 0).nonzero()[0][-1]) + 1
    is_tag = not is_aligned[0] or np.count_nonzero(agreement[:length] < 0) > _MOST_TERMINAL_MUTATIONS
    return length if is_tag else 0
