"""The pipeline without a scheduler or a daemon: what notebooks and the `rank` command use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed
from metaserver.export.ranking_table import Columns, table_rows
from metaserver.export.tables import Level, Row
from metaserver.local_engine import PathLike, Plugins, as_config, given_target, local_engine
from metaserver.local_reading import read_pool
from metaserver.scoring.analysis.clusters import cluster
from metaserver.scoring.context import load_context
from metaserver.scoring.engine import Engine, Progress, ignore_progress
from metaserver.scoring.method_spec import MethodSpec
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import Ranking, rank
from metaserver.scoring.request import RankRequest
from metaserver.scoring.sampling import SamplePlan, rank_sampled
from metaserver.scoring.sources import ModelSource, sources_of
from metaserver.structures.arrays import Floats
from metaserver.structures.files import Receipt
from metaserver.structures.mapping.native_copies import without_native
from metaserver.structures.mapping.natives import Native
from metaserver.structures.model import Model
from metaserver.structures.predictors.naming import unique_names
from metaserver.structures.reading import MappingResult
from metaserver.structures.single_files import read_file
from metaserver.structures.target import Target

ProgressBar = Callable[[int], AbstractContextManager[Progress]]  # it is given the total


def no_bar(total: int) -> AbstractContextManager[Progress]:
    return nullcontext(ignore_progress)


class NoUsableModels(InputError):
    def __init__(self, receipts: Sequence[Receipt]) -> None:
        refused = [receipt for receipt in receipts if receipt.status == "refused"] or receipts
        example = f" ({refused[0].path}: {refused[0].detail})" if refused else ""
        super().__init__(f"found no usable model{example}")
        self.receipts = receipts


class LocalPool:
    """Models read from files. Each pair is computed once, however many rankings are asked for."""

    target: Target  # what the models are of
    names: list[str]  # the models' names, sorted
    models: list[Model]  # in the order of `names`
    receipts: Sequence[Receipt]  # what became of each file: its `path`, `status` and `detail`

    def __init__(
        self,
        reading: MappingResult,
        engine: Engine,
        config: Config,
        checkpoint: PathLike | None = None,
        native: Native | None = None,
    ) -> None:
        self.native = native
        reading = without_native(reading, native) if native else reading
        if not reading.models:
            raise NoUsableModels(reading.receipts)
        self.target, self.receipts, self.config = reading.target, reading.receipts, config
        # In order of name, a whole matrix needs no second copy.
        names = unique_names([model.prediction for model in reading.models])
        order = sorted(range(len(names)), key=names.__getitem__)
        self.names = [names[index] for index in order]
        self.models = [reading.models[index] for index in order]
        self.pool = Pool(self.target, self.models, engine)
        if checkpoint:
            from metaserver.scoring.kept_values import use_checkpoint

            use_checkpoint(self.pool, Path(checkpoint))
        self._context = load_context(config, self.target.id, self.target.sequence, self.target.is_complex)

    def __len__(self) -> int:
        return len(self.models)

    def __repr__(self) -> str:
        return f"<pool of {len(self)} models of {self.target.id}, {self.target.length} residues>"

    @property
    def sources(self) -> list[ModelSource]:
        """The groups of models that count as one source each, and why."""
        return sources_of((model.prediction for model in self.models), self._context.families)

    def matrix(
        self,
        similarity: str = "gdt-ts",
        *,
        residues: str | None = None,
        interface: str | None = None,
        progress: Progress = ignore_progress,
    ) -> Floats:
        """A read-only square array in the order of `names`; NaN where the similarity does not apply."""
        pool = self.pool.within(residues, interface)
        pool.fill(Needs((similarity,)), progress)
        return pool.matrix(similarity, np.arange(len(self)))

    def rank(
        self,
        method: str | None = None,
        *,
        residues: str | None = None,
        interface: str | float | None = None,
        sample: int | None = None,
        exact: Any = None,
        **parameters: Any,
    ) -> Ranking:
        """Rank by one method, such as `rank("jury", models="all", cutoff=30, residues="10-120")`.

        `interface` names one, such as `"H,L:A"`. A number is the method's own parameter of that name.
        With `exact=True` all pairs are compared, even where the default method would take a sample.
        """
        if isinstance(interface, int | float):
            parameters["interface"], interface = interface, None
        method = method or self.config.scoring.method
        if (
            exact is not None
            and "exact" in self.pool.engine.registry.methods.named(method).parameters.model_fields
        ):
            parameters["exact"], exact = exact, None
        return self.rankings([RankRequest(method, parameters, residues, sample, interface, bool(exact))])[0]

    def table(
        self,
        ranking: Ranking,
        *,
        by: Level = "model",
        scores: Sequence[str] | str = (),
        clusters: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> list[Row]:
        """The rows of `metaserver rank --format tsv`, with the true scores if the pool has a native.

        `settings` are parameters of the scores, such as `{"pae.ipsae_cutoff": 15}`.
        """
        names = (scores,) if isinstance(scores, str) else tuple(scores)
        columns = Columns(names, settings or {}, cluster(ranking) if clusters else None, self.native)
        return table_rows([ranking], by, columns)

    def rankings(self, requests: Sequence[RankRequest], bar: ProgressBar = no_bar) -> list[Ranking]:
        """Methods side by side, on the range and sample that they share.

        One that fails has no entries and says why in its notes, unless it is the first.
        """
        if len({(each.residue_range, each.interface, each.sample) for each in requests}) > 1:
            raise InputError("methods side by side need the same range, interface and sample")
        pools, specs = zip(*(each.resolve(self.pool, self._context) for each in requests), strict=True)
        pool = pools[0]
        plans = [_plan_that_saves_work(each, pool, spec) for each, spec in zip(requests, specs, strict=True)]
        rankings: list[Ranking] = []
        with bar(_expected_pairs(pool, specs, plans)) as progress:
            for spec, plan in zip(specs, plans, strict=True):
                try:
                    rankings.append(
                        rank_sampled(pool, spec, plan, progress) if plan else rank(pool, spec, progress)
                    )
                except PluginFailed as failure:
                    if not rankings:
                        raise
                    rankings.append(Ranking(pool, spec, [], [str(failure)]))
        return rankings


def _plan_that_saves_work(request: RankRequest, pool: Pool, spec: MethodSpec) -> SamplePlan | None:
    plan = request.plan(pool, spec)
    return None if plan and request.sample and 3 * request.sample >= len(pool.names) else plan


def _expected_pairs(pool: Pool, specs: Sequence[MethodSpec], plans: Sequence[SamplePlan | None]) -> int:
    planned = list(zip(specs, plans, strict=True))
    in_full = [Needs(qualities=spec.needs.qualities) if plan else spec.needs for spec, plan in planned]
    sampled = [plan.expected_pairs(pool, spec) for spec, plan in planned if plan]
    return pool.pending(Needs.union(in_full)) + max(sampled, default=0)


def load_pool(
    *paths: PathLike,
    sequence: PathLike | None = None,
    stoichiometry: str | None = None,
    server: str | None = None,
    native: PathLike | None = None,
    threads: int | None = None,
    config: PathLike | Config | None = None,
    plugins: Plugins = None,
    checkpoint: PathLike | None = None,
    engine: Engine | None = None,
    progress: Callable[[int], None] | None = None,
) -> LocalPool:
    """Read files, folders and archives.

    `sequence` is FASTA text, bare letters or a FASTA file as a `Path`; without it the pool tells.
    `server` makes all the models one server's, whatever their files say.
    `native` is the file of the true structure. It never votes, even if it is among the models.
    `plugins` is a folder of plugin files, a plugin object, a module with hooks, or a list of these.
    `config` is a config file, by default ./config.toml if it exists.
    The other arguments are like the options of `metaserver rank`.
    """
    config = as_config(config)
    engine = engine or local_engine(config, threads, plugins)
    truth = Native(read_file(Path(native))) if native else None
    target, server = given_target(sequence, stoichiometry), (server or "").strip() or None
    reading = read_pool(paths, target, engine, config.limits, server, progress)
    return LocalPool(reading, engine, config, checkpoint, truth)
