"""What `evaluate` and `calibrate` share: opening a season, and assessing its targets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from metaserver.cli.output import note, note_failed_plugins, progress_bar
from metaserver.errors import InputError

if TYPE_CHECKING:
    from metaserver.config.root import Config
    from metaserver.evaluation.assessment import EvaluationPlan
    from metaserver.evaluation.cases import Case
    from metaserver.evaluation.outcome import Outcome
    from metaserver.scoring.engine import Engine


@contextmanager
def engine_for(config: Config) -> Iterator[Engine]:
    from metaserver.local_pool import local_engine

    engine = local_engine(config)
    note_failed_plugins(engine.registry.failures)
    with closing(engine.runner):
        yield engine


def assess_season(
    seasons: Sequence[Path], cases: Sequence[Case], plan: EvaluationPlan
) -> tuple[list[Outcome], dict[str, str]]:
    """Say on standard error which targets were skipped, and what was odd about the others."""
    from metaserver.evaluation.assessment import assess_all

    with progress_bar("Evaluating", len(cases)) as progress:
        outcomes, skipped = assess_all(cases, plan, progress)
    for target, reason in skipped.items():
        note(f"{target} is skipped: {reason}")
    for outcome in outcomes:
        for remark in outcome.notes:
            note(f"{outcome.target}: {remark}")
    if not outcomes:
        raise InputError(f"{', '.join(map(str, seasons))}: no target can be evaluated")
    return outcomes, skipped
