"""A ranking's best models as files in a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from metaserver.errors import InputError
from metaserver.export.structures import StructureFile, separate_files
from metaserver.export.viewer_scripts import write_scripts
from metaserver.scoring.ranking import Entry, Ranking

EXPORTED_MODELS = 5
_LONGEST_NAME = 200  # bytes


def export_models(
    ranking: Ranking, folder: str | os.PathLike[str], entries: Sequence[Entry] | None = None
) -> list[Path]:
    """Write some entries, by default the best five, superposed on the first. Returns their files in order.

    Scripts that open them in ChimeraX and in PyMOL are written beside them.
    """
    entries = ranking.scored[:EXPORTED_MODELS] if entries is None else entries
    if not entries:
        raise InputError(f"there is no scored model to write. {' '.join(ranking.notes)}".strip())
    Path(folder).mkdir(parents=True, exist_ok=True)
    texts = zip(entries, separate_files(ranking, entries), strict=True)
    files = [
        write_model(folder, str(place), entry.name, file) for place, (entry, file) in enumerate(texts, 1)
    ]
    write_scripts(ranking, entries, files)
    return files


def write_model(folder: str | os.PathLike[str], place: str, name: str, file: StructureFile) -> Path:
    """Under a name that needs no escaping, and that any file system has room for."""
    safe = re.sub(r"[^\w.+-]", "_", name).encode()[-_LONGEST_NAME:].decode(errors="ignore")
    suffix, text = file
    (path := Path(folder, f"{place}_{safe}{suffix}")).write_text(text, encoding="utf-8")
    return path
