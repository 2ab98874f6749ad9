"""`metaserver screen`: finds the distinct targets among many files, and ranks each."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from metaserver.config.root import Config
from metaserver.errors import InputError, NotFound
from metaserver.export.model_files import write_model
from metaserver.export.screen_rows import best_first, screen_row
from metaserver.export.structures import StructureFile, separate_files
from metaserver.local_engine import PathLike, Plugins, as_config, local_engine
from metaserver.local_pool import NoUsableModels
from metaserver.scoring.engine import Engine, Progress, ignore_progress
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.runners import Inline, Runner, Task, all_cores, run_all
from metaserver.scoring.runners.process_pool import ProcessPool
from metaserver.screening.checkpoint import Checkpoint, keep, recall
from metaserver.screening.ranker import Outcome, Ranker, Result, TargetFiles
from metaserver.screening.reading import Batch, read_batch, with_contents
from metaserver.screening.targets import KeptTarget, find_targets
from metaserver.store.records import ScreenRow
from metaserver.structures.batches import bytes_to_parse
from metaserver.structures.file_parser import FileParser
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.io.folders import absolute, list_files
from metaserver.structures.io.limits import MEBIBYTE
from metaserver.structures.predictors.naming import model_name

Bar = Callable[[str, int], AbstractContextManager[Progress]]  # given what is being done, and how much

_FILES_AT_ONCE = 40
# Below these, starting processes takes longer than they save.
_FEW_FILES, _FEW_MODELS, _FEW_BYTES = 300, 200, 128 * MEBIBYTE


def no_bar(description: str, total: int) -> AbstractContextManager[Progress]:
    return nullcontext(ignore_progress)


class Screen:
    """Its `rows`, best first; the `failures` of the targets without a row; and the `refused` files."""

    def __init__(
        self, config: Config, engine: Engine, interface: str | None, threads: int | None, bar: Bar
    ) -> None:
        self.name = ""
        self.rows: list[ScreenRow] = []
        self.failures: dict[str, str] = {}
        self.refused: list[Receipt] = []
        self.interface = interface
        self._engine, self._bar = engine, bar
        self._ranker = Ranker(config, engine.registry, interface)
        self._cores = threads or config.scoring.threads or all_cores()
        self._processes = ProcessPool(self._cores)
        self._files: dict[str, KeptTarget] = {}
        self._spools = Path(tempfile.mkdtemp(prefix="metaserver-screen-"))
        weakref.finalize(self, shutil.rmtree, self._spools, True)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[ScreenRow]:
        return iter(self.rows)

    def __repr__(self) -> str:
        return f"<screen {self.name} of {len(self)} targets>"

    def ranking(self, target: str) -> Ranking:
        """All of one target's models, ranked again."""
        if target not in self._files:
            raise NotFound(f"the screen has no target {target!r}")
        ranking, _ = self._ranker.ranking(target, self._files[target](), self._engine.runner)
        assert ranking
        return ranking

    def export(self, folder: PathLike, top: int | None = None) -> list[Path]:
        """Write the best model of each target, or of the `top` ones, with confidence in the B column."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        places = {row.target: place for place, row in enumerate(self.rows[:top], 1)}
        return sorted(
            write_model(folder, f"{places[name]:0{len(str(len(places)))}}", name, file)
            for name, file in self.summaries(places, _best_model, "Exporting")
        )

    def summaries(
        self, targets: Iterable[str], summarise: Callable[[Ranking], Result], description: str
    ) -> Iterator[tuple[str, Result]]:
        """A function of each of these targets' rankings, as they finish."""
        for name, outcome in self._outcomes(list(targets), summarise, description):
            if outcome.result is None:
                self.failures[name] = outcome.failure
            else:
                yield name, outcome.result

    def _run(self, paths: Sequence[PathLike], server: str | None, checkpoint: PathLike | None) -> None:
        given = list(map(absolute, paths))
        root, listed = list_files(given)
        self.name = model_name((given[0] if len(given) == 1 else root).name) or "screen"
        predictors = self._engine.registry.known_predictors
        self._files = find_targets(
            self._noting_refusals(self._batches(listed, server)), predictors, self.name
        )
        folder = str(root) if any(Path(path).is_absolute() for path in paths) else os.path.relpath(root)
        folder = "" if folder == "." else os.path.join(folder, "")  # noqa: PTH118
        kept = Checkpoint(Path(checkpoint), self._ranker, root, server, folder) if checkpoint else None
        files = {name: kept.file_for(name, own.paths) for name, own in self._files.items()} if kept else {}
        outcomes = {name: found for name, file in files.items() if (found := recall(file))}
        missing = [name for name in self._files if name not in outcomes]
        for name, outcome in self._outcomes(missing, partial(screen_row, folder=folder), "Ranking"):
            outcomes[name] = outcome
            if kept and outcome.result:
                keep(files[name], outcome)

        self.rows = best_first(one.result for one in outcomes.values() if one.result)
        self.failures = {name: one.failure for name, one in sorted(outcomes.items()) if one.failure}
        self.refused += [receipt for one in outcomes.values() for receipt in one.refused]
        self.refused.sort(key=lambda receipt: receipt.path)
        self._files = {row.target: self._files[row.target] for row in self.rows}
        if not self.rows and self.failures:
            raise InputError("no target could be ranked ({}: {})".format(*next(iter(self.failures.items()))))
        if not self.rows:
            raise NoUsableModels(self.refused)

    def _noting_refusals(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.refused += batch.refused
            yield batch

    def _batches(self, files: Sequence[RawFile], server: str | None) -> Iterator[Batch]:
        parser = FileParser(self._ranker.config.limits, self._engine.registry.known_predictors, server)
        sizes = [bytes_to_parse(file, parser) for file in files]
        is_much = len(files) > _FEW_FILES or sum(sizes) > _FEW_BYTES
        large = [
            file for file, size in zip(files, sizes, strict=True) if size > _FEW_BYTES and self._cores > 1
        ]
        others = [file for file in files if file not in large]
        step = max(1, min(_FILES_AT_ONCE, len(others) // (4 * self._cores))) if is_much else _FILES_AT_ONCE
        batches = (others[start : start + step] for start in range(0, len(others), step))
        tasks = ((some, Task(partial(read_batch, some, self._spools, parser), "reading")) for some in batches)
        with self._bar("Reading", len(files)) as progress:
            if large:  # archives, whose members are shared out
                run = partial(self._processes.in_order, activity="reading")
                yield read_batch(large, self._spools, parser, lambda _: run)
                progress(len(large))
            for some, finished in run_all(self._local_runner(is_much), tasks):
                if isinstance(error := finished.exception(), InputError):
                    yield Batch(refused=[Receipt(file.path, "", "refused", str(error)) for file in some])
                else:
                    yield finished.result()
                progress(len(some))

    def _outcomes(
        self, names: Sequence[str], summarise: Callable[[Ranking], Result], description: str
    ) -> Iterator[tuple[str, Outcome[Result]]]:
        is_remote = bool(self._ranker.config.scoring.cluster)
        models = sum(len(self._files[name].models) for name in names)
        runner = self._engine.runner if is_remote else self._local_runner(models > _FEW_MODELS)

        def task(name: str) -> Task[Any]:
            load: Callable[[], TargetFiles] = self._files[name]
            try:
                load = partial(_given, with_contents(*load())) if is_remote else load
            except InputError as error:
                return Task(partial(Outcome, failure=str(error)), "ranking")
            return Task(partial(self._ranker.outcome, name, load, summarise), "ranking", is_block=True)

        with self._bar(description, len(names)) as progress, closing(self._processes):
            for name, finished in run_all(runner, ((name, task(name)) for name in names)):
                error = finished.exception()
                yield name, Outcome(failure=str(error)) if error else finished.result()
                progress(1)

    def _local_runner(self, is_much: bool) -> Runner:
        """Reading files holds Python's lock, so only processes use all cores."""
        return self._processes if is_much and self._cores > 1 else Inline()


def screen(
    *paths: PathLike,
    interface: str | None = None,
    server: str | None = None,
    threads: int | None = None,
    config: PathLike | Config | None = None,
    plugins: Plugins = None,
    checkpoint: PathLike | None = None,
    engine: Engine | None = None,
    bar: Bar = no_bar,
) -> Screen:
    """Find the distinct targets in files, folders and archives, and rank each one's models.

    `interface` names one in every target, such as `"H,L:A"`. The rest is as for `load_pool`.
    """
    config = as_config(config)
    found = Screen(config, engine or local_engine(config, threads, plugins), interface, threads, bar)
    found._run(paths, (server or "").strip() or None, checkpoint)
    return found


def _given(files: TargetFiles) -> TargetFiles:
    return files


def _best_model(ranking: Ranking) -> StructureFile:
    return separate_files(ranking, ranking.scored[:1])[0]
