"""What a file's path says: the model's name, its server and the server's own rank for it."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from metaserver.structures.prediction import Prediction
from metaserver.wording import printable

_SUFFIXES = re.compile(
    r"(?i)(?<=[^/])(\.(pdb\d?|ent|cif|mmcif|pdbx|ts|gz|bz2|xz|zst|zip|tar|tgz|tzst|tbz2?|txz))+$"
)
_CASP_ACCESSION = re.compile(r"(?:[A-Z]\d{2,4}(?:[sv]\d+)*o?)?TS(\d{3})_(\d{1,2})[ox]?(?:-D\d+|_\d+)?")
_CASP_SERVER = re.compile(r"(.+)_TS(\d{1,2})(?:[_.-].*)?")
_LONGEST_PATH = 1024
# Folders that say what is in them rather than who made it.
_PLAIN_FOLDERS = {"models", "predictions", "structures", "decoys", "pdb", "pdbs", "results", "output"}


def tidy_path(path: str) -> str:
    """A printable, relative path that can't point upwards."""
    parts = printable(path[-_LONGEST_PATH:]).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


@lru_cache(maxsize=50_000)
def model_name(path: str) -> str:
    """The file name without its structure and compression suffixes."""
    return _SUFFIXES.sub("", posixpath.basename(path))


@lru_cache(maxsize=50_000)
def folder_of(path: str) -> str:
    return posixpath.dirname(path)


@lru_cache(maxsize=50_000)
def casp_identity(name: str) -> tuple[str, int] | None:
    """The server and its rank for the model, if the name is one of CASP's.

    >>> casp_identity("Zhang-Server_TS1"), casp_identity("H1202TS014_3")
    (('Zhang-Server', 1), ('014', 3))
    """
    match = _CASP_ACCESSION.fullmatch(name) or _CASP_SERVER.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def is_casp_model(prediction: Prediction) -> bool:
    """By its name, or by its TARGET line while it has its trace."""
    has_target_line = prediction.trace and prediction.trace.casp_target
    return bool(has_target_line or casp_identity(model_name(prediction.facts.file)))


def subfolder(folders: Iterable[str]) -> str | None:
    """The first of these folders or archives whose name could be a server's."""
    names = (model_name(folder) for folder in folders if folder)
    return next((name for name in names if name.lower() not in _PLAIN_FOLDERS), None)


def unique_names(predictions: Sequence[Prediction]) -> list[str]:
    """A name for each, whatever their order. Namesakes gain their folder, then their suffix or server."""
    names, levels = [prediction.name for prediction in predictions], [0] * len(predictions)
    while len(set(names)) < len(names):
        uses = Counter(names)
        shared = [
            row for row, name in enumerate(names) if uses[name] > 1 and levels[row] < len(_LONGER_NAMES)
        ]
        if not shared:
            break
        for row in shared:
            names[row] = _LONGER_NAMES[levels[row]](predictions[row])
            levels[row] += 1
    return names


def _in_folder(prediction: Prediction) -> str:
    folder = folder_of(prediction.path)
    return f"{folder}/{prediction.name}" if folder else prediction.name


_LONGER_NAMES: tuple[Callable[[Prediction], str], ...] = (
    _in_folder,
    lambda one: one.path,
    lambda one: f"{one.server}/{_in_folder(one)}",
    lambda one: f"{one.server}/{one.path}",
)
