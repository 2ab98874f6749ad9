"""Where a data folder keeps what."""

from __future__ import annotations

import os
from pathlib import Path

CATALOGUE = "catalogue.db"
TARGETS = "targets"
UPLOADS = ".uploads"  # large ones while they are read; a start removes what a crash has left
PROFILE = "profile.json"
TRACK_RECORDS = "track-records.json"
SIGN_INS = "sign-ins"


def target_path(data: Path, target_id: str) -> Path:
    return data / TARGETS / f"{target_id}.db"


def target_paths(data: Path) -> list[Path]:
    return sorted(data.glob(f"{TARGETS}/*.db"))


def flush(path: Path) -> None:
    """Write a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
