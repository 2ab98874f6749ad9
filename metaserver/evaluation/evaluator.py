"""The daemon's evaluation: each native or table adds to the season's figures and the track records."""

from __future__ import annotations

import asyncio
import logging
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from metaserver.errors import InputError, MetaserverError
from metaserver.evaluation import plans
from metaserver.evaluation.assessment import assess
from metaserver.evaluation.cases import NATIVE, QA_FOLDER, TABLE, TABLE_SUFFIXES, case_of
from metaserver.evaluation.imported_results import results_in
from metaserver.evaluation.outcome import CORRECT, GDT_TS, Outcome, usual_truth_of
from metaserver.evaluation.protein_data_bank import fetch_native
from metaserver.evaluation.qa_files import read_qa_file
from metaserver.evaluation.summary import Evaluation, summarise
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.scheduler import Poller
from metaserver.scoring.calibration.track_records import Result, store_results, stored_results
from metaserver.scoring.natives import positions_of_native
from metaserver.scoring.pool import Pool
from metaserver.season.season import Season
from metaserver.season.stored_pool import StoredPool
from metaserver.store import evaluations
from metaserver.store.layout import target_path
from metaserver.store.records import TargetRecord
from metaserver.store.target_file import TargetFile
from metaserver.structures.mapping.natives import Native, map_native
from metaserver.structures.model import RawFile
from metaserver.structures.target import Target

log = logging.getLogger(__name__)
TICK = 1  # seconds
QA_FILE = re.compile(rb"(?i)PFRMAT\s+QA\b")


class Evaluator:
    def __init__(self, season: Season) -> None:
        self.season = season
        self.outcomes: dict[str, Outcome] = {}  # replaced, never changed, so that a reader needs no lock
        self.troubles: dict[str, str] = {}  # target -> why it has no native, or no outcome
        self._attempts: dict[str, tuple[Hashable, Backoff]] = {}  # target -> how it stood, and its wait
        self._summaries: dict[Hashable, Evaluation] = {}
        self._poller: Poller | None = None
        self._turn = asyncio.Lock()

    async def start(self) -> None:
        self.outcomes = await in_own_thread(self._stored_outcomes)
        self._poller = self.season.scheduler.every("Evaluation", TICK, self._sweep)

    async def stop(self) -> None:
        if self._poller:
            await self._poller.stop()

    async def evaluation(self, truth: str | None = None) -> Evaluation:
        truth = truth or usual_truth_of(self.outcomes.values())
        config, registry = self.season.config, self.season.registry
        registry.measures.named(truth)
        methods, summaries = plans.all_methods(config, registry), self._summaries
        question = (truth, *methods, config.evaluation.bad_below)
        if question not in summaries:
            outcomes = [outcome for _, outcome in sorted(self.outcomes.items())]
            summaries[question] = await in_own_thread(
                summarise, outcomes, methods, truth, config.evaluation.bad_below, {}
            )
        found = summaries[question]
        cautions = await in_own_thread(plans.cautions, config, list(found.targets))
        return replace(found, notes=[*cautions, *found.notes])

    async def take_truth(self, target_id: str, files: Sequence[RawFile]) -> None:
        """Store a native, a table or rivals' QA files, and evaluate. If one can't be used, none is kept."""
        live = await self.season.open(target_id)
        named = await in_own_thread(
            lambda: {_attachment_name(file, live.pool.target): file for file in files}
        )
        if len(named) < len(files):
            raise InputError("send one native, one table, and one QA file for each group and stage")
        await self._evaluate(target_id, named)

    async def import_results(self, files: Sequence[RawFile]) -> list[str]:
        """Learn track records from tables of other targets. Returns those targets."""
        results = await in_own_thread(lambda: results_in(files, plans.group_names(self.season.config)))
        await self._learn(results)
        return list(results)

    async def _sweep(self) -> None:
        for record in filter(self._is_due, list(self.season.records.values())):
            backoff = Backoff()
            backoff.failed(self.season.config.evaluation.retry_hours * 3600)
            self._attempts[record.id] = self._standing(record), backoff
            try:
                await self._attend(record)
            except MetaserverError as error:
                self._note_trouble(record.id, str(error))

    def _standing(self, record: TargetRecord) -> Hashable:
        return record.state == "closed", record.pdb_codes, self.season.summaries[record.id].models

    def _is_due(self, record: TargetRecord) -> bool:
        standing, backoff = self._attempts.get(record.id, (None, Backoff()))
        models = self.season.summaries[record.id].models
        if record.cancelled or not models or (standing == self._standing(record) and backoff.is_waiting):
            return False
        outcome = self.outcomes.get(record.id)
        is_stale = self._is_stale(outcome, models) if outcome else record.state == "evaluated"
        lacks_native = outcome is None or CORRECT not in outcome.truth
        return record.state == "closed" or is_stale or (bool(record.pdb_codes) and lacks_native)

    def _is_stale(self, outcome: Outcome, models: int) -> bool:
        return len(outcome.models) != models or outcome.is_outdated(self.season.registry)

    async def _attend(self, record: TargetRecord) -> None:
        settings = self.season.config.evaluation
        files, target = await in_own_thread(self._peek, record.id)
        fetched, failure = {}, None
        if record.pdb_codes and settings.fetch_natives and NATIVE not in files:
            try:
                fetched[NATIVE] = await fetch_native(settings.pdb_url, record.pdb_codes, target)
            except InputError as error:
                failure = f"no native: {error}"
        if fetched or NATIVE in files or TABLE in files:
            await self._evaluate(record.id, fetched)
        if failure:
            self._note_trouble(record.id, failure)

    def _peek(self, target_id: str) -> tuple[dict[str, RawFile], Target]:
        """Most closed targets have no truth yet, and are not worth loading."""
        with closing((file := TargetFile(target_path(self.season.config.data, target_id))).database):
            return file.attachments(), file.target()

    def _note_trouble(self, target_id: str, reason: str) -> None:
        if self.troubles.get(target_id) != reason:
            log.warning("Evaluating %s: %s", target_id, reason)
        self.troubles[target_id] = reason

    async def _evaluate(self, target_id: str, new_files: Mapping[str, RawFile]) -> None:
        async with self._turn:
            live = await self.season.open(target_id)
            outcome = await in_own_thread(self._assess_and_store, live.stored, new_files)
            if outcome is None:
                return
            for number in await in_own_thread(_numbers_of_native, live.stored):
                await self.season.exclude(target_id, number)
            self.outcomes, self._summaries = self.outcomes | {target_id: outcome}, {}
            self.troubles.pop(target_id, None)
            await self._learn({target_id: outcome.result()})
            # Last, so that a crash before it leaves the target due.
            if self.season.record(target_id).state == "closed":
                await self.season.update_target(target_id, state="evaluated")
            self.season.events.publish(target_id)

    def _assess_and_store(self, stored: StoredPool, new_files: Mapping[str, RawFile]) -> Outcome | None:
        file, target_id = stored.file, stored.record.id
        files = {**file.attachments(), **new_files}
        outcome = self._assess(target_id, stored.pool, files) if NATIVE in files or TABLE in files else None
        with file.database.transaction():
            for name, each in new_files.items():
                file.attach(name, each)
        if outcome:
            evaluations.save_outcome(self.season.catalogue.database, target_id, outcome.model_dump_json())
        return outcome

    def _assess(self, target_id: str, pool: Pool, files: Mapping[str, RawFile]) -> Outcome:
        """It ranks as the daemon does, with the track records from other molecules."""
        config, registry = self.season.config, self.season.registry
        measures = [GDT_TS, *registry.measures]
        plan = plans.make_plan(config, registry, plans.all_methods(config, registry), measures, jury=True)
        plan = plans.with_track_records(replace(plan, takes_any_truth=True), stored_results(config.data))
        return assess(case_of(target_id, lambda: (pool, ()), files), plan)

    async def _learn(self, results: Mapping[str, Result]) -> None:
        await in_own_thread(store_results, self.season.config.data, results)
        self.season.reconfigure(self.season.config)

    def _stored_outcomes(self) -> dict[str, Outcome]:
        catalogue = self.season.catalogue.database
        with catalogue.decoding():
            return {
                target_id: Outcome.model_validate_json(text)
                for target_id, text in evaluations.outcomes(catalogue).items()
                if target_id in self.season.records
            }


def _numbers_of_native(stored: StoredPool) -> list[int]:
    """The models that are the target's native, and so must not vote."""
    pool, file = stored.pool, stored.file.attachments().get(NATIVE)
    try:
        positions = positions_of_native(pool, Native(file)) if file else []
    except InputError:  # the outcome's notes say why the native is not used
        return []
    return [pool.models[position].prediction.number for position in positions]


def _attachment_name(file: RawFile, target: Target) -> str:
    """What kind of file it is. InputError if it is no good as that kind."""
    if QA_FILE.search(file.content):
        submission = read_qa_file(file)
        return f"{QA_FOLDER}{submission.group}/{submission.stage}"
    if file.path.lower().endswith(TABLE_SUFFIXES):
        return TABLE
    if not target.is_complete:
        raise InputError(f"{target.id} has no model to evaluate yet")
    map_native(file, target)
    return NATIVE
