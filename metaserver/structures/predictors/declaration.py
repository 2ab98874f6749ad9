"""How a predictor lays out its output, as plain data. No plugin's code runs while files are read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Literal, get_args

from metaserver.structures.predictors.confidence import ConfidenceUnit

ScoreFormat = Literal["summary", "table", "ranking", "colabfold", "cscore"]

_FIELD = re.compile(r"\{([a-z]+)\}")
_NUMBERS = {"rank": r"\d{1,6}", "seed": r"\d{1,20}", "sample": r"\d{1,20}", "n": r"\d{1,20}"}
_MOST_TEXT_FIELDS = 2  # each one multiplies the time that a long name can take to match


@dataclass(frozen=True)
class ScoreLayout:
    """A file of scores, and the keys or columns under which it has them."""

    file: str  # its name, with the fields of the model's; from the model's folder, so it may start with ../
    # "summary" is JSON or .npz about one model, and "table" is CSV or TSV with a row for each. "ranking",
    # "colabfold" and "cscore" are AlphaFold 2's, ColabFold's and I-TASSER's own.
    format: ScoreFormat = "summary"
    _: KW_ONLY
    entry: str = ""  # which model, in a file about several; a table's columns, as in "{seed} {sample}"
    ranking_score: str = "ranking_score"  # the key or column of the predictor's own score
    ptm: str = "ptm"  # that of pTM
    iptm: str = "iptm"  # that of ipTM
    protein_iptm: str = "protein_iptm"  # that of ipTM without ligands
    chain_pair_iptm: str = "chain_pair_iptm"  # that of ipTM for each pair of chains

    def __post_init__(self) -> None:
        if self.format not in get_args(ScoreFormat):
            raise ValueError(f"{self.file}: the format must be one of {', '.join(get_args(ScoreFormat))}")


@dataclass(frozen=True)
class ModelLayout:
    """One way in which a predictor names a model, and the files that belong to it.

    `{rank}`, `{seed}`, `{sample}` and `{n}` stand for numbers, and up to two other fields for text. Files of
    one folder and `{job}` that share their `{model}` are one model: the earlier layout's file is kept.
    """

    name: str  # the model's file name without suffixes; it may begin with folders
    _: KW_ONLY
    scores: Sequence[ScoreLayout] = ()  # its score files; each value is from the first that has it
    # Its PAE is in the first of these files that is there: .npy, .npz with "pae", or JSON with "pae",
    # "predicted_aligned_error" or "token_pair_pae".
    pae: Sequence[str] = ()
    first_rank: int = 0  # the best model's `{rank}`; without that field, scores give the order
    needs_proof: bool = False  # the name is too common to tell without a score file or the header
    may_be_copy: bool = False  # such a file is a duplicate if another model has its coordinates
    set_aside: str = ""  # why such a file is no model, as for a snapshot

    def __post_init__(self) -> None:
        _make_tuples(self, "scores", "pae")
        files = [*(one.file for one in self.scores), *self.pae]
        known = {*fields_of(self.name), *(name for one in self.scores for name in fields_of(one.entry))}
        for template in (self.name, *files):
            pattern_of(template)
            if unknown := set(fields_of(template)) - known:
                raise ValueError(f"{template}: {{{min(unknown)}}} is not in the model's name, {self.name}")


@dataclass(frozen=True)
class Predictor:
    """A program that predicts structures, and how to tell its output. Added ones are tried first."""

    name: str  # its models' server
    layouts: Sequence[ModelLayout] = ()  # the first that fits a file is used
    _: KW_ONLY
    description: str = ""  # as `metaserver plugins` lists it
    family: str = ""  # another predictor, with which it counts as one source
    aliases: Sequence[str] = ()  # what else people call its folders and files
    headers: Sequence[str] = ()  # texts that only its models' headers have; a space stands for any number
    score_keys: Sequence[str] = ()  # keys that only its summaries have
    borrows_layout: bool = False  # it copies another's layout, so its header, score keys or folder must tell
    other_files: Sequence[str] = ()  # files to keep with its models, though nothing reads them
    confidence: ConfidenceUnit = "plddt"  # its B column: "plddt", "angstrom", "none" or "auto"
    header_score: str = ""  # the text before a score in the header
    scored_by_plddt: bool = False  # it has no score but the mean of its B column

    def __post_init__(self) -> None:
        _make_tuples(self, "layouts", "aliases", "headers", "score_keys", "other_files")
        if not all(isinstance(layout, ModelLayout) for layout in self.layouts):
            raise TypeError(f"each of {self.name}'s layouts must be a ModelLayout")
        if self.confidence not in get_args(ConfidenceUnit):
            raise ValueError(f"confidence must be one of {', '.join(get_args(ConfidenceUnit))}")
        if not all(text.strip() for text in (*self.aliases, *self.headers)):
            raise ValueError(f"{self.name} has an empty alias or header, which would fit every model")
        for template in self.other_files:
            pattern_of(template)


def _make_tuples(declaration: object, *names: str) -> None:
    for name in names:
        given = getattr(declaration, name)
        vars(declaration)[name] = tuple(given) if isinstance(given, list | tuple) else (given,)


def fields_of(template: str) -> list[str]:
    return _FIELD.findall(template)


@cache
def pattern_of(template: str) -> re.Pattern[str]:
    """
    >>> pattern_of("{job}/{job}_model_{rank}").fullmatch("a_b/a_b_model_07").groupdict()
    {'job': 'a_b', 'rank': '07'}
    """
    pattern, seen = "", set()
    for index, part in enumerate(_FIELD.split(template)):
        if index % 2 == 0:
            if "{" in part or "}" in part:
                raise ValueError(f"{template}: a field is a word in small letters between braces")
            pattern += re.escape(part)
        else:
            pattern += f"(?P={part})" if part in seen else f"(?P<{part}>{_NUMBERS.get(part, '[^/]*')})"
            seen.add(part)
    if len(seen - _NUMBERS.keys()) > _MOST_TEXT_FIELDS:
        raise ValueError(f"{template}: at most {_MOST_TEXT_FIELDS} fields may stand for text")
    return re.compile(pattern)
