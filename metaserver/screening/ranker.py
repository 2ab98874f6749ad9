"""Ranks one target of a screen, as `rank` would rank its files alone. It can be sent to another process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from metaserver.config.root import Config
from metaserver.errors import InputError, MetaserverError, describe
from metaserver.local_pool import LocalPool
from metaserver.registry import Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.request import RankRequest
from metaserver.scoring.runners import Inline, Runner
from metaserver.structures.files import Receipt
from metaserver.structures.mapping.infer_target import infer_subunits
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.attribution import attribute
from metaserver.structures.predictors.job_names import as_if_alone
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import map_predictions, traces_by_path
from metaserver.structures.target import Target

Result = TypeVar("Result")
TargetFiles = tuple[Sequence[Prediction], Sequence[ScoreFile]]


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """With neither a result nor a failure, the files were no models after all."""

    result: Result | None = None
    failure: str = ""
    refused: Sequence[Receipt] = ()


@dataclass(frozen=True)
class Ranker:
    config: Config
    registry: Registry
    interface: str | None

    def ranking(self, name: str, files: TargetFiles, runner: Runner) -> tuple[Ranking | None, list[Receipt]]:
        predictions = attribute(as_if_alone(files[0]), files[1], self.registry.known_predictors)
        if not (traces := traces_by_path(predictions)):
            return None, []
        reading = map_predictions(
            predictions, Target(name, infer_subunits(traces)), limits=self.config.limits
        )
        local = LocalPool(reading, Engine(self.registry, runner), self.config)
        [ranking] = local.rankings([RankRequest(self.config.scoring.method, interface=self.interface)])
        if not ranking.scored:
            raise InputError(f"no model has a score. {' '.join(ranking.notes)}".strip())
        return ranking, [one for one in reading.receipts if one.status == "refused"]

    def outcome(
        self, name: str, load: Callable[[], TargetFiles], summarise: Callable[[Ranking], Result]
    ) -> Outcome[Result]:
        """Whatever goes wrong costs only this target."""
        try:
            ranking, refused = self.ranking(name, load(), Inline())
            return Outcome(summarise(ranking) if ranking else None, refused=refused)
        except Exception as error:
            return Outcome(failure=str(error) if isinstance(error, MetaserverError) else describe(error))
