"""Where a data folder keeps what a backup must hold."""

from __future__ import annotations

from pathlib import Path

CATALOGUE = "catalogue.db"
TARGETS = "targets"
PROFILE = "profile.json"
TRACK_RECORDS = "track-records.json"


def target_path(data: Path, target_id: str) -> Path:
    return data / TARGETS / f"{target_id}.db"


def target_paths(data: Path) -> list[Path]:
    return sorted(data.glob(f"{TARGETS}/*.db"))
