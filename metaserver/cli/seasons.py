"""What `evaluate` and `calibrate` share: saying what became of a season's targets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from metaserver.cli.output import note, progress_bar

evaluating_bar = partial(progress_bar, "Evaluating")


def note_skipped(skipped: Mapping[str, str]) -> None:
    for target, reason in skipped.items():
        note(f"{target} is skipped: {reason}")


@contextmanager
def explaining_skips() -> Iterator[None]:
    """If every target is skipped, the error names one reason only."""
    from metaserver.evaluation.season_evaluation import NothingToEvaluate

    try:
        yield
    except NothingToEvaluate as error:
        note_skipped(error.skipped)
        raise
