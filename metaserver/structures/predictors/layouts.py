"""Recognising which program wrote a model, from its name, its neighbours and its header."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field

from metaserver.structures.model import ConfidenceUnit
from metaserver.structures.predictors.score_files import ScoreFile, Scores


@dataclass(frozen=True)
class Origin:
    """What a predictor's output says about one of its models."""

    server: str
    scores: Scores = field(default_factory=Scores)
    unit: ConfidenceUnit = "plddt"
    run: str | None = None  # models of one run that state no rank are ranked by their scores
    sample: str | None = None  # files of one sample repeat each other ...
    precedence: int = 0  # ... and the one with the lowest precedence is kept
    is_scored_by_plddt: bool = False  # it has no score but the mean of its B column
    may_be_copy: bool = False  # of another model of its run, which only the coordinates can tell


@dataclass(frozen=True)
class Context:
    folder: str
    name: str
    signed: Origin | None
    score_files: Mapping[str, ScoreFile]
    sampled_folders: Container[str]  # those that hold AlphaFold 3's folders of samples

    def beside(self, file_name: str) -> ScoreFile | None:
        return self.score_files.get(posixpath.join(self.folder, file_name))

    def scores(self, file_name: str, model: str = "", rank: int | None = None) -> Scores:
        found = (self.beside(file_name) or {}).get(model, Scores())
        return Scores(found.overall, found.interface, rank or found.rank)


_SIGNATURES = {
    rb"alphafoldserver\.com": Origin("AlphaFold-Server"),
    rb"google-deepmind/alphafold3": Origin("AlphaFold3"),
    rb"AlphaFoldDB|\nTITLE +ALPHAFOLD MONOMER": Origin("AlphaFold-DB", is_scored_by_plddt=True),
    rb"TITLE +ESMFOLD": Origin("ESMFold", is_scored_by_plddt=True),
    rb"SWISS-MODEL (?:SERVER|server)|swissmodel\.expasy\.org": Origin("SWISS-MODEL"),
    rb"AUTHOR +(?:BAKER-)?ROBETTA": Origin("Robetta", unit="angstrom"),
}
_SIGNATURE_PATTERNS = [(re.compile(pattern), origin) for pattern, origin in _SIGNATURES.items()]
_SAMPLE_FOLDER = re.compile(r"seed-\d+_sample-\d+")
_GMQE = re.compile(rb"REMARK   3  GMQE +(\d\.\d+)")
_EXPERIMENT = re.compile(
    rb"(?:EXPDTA.{0,70}|_exptl\.method\b(?:\s+_exptl\.\w+){0,9}[^#_]{0,80}?)(?:X-RAY|NMR|ELECTRON|NEUTRON|DIFFRACTION)"
    rb"|REMARK   3 +FREE R VALUE +: *0?\.\d"
)
_THEORY = re.compile(rb"PFRMAT|EXPDTA +THEORETICAL")


def signature(header: bytes) -> Origin | None:
    """The predictor that a file's header names."""
    origin = next((origin for pattern, origin in _SIGNATURE_PATTERNS if pattern.search(header)), None)
    if origin and (gmqe := _GMQE.search(header)):
        return Origin(origin.server, Scores(float(gmqe[1])))
    return origin


def is_experimental(header: bytes) -> bool:
    """A TS header, or one that says so, overrules the remarks that a model has from its template."""
    return bool(_EXPERIMENT.search(header)) and not _THEORY.search(header)


def sampled_folders(folders: Iterable[str]) -> set[str]:
    return {run for run, sample in map(posixpath.split, folders) if _SAMPLE_FOLDER.fullmatch(sample)}


def recognise(context: Context) -> Origin | None:
    return next(filter(None, (layout(context) for layout in _LAYOUTS)), context.signed)


def is_working_file(context: Context) -> bool:
    """I-TASSER leaves its templates, cluster centres and ligand complexes beside its models."""
    is_intermediate = re.fullmatch(r"(combo|closc|threading|rep)\d.*|init\.dat|CH_complex\d+", context.name)
    return bool(is_intermediate) and _itasser_scores(context) is not None


def _alphafold2(context: Context) -> Origin | None:
    if ranked := re.fullmatch(r"ranked_(\d{1,6})", context.name):
        rank = int(ranked[1]) + 1
        ranking = context.beside("ranking_debug.json") or {}
        model = next((model for model, scores in ranking.items() if scores.rank == rank), context.name)
        scores = context.scores("ranking_debug.json", model, rank)
        return Origin("AlphaFold2", scores, run=context.folder, sample=model, may_be_copy=not ranking)
    if raw := re.fullmatch(
        r"(un)?relaxed_(model_\d(?:_ptm|_multimer(?:_v\d)?)?(?:_pred_\d+)?)", context.name
    ):
        scores = context.scores("ranking_debug.json", raw[2])
        return Origin("AlphaFold2", scores, run=context.folder, sample=raw[2], precedence=2 if raw[1] else 1)
    return None


def _alphafold_server(context: Context) -> Origin | None:
    if not (match := re.fullmatch(r"(fold_.+)_model_(\d{1,6})", context.name)):
        return None
    scores = context.scores(f"{match[1]}_summary_confidences_{match[2]}.json", rank=int(match[2]) + 1)
    return Origin("AlphaFold-Server", scores)


def _alphafold3(context: Context) -> Origin | None:
    if not (match := re.fullmatch(r"(.*_)?model", context.name)):
        return None
    prefix = match[1] or ""
    summary = context.scores(f"{prefix}summary_confidences.json")
    run, sample = posixpath.split(context.folder)
    if _SAMPLE_FOLDER.fullmatch(sample):
        job = prefix.removesuffix(f"{sample}_")
        table = context.score_files.get(posixpath.join(run, f"{job}ranking_scores.csv"), {})
        # The table has the score in full, the summary only to two decimals.
        return Origin("AlphaFold3", Scores(table.get(sample, summary).overall, summary.interface), run=run)
    is_signed = context.signed is not None and context.signed.server == "AlphaFold3"
    if is_signed or context.folder in context.sampled_folders or summary.overall is not None:
        return Origin("AlphaFold3", summary, run=context.folder, may_be_copy=True)
    return None


def _colabfold(context: Context) -> Origin | None:
    match = re.fullmatch(
        r"(.+)_(un)?relaxed_((?:rank_(\d{1,6})_|model_\d|alphafold2|deepfold).*)", context.name
    )
    if not match:
        return None
    job, unrelaxed, model, rank = match.groups()
    scores = context.scores(f"{job}_scores_{model}.json", rank=int(rank) if rank else None)
    run = posixpath.join(context.folder, job)
    return Origin("ColabFold", scores, run=run, sample=model, precedence=int(bool(unrelaxed)))


def _boltz(context: Context) -> Origin | None:
    if not (match := re.fullmatch(r"(.+)_model_(\d{1,6})", context.name)):
        return None
    summary = f"confidence_{context.name}.json"
    if context.beside(summary) is None and not f"/{context.folder}".endswith(f"/predictions/{match[1]}"):
        return None
    return Origin("Boltz", context.scores(summary, rank=int(match[2]) + 1))


def _chai(context: Context) -> Origin | None:
    if not (match := re.fullmatch(r"pred\.(model_idx_\d+)", context.name)):
        return None
    run = re.sub(r"(^|/)trunk_\d+$", "", context.folder)
    return Origin("Chai-1", context.scores(f"scores.{match[1]}.npz"), run=run)


def _itasser_scores(context: Context) -> str | None:
    return next((name for name in ("cscore", "cscore.txt") if context.beside(name) is not None), None)


def _itasser(context: Context) -> Origin | None:
    match = re.fullmatch(r"model(\d{1,2})", context.name)
    if not match or not (score_file := _itasser_scores(context)):
        return None
    return Origin("I-TASSER", context.scores(score_file, context.name, int(match[1])), unit="angstrom")


_LAYOUTS: tuple[Callable[[Context], Origin | None], ...] = (
    _alphafold2,
    _alphafold3,
    _boltz,
    _alphafold_server,
    _colabfold,
    _chai,
    _itasser,
)
