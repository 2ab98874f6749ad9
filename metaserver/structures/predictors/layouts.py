"""Recognising which program wrote a model, from its name, its neighbours and its header."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace

from metaserver.structures.prediction import FileFacts
from metaserver.structures.predictors.confidence import ConfidenceUnit
from metaserver.structures.predictors.joining import ScoreFileIndex
from metaserver.structures.predictors.score_files import NO_SCORES, ReportedScores, ScoreFile


@dataclass(frozen=True)
class Attribution:
    """What a predictor's output says about one of its models."""

    server: str
    scores: ReportedScores = NO_SCORES
    pae_file: ScoreFile | None = None
    unit: ConfidenceUnit = "plddt"
    run: str | None = None  # models of one run that state no rank are ranked by their scores
    sample: str | None = None  # files of one sample repeat each other ...
    precedence: int = 0  # ... and the one with the lowest precedence is kept
    may_be_copy: bool = False  # of another model, which only the coordinates can tell
    score_files: tuple[ScoreFile, ...] = ()  # all that were found for it


@dataclass(frozen=True)
class ModelFile:
    """A model's file among its neighbours."""

    folder: str
    name: str
    facts: FileFacts
    score_files: ScoreFileIndex
    sampled_folders: Container[str]  # those that hold AlphaFold 3's folders of samples
    found: dict[ScoreFile, None] = field(default_factory=dict)

    def beside(self, file_name: str, folder: str | None = None) -> ScoreFile | None:
        if file := self.score_files.find(
            self.facts.sender, self.folder if folder is None else folder, file_name
        ):
            self.found[file] = None
        return file

    def scores(self, file_name: str, model: str = "", rank: int | None = None) -> ReportedScores:
        found = file.scores.get(model, NO_SCORES) if (file := self.beside(file_name)) else NO_SCORES
        return replace(found, rank=rank) if rank else found


_SIGNATURES = {
    "AlphaFold-Server": re.compile(rb"alphafoldserver\.com"),
    "AlphaFold3": re.compile(rb"google-deepmind/alphafold3"),
    "AlphaFold-DB": re.compile(rb"AlphaFoldDB|\nTITLE +ALPHAFOLD MONOMER"),
    "ESMFold": re.compile(rb"TITLE +ESMFOLD"),
    "SWISS-MODEL": re.compile(rb"SWISS-MODEL (?:SERVER|server)|swissmodel\.expasy\.org"),
    "Robetta": re.compile(rb"AUTHOR +(?:BAKER-)?ROBETTA"),
}
SCORED_BY_PLDDT = ("AlphaFold-DB", "ESMFold")  # they have no score but the mean of the B column
_SAMPLE = re.compile(r"seed-\d+_sample-\d+")
_GMQE = re.compile(rb"REMARK   3  GMQE +(\d\.\d+)")
_EXPERIMENT = re.compile(
    rb"(?:EXPDTA.{0,70}|_exptl\.method\b(?:\s+_exptl\.\w+){0,9}[^#_]{0,80}?)(?:X-RAY|NMR|ELECTRON|NEUTRON|DIFFRACTION)"
    rb"|REMARK   3 +FREE R VALUE +: *0?\.\d"
)
_THEORY = re.compile(rb"PFRMAT|EXPDTA +THEORETICAL")


def signature(header: bytes) -> tuple[str | None, float | None]:
    """The predictor that a file's header names, and the score that it states."""
    server = next((server for server, pattern in _SIGNATURES.items() if pattern.search(header)), None)
    return server, float(gmqe[1]) if server and (gmqe := _GMQE.search(header)) else None


def is_experimental(header: bytes) -> bool:
    """A TS header, or one that says so, overrules the remarks that a model has from its template."""
    return bool(_EXPERIMENT.search(header)) and not _THEORY.search(header)


def sampled_folders(folders: Iterable[str]) -> set[str]:
    return {run for run, sample in map(posixpath.split, folders) if _SAMPLE.fullmatch(sample)}


def recognise(file: ModelFile) -> Attribution | None:
    attribution = next(filter(None, (layout(file) for layout in _LAYOUTS)), None)
    return replace(attribution, score_files=tuple(file.found)) if attribution and file.found else attribution


def is_working_file(file: ModelFile) -> bool:
    """I-TASSER leaves its templates, cluster centres and ligand complexes beside its models."""
    is_intermediate = re.fullmatch(r"(combo|closc|threading|rep)\d.*|init\.dat|CH_complex\d+", file.name)
    return bool(is_intermediate) and _itasser_scores(file) is not None


def _alphafold2(file: ModelFile) -> Attribution | None:
    if ranked := re.fullmatch(r"ranked_(\d{1,6})", file.name):
        rank = int(ranked[1]) + 1
        ranking = found.scores if (found := file.beside("ranking_debug.json")) else {}
        model = next((model for model, scores in ranking.items() if scores.rank == rank), file.name)
        scores, pae = file.scores("ranking_debug.json", model, rank), file.beside(f"pae_{model}.json")
        return Attribution("AlphaFold2", scores, pae, run=file.folder, sample=model, may_be_copy=not ranking)
    if raw := re.fullmatch(r"(un)?relaxed_(model_\d(?:_ptm|_multimer(?:_v\d)?)?(?:_pred_\d+)?)", file.name):
        scores, pae = file.scores("ranking_debug.json", raw[2]), file.beside(f"pae_{raw[2]}.json")
        return Attribution(
            "AlphaFold2", scores, pae, run=file.folder, sample=raw[2], precedence=2 if raw[1] else 1
        )
    return None


def _alphafold_server(file: ModelFile) -> Attribution | None:
    if not (match := re.fullmatch(r"(fold_.+)_model_(\d{1,6})", file.name)):
        return None
    scores = file.scores(f"{match[1]}_summary_confidences_{match[2]}.json", rank=int(match[2]) + 1)
    return Attribution("AlphaFold-Server", scores, file.beside(f"{match[1]}_full_data_{match[2]}.json"))


def _alphafold3(file: ModelFile) -> Attribution | None:
    if not (match := re.fullmatch(r"(.*_)?model", file.name)):
        return None
    prefix = match[1] or ""
    summary, pae = file.scores(f"{prefix}summary_confidences.json"), file.beside(f"{prefix}confidences.json")
    run, sample = posixpath.split(file.folder)
    if not _SAMPLE.fullmatch(sample) and (in_name := _SAMPLE.search(prefix)):  # sent without its folder
        run, sample = file.folder, in_name[0]
    if _SAMPLE.fullmatch(sample):
        table = file.beside(f"{prefix.removesuffix(f'{sample}_')}ranking_scores.csv", run)
        if table and sample in table.scores:  # it has the score in full, the summary only to two decimals
            summary = replace(summary, ranking_score=table.scores[sample].ranking_score)
        return Attribution("AlphaFold3", summary, pae, run=run)
    is_signed = file.facts.signature == "AlphaFold3"
    if is_signed or file.folder in file.sampled_folders or summary.ranking_score is not None:
        return Attribution("AlphaFold3", summary, pae, run=file.folder, may_be_copy=True)
    return None


def _colabfold(file: ModelFile) -> Attribution | None:
    match = re.fullmatch(r"(.+)_(un)?relaxed_((?:rank_(\d{1,6})_|model_\d|alphafold2|deepfold).*)", file.name)
    if not match:
        return None
    job, unrelaxed, model, rank = match.groups()
    score_file, run = f"{job}_scores_{model}.json", posixpath.join(file.folder, job)
    scores, pae = file.scores(score_file, rank=int(rank) if rank else None), file.beside(score_file)
    return Attribution("ColabFold", scores, pae, run=run, sample=model, precedence=int(bool(unrelaxed)))


def _boltz(file: ModelFile) -> Attribution | None:
    if not (match := re.fullmatch(r"(.+)_model_(\d{1,6})", file.name)):
        return None
    summary, pae = f"confidence_{file.name}.json", file.beside(f"pae_{file.name}.npz")
    if not (file.beside(summary) or pae or f"/{file.folder}".endswith(f"/predictions/{match[1]}")):
        return None
    return Attribution("Boltz", file.scores(summary, rank=int(match[2]) + 1), pae)


def _chai(file: ModelFile) -> Attribution | None:
    if not (match := re.fullmatch(r"pred\.(model_idx_\d+)", file.name)):
        return None
    run = re.sub(r"(^|/)trunk_\d+$", "", file.folder)
    pae = file.beside(f"pae.{match[1]}.npy") or file.beside(f"pae.{match[1]}.npz")
    return Attribution("Chai-1", file.scores(f"scores.{match[1]}.npz"), pae, run=run)


def _itasser_scores(file: ModelFile) -> str | None:
    return next((name for name in ("cscore", "cscore.txt") if file.beside(name)), None)


def _itasser(file: ModelFile) -> Attribution | None:
    match = re.fullmatch(r"model(\d{1,2})", file.name)
    if not match or not (score_file := _itasser_scores(file)):
        return None
    return Attribution("I-TASSER", file.scores(score_file, file.name, int(match[1])), unit="angstrom")


def _by_header(file: ModelFile) -> Attribution | None:
    if not (server := file.facts.signature):
        return None
    pae = None
    if server == "AlphaFold-DB":
        pae = file.beside(f"{file.name.replace('-model_', '-predicted_aligned_error_')}.json")
    unit: ConfidenceUnit = "angstrom" if server == "Robetta" else "plddt"
    return Attribution(server, ReportedScores(file.facts.header_score), pae, unit)


_LAYOUTS: tuple[Callable[[ModelFile], Attribution | None], ...] = (
    _alphafold2,
    _alphafold3,
    _boltz,
    _alphafold_server,
    _colabfold,
    _chai,
    _itasser,
    _by_header,
)
