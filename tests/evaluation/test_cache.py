"""What `evaluate` keeps in the user's cache folder stays small."""

import os
import time

import metaserver
from metaserver.registry import Registry
from metaserver.scoring import kept_values
from tests.support.seasons import write_target

DAY = 24 * 3600


def test_files_that_are_long_unused_or_beyond_the_size_limit_go(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(kept_values, "CACHE_BYTES", 5_000_000)
    root = tmp_path / "metaserver/qualities"
    write_target(tmp_path / "season/T1")
    metaserver.evaluate(tmp_path / "season", "refall")
    in_use = list(root.glob("*/*.db"))

    def aged(file, days):
        os.utime(file, (time.time() - days * DAY,) * 2)

    def left_over(name, days, size):
        (file := root / name / "pool-0.db").parent.mkdir()
        file.write_bytes(bytes(size))
        aged(file, days)
        return file

    for file in in_use:
        aged(file, 30)
    old = left_over("old", 61, 10)
    metaserver.evaluate(tmp_path / "season", "refall")
    assert not old.parent.exists()

    newer, older = left_over("newer", 1, 3_000_000), left_over("older", 2, 3_000_000)
    kept_values.quality_keeper(Registry())
    assert newer.exists() and not older.exists()
    assert in_use and all(file.exists() for file in in_use)  # using them has made them the newest
