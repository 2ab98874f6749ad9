"""A ranking's best models as files in a folder."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from metaserver.errors import InputError
from metaserver.export.structures import separate_files
from metaserver.export.viewer_scripts import write_scripts
from metaserver.scoring.ranking import Entry, Ranking

EXPORTED_MODELS = 5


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
    files = []
    for place, (entry, (suffix, text)) in enumerate(
        zip(entries, separate_files(ranking, entries), strict=True), 1
    ):
        name = re.sub(r"[^\w.+-]", "_", entry.name)[-200:]
        files.append(Path(folder, f"{place}_{name}{suffix}"))
        files[-1].write_text(text, encoding="utf-8")
    write_scripts(ranking, entries, files)
    return files
