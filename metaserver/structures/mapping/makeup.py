"""What a model is made of, and how that compares with what another model is made of."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.io.trace import ModelChain, Trace
from metaserver.structures.mapping.alignment import LONGEST_TAG
from metaserver.structures.mapping.chain_assignment import MappedChain, copies_in
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import is_casp_model
from metaserver.structures.predictors.siblings import stem_of
from metaserver.structures.residues import UNKNOWN

# same: but for tags, trimmed ends and unmodelled residues. part: one lacks a chain, a copy or most of a
# chain. variant: mutated, or with a loop or an end of another length. other: each has what the other lacks.
Relation = Literal["same", "part", "variant", "other"]

WORD_BITS = 16_384
_WORD = 5  # residues
_PEPTIDE = 30  # up to this length, a shorter chain is another molecule and not a trimmed one
_SPACER = re.compile("[GSAMLE]{0,3}")  # residues beside a tag that may belong to it
# His, FLAG, Strep, HA, Myc and V5, and what TEV, thrombin and 3C protease cut.
_TAG = re.compile("H{5,}|DYKDDDD|WSHPQFE|YPYDVPDY|QKLISEED|KPIPNPLL|ENLYFQ|LVPRGS|LEVLFQ")


@dataclass(eq=False, slots=True)
class Makeup:
    """The models that have exactly these chains."""

    sequences: tuple[str, ...]  # sorted
    casp_target: str
    trace: Callable[[], Trace]  # of one of them; on demand, since a screen has thousands
    models: int = 0
    casp_models: int = 0
    has_known_predictor: bool = False  # which folds exactly the sequence that it is given
    servers: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, prediction: Prediction, trace: Callable[[], Trace]) -> Makeup:
        """Of one attributed model that still has its trace."""
        assert prediction.trace
        facts = prediction.facts
        return cls(
            tuple(sorted(chain.sequence for chain in prediction.trace.chains)),
            prediction.trace.casp_target,
            trace,
            1,
            is_casp_model(prediction),
            bool(facts.signature or prediction.score_files),
            {facts.sender or stem_of(facts.server_by_path)},
        )

    @property
    def key(self) -> tuple[tuple[str, ...], str]:
        return self.sequences, self.casp_target

    @property
    def residues(self) -> int:
        return sum(len(one) - one.count(UNKNOWN) for one in self.sequences)

    def absorb(self, other: Makeup) -> None:
        self.models += other.models
        self.casp_models += other.casp_models
        self.has_known_predictor |= other.has_known_predictor
        self.servers = self.servers | other.servers

    def words(self) -> NDArray[np.uint64]:
        """A bit for each short word in its chains. Similar molecules share most."""
        bits = np.zeros(WORD_BITS, bool)
        bits[[zlib.crc32(word.encode()) % WORD_BITS for word in _words(self.sequences)]] = True
        return np.packbits(bits).view(np.uint64)


def relation(first: Makeup, second: Makeup) -> Relation:
    if _has_foreign_chain(first, second) and _has_foreign_chain(second, first):
        return "other"
    traces = first.trace(), second.trace()
    one, other = _Fit.of(traces[0], second.sequences), _Fit.of(traces[1], first.sequences)
    if one.has_other_chain and other.has_other_chain:
        return "other"
    if one.is_changed or other.is_changed or (one.has_more and other.has_more):
        return "variant"
    return "part" if one.has_more or other.has_more or one.copies != other.copies else "same"


def _words(sequences: Sequence[str]) -> set[str]:
    return {one[start : start + _WORD] for one in sequences for start in range(len(one) - _WORD + 1)}


def _has_foreign_chain(makeup: Makeup, other: Makeup) -> bool:
    """Spares the alignments where a long chain shares next to nothing with the other model."""
    theirs = _words(other.sequences)
    own = (_words([one]) for one in makeup.sequences if one not in other.sequences and UNKNOWN not in one)
    return any(len(words) > 2 * LONGEST_TAG and 10 * len(words & theirs) < len(words) for words in own)


@dataclass
class _Fit:
    """One model's chains on another's sequences."""

    copies: int = 0
    has_other_chain: bool = False
    has_more: bool = False  # than a tag or an end
    is_changed: bool = False

    @classmethod
    def of(cls, trace: Trace, sequences: Sequence[str]) -> _Fit:
        fit, distinct = cls(), list(dict.fromkeys(sequences))
        for chain in trace.chains:
            copies = copies_in(chain, distinct)
            aligned = sum(len(copy.positions) for copy in copies)
            fit.copies += len(copies)
            fit.has_other_chain |= not copies
            if aligned < len(chain):
                is_peptide = len(chain) <= _PEPTIDE
                is_much = is_peptide or 2 * aligned < len(chain)
                is_tagged = copies and len(chain) - aligned <= LONGEST_TAG and _TAG.search(chain.sequence)
                fit.has_more |= is_much and not is_tagged
            fit.is_changed |= any(
                _is_changed(copy, chain if len(copies) == 1 else copy.chain, distinct[copy.subunit])
                for copy in copies
            )
        return fit


def _is_changed(copy: MappedChain, chain: ModelChain, sequence: str) -> bool:
    """By a mutation, by a deletion that the chain closes, or by an end where each goes on in its own way."""
    letters, positions = chain.sequence, copy.positions
    is_whole = len(chain) == len(copy.chain)
    rows = np.arange(len(chain)) if is_whole else np.isin(chain.rows, copy.chain.rows).nonzero()[0]
    pairs = enumerate(zip(copy.chain.sequence, positions.tolist(), strict=True))
    is_different = np.zeros(len(rows), bool)
    is_different[
        [at for at, (own, to) in pairs if own != sequence[to] and UNKNOWN not in (own, sequence[to])]
    ] = True
    is_different[1:] |= (np.diff(positions) > 1) & (np.diff(rows) == 1) & ~copy.chain.is_broken
    for is_start in (True, False):
        own = rows if is_start else len(letters) - 1 - rows  # residues from this end
        other = positions if is_start else len(sequence) - 1 - positions
        tags = _tag(letters, is_start), _tag(sequence, is_start)
        if tags[0] != tags[1]:
            is_different &= (own >= _reach(letters, is_start)) & (other >= _reach(sequence, is_start))
        elif own.min() and other.min():
            return True
    return bool(is_different.any())


def _tag(sequence: str, is_start: bool) -> str:
    """From one end to the innermost tag near it."""
    window = min(LONGEST_TAG, len(sequence) // 2)
    if is_start:
        return sequence[: max((found.end() for found in _TAG.finditer(sequence, 0, window)), default=0)]
    return sequence[found.start() :] if (found := _TAG.search(sequence, len(sequence) - window)) else ""


def _reach(sequence: str, is_start: bool) -> int:
    """How many residues at one end are a tag and its spacer."""
    tag = _tag(sequence, is_start)
    spacer = _SPACER.match(sequence if is_start else sequence[::-1], len(tag))
    return spacer.end() if tag and spacer else 0
