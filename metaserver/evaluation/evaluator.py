"""The daemon's evaluation: each native or table adds to the season's figures and the track records."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from metaserver.errors import Conflict, InputError, MetaserverError, NotFound
from metaserver.evaluation import plans
from metaserver.evaluation.assessment import assess
from metaserver.evaluation.cases import NATIVE, TABLE, case_of
from metaserver.evaluation.imported_results import results_in
from metaserver.evaluation.outcome import GDT_TS, Outcome, usual_truth_of
from metaserver.evaluation.plausibility import contradiction
from metaserver.evaluation.protein_data_bank import code_of, fetch_native
from metaserver.evaluation.schedule import Schedule
from metaserver.evaluation.summary import Evaluation, summarise
from metaserver.evaluation.truth_files import WITHDRAWN, attachment_name, numbers_of_native, read_attachments
from metaserver.net.errors import Unavailable
from metaserver.runtime.background import in_own_thread
from metaserver.runtime.reasons import one_line
from metaserver.runtime.scheduler import Poller
from metaserver.scoring.calibration.track_records import Result, store_results, stored_results
from metaserver.scoring.pool import Pool
from metaserver.season.season import Season
from metaserver.season.stored_pool import StoredPool
from metaserver.season.summary import pool_digest
from metaserver.store import evaluations
from metaserver.store.catalogue import readable_rows
from metaserver.store.records import TargetRecord
from metaserver.structures.files import RawFile
from metaserver.structures.target import Target

log = logging.getLogger(__name__)
TICK = 1  # seconds
FETCHING = "Fetching natives"


class Evaluator:
    def __init__(self, season: Season) -> None:
        self.season = season
        self.outcomes: dict[str, Outcome] = {}  # replaced, never changed, so that a reader needs no lock
        self.failures: dict[str, str] = {}  # target -> why it has no native, or no outcome
        self._schedule = Schedule(season)
        self._summaries: dict[Hashable, Evaluation] = {}
        self._poller: Poller | None = None
        self._lock = asyncio.Lock()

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
        key = (truth, *methods, config.evaluation.bad_below)
        if key not in summaries:
            outcomes = [outcome for _, outcome in sorted(self.outcomes.items())]
            summaries[key] = await in_own_thread(
                summarise, outcomes, methods, truth, config.evaluation.bad_below, {}
            )
        found = summaries[key]
        overlap = await in_own_thread(plans.overlap_notes, config, list(found.targets))
        return replace(found, notes=[*overlap, *found.notes])

    async def take_truth(self, target_id: str, files: Sequence[RawFile]) -> None:
        """Store a native, a table or QA files, and evaluate. If one can't be used, none is kept."""
        live = await self.season.open(target_id)
        named = await in_own_thread(lambda: {attachment_name(file, live.pool): file for file in files})
        if len(named) < len(files):
            raise InputError("send one native, one table, and one QA file for each group and stage")
        async with self._lock:
            await self._evaluate(target_id, named, is_upload=True)

    async def truth_files(self, target_id: str) -> dict[str, str]:
        """The path of each, by its name: `native`, `labels`, or `qa/` with a group and stage."""
        self.season.record(target_id)
        files, _ = await in_own_thread(read_attachments, self.season.config.data, target_id)
        return {name: file.path for name, file in files.items() if not name.startswith(WITHDRAWN)}

    async def withdraw_truth(self, target_id: str, name: str | None = None) -> None:
        """One file or all. They stay stored, but the evaluation and the track records do without them."""
        async with self._lock:
            live, files = await self.season.open(target_id), await self.truth_files(target_id)
            if not (names := [each for each in files if name in (None, each)]):
                raise NotFound(f"{target_id} has no {name or 'truth'} to withdraw")
            # First, so that a crash leaves the files in place and the target due.
            await self._delete_outcome(target_id)
            if {NATIVE, TABLE} & set(names):
                await self._remove_results(target_id)
            for number in await in_own_thread(numbers_of_native, live.stored) if NATIVE in names else ():
                await self.season.exclude(target_id, number, False)  # it may have been a model after all
            for each in names:
                await in_own_thread(
                    live.stored.file.rename_attachment, each, f"{WITHDRAWN}{each}/{files[each]}"
                )
            try:
                await self._evaluate(target_id, {})
            except InputError as error:  # what is left can't be used alone
                self._note_failure(target_id, str(error))

    async def import_results(self, files: Sequence[RawFile]) -> list[str]:
        """Learn track records from tables of other targets. Returns those targets."""
        results = await in_own_thread(lambda: results_in(files, plans.group_names(self.season.config)))
        results = {name: result for name, result in results.items() if name not in self.outcomes}
        await self._add_results(results)
        return list(results)

    async def imported_targets(self) -> list[str]:
        results = await in_own_thread(stored_results, self.season.config.data)
        return sorted(results.targets.keys() - self.outcomes.keys())

    async def withdraw_results(self, target_id: str) -> None:
        if target_id in self.outcomes:
            raise Conflict(f"{target_id} was evaluated here, so withdraw its truth instead")
        if target_id not in await self.imported_targets():
            raise NotFound(f"the track records hold no target {target_id!r}")
        await self._remove_results(target_id)

    async def drop_obsolete_outcomes(self) -> None:
        """Those of targets that were removed, or have another sequence now. Their truth stays stored."""
        for target_id in list(self.outcomes):
            if self._is_obsolete(target_id):
                await self._drop_outcome(target_id)
        for target_id in self.season.removed:
            self.failures.pop(target_id, None)
            self._schedule.forget(target_id)

    def _is_obsolete(self, target_id: str) -> bool:
        if not (outcome := self.outcomes.get(target_id)):
            return False
        summary = self.season.summaries[target_id]
        has_changed = bool(summary.subunits) and summary.pool_digest != outcome.pool_digest
        is_other = has_changed and Target(target_id, summary.subunits).sequence != outcome.sequence
        return is_other or target_id in self.season.removed

    async def _drop_outcome(self, target_id: str) -> None:
        async with self._lock:
            if not self._is_obsolete(target_id):
                return
            await self._remove_results(
                target_id
            )  # first, so that a crash leaves the outcome to be dropped again
            await self._delete_outcome(target_id)

    async def _delete_outcome(self, target_id: str) -> None:
        await in_own_thread(evaluations.delete_outcome, self.season.catalogue.database, target_id)
        self._set_outcome(target_id, None)
        self._schedule.forget(target_id)
        if (record := self.season.records.get(target_id)) and record.state == "evaluated":
            await self.season.update_target(target_id, state="closed")

    async def _sweep(self) -> None:
        await self.drop_obsolete_outcomes()
        for target_id in list(self.season.records):
            record, outcome = self.season.records.get(target_id), self.outcomes.get(target_id)
            if record and self._schedule.is_due(record, outcome, target_id in self.failures):
                await self._attempt(record)

    async def _attempt(self, record: TargetRecord) -> None:
        wait = self._schedule.begin(record)
        try:
            await self._fetch_and_evaluate(record)
        except Exception as error:
            if record.id in self.season.removed:
                return
            if not isinstance(error, MetaserverError) and one_line(error) != self.failures.get(record.id):
                log.error("Evaluating %s failed", record.id, exc_info=error)
            self._note_failure(record.id, one_line(error))
            if isinstance(error, Unavailable):
                self.season.holdups.report(FETCHING, error)
            elif record.id not in self.season.damaged:  # which has an alert of its own
                self.season.holdups.report(f"Evaluating {record.id}", error, record.id)
            self._schedule.end(wait, error)
        else:
            self._schedule.end(wait)

    async def _fetch_and_evaluate(self, record: TargetRecord) -> None:
        files, target = await in_own_thread(read_attachments, self.season.config.data, record.id)
        fetched: dict[str, RawFile] = {}
        failure = None
        if codes := self._codes_to_fetch(record, files):
            try:
                fetched[NATIVE] = await fetch_native(self.season.config.evaluation.pdb_url, codes, target)
            except (InputError, Unavailable) as error:
                failure = error
            if not isinstance(failure, Unavailable):
                self.season.holdups.clear(FETCHING)
        if fetched or NATIVE in files or TABLE in files:
            async with self._lock:
                await self._evaluate(record.id, fetched)
        if isinstance(failure, Unavailable):
            raise Unavailable(f"no native: {failure}")
        self.season.holdups.clear(f"Evaluating {record.id}")
        if failure:
            self._note_failure(record.id, f"no native: {failure}")
        else:
            self.failures.pop(record.id, None)

    def _codes_to_fetch(self, record: TargetRecord, files: Mapping[str, RawFile]) -> list[str]:
        if NATIVE in files or not self.season.config.evaluation.fetch_natives:
            return []
        withdrawn = {code_of(file) for name, file in files.items() if name.startswith(WITHDRAWN + NATIVE)}
        return [code for code in record.pdb_codes if code.lower() not in withdrawn]

    def _note_failure(self, target_id: str, reason: str) -> None:
        if self.failures.get(target_id) != reason:
            log.warning("Evaluating %s: %s", target_id, reason)
        self.failures[target_id] = reason

    def _set_outcome(self, target_id: str, outcome: Outcome | None) -> None:
        others = {name: each for name, each in self.outcomes.items() if name != target_id}
        self.outcomes, self._summaries = others | ({target_id: outcome} if outcome else {}), {}
        self.failures.pop(target_id, None)
        self.season.holdups.clear(f"Evaluating {target_id}")
        self.season.holdups.clear(f"The table of scores of {target_id}")

    async def _evaluate(
        self, target_id: str, new_files: Mapping[str, RawFile], is_upload: bool = False
    ) -> None:
        """Call it with the lock held."""
        stored = (await self.season.open(target_id)).stored
        files = await in_own_thread(stored.file.attachments) | dict(new_files)
        is_checked = is_upload and bool({NATIVE, TABLE} & new_files.keys())
        reason: str | None = None
        if TABLE in files and (is_checked or NATIVE in files):
            others, groups = list(self.season.records), plans.group_names(self.season.config)
            found = await in_own_thread(
                contradiction, files[TABLE], files.get(NATIVE), stored.pool, others, groups
            )
            reason = found.reason if found else None
        if reason and is_checked:
            raise Conflict(f"{reason}, so nothing was stored; if a stored file is the wrong one, withdraw it")
        notes = [f"{reason}, so the native is the truth"] if reason else []
        usable = {name: file for name, file in files.items() if not (reason and name == TABLE)}
        outcome = await in_own_thread(self._assess_and_store, stored, usable, new_files, notes)
        if outcome is None:
            return
        for number in set(await in_own_thread(numbers_of_native, stored)) - stored.excluded:
            await self.season.exclude(target_id, number)
        self._set_outcome(target_id, outcome)
        if reason:  # the native came from the PDB, and no one was there to be refused
            self.season.holdups.report(
                f"The table of scores of {target_id}", f"{reason}; withdraw one", target_id
            )
        await self._add_results({target_id: outcome.result()})
        # Last, so that a crash before it leaves the target due.
        if self.season.record(target_id).state == "closed":
            await self.season.update_target(target_id, state="evaluated")
        self.season.events.publish(target_id)

    def _assess_and_store(
        self,
        stored: StoredPool,
        files: Mapping[str, RawFile],
        new_files: Mapping[str, RawFile],
        notes: list[str],
    ) -> Outcome | None:
        file, target_id, digest, outcome = stored.file, stored.record.id, pool_digest(stored.pool), None
        if NATIVE in files or TABLE in files:
            outcome = self._assess(target_id, stored.pool, files)
            outcome = outcome.model_copy(update={"pool_digest": digest, "notes": [*notes, *outcome.notes]})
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
        plan = replace(plan, takes_any_truth=True, checks_tables=False)  # `_evaluate` has checked
        plan = plans.with_track_records(plan, stored_results(config.data))
        return assess(case_of(target_id, lambda: (pool, ()), files), plan)

    async def _add_results(self, results: Mapping[str, Result]) -> None:
        await in_own_thread(store_results, self.season.config.data, results)
        self.season.reconfigure(self.season.config)

    async def _remove_results(self, target_id: str) -> None:
        await in_own_thread(store_results, self.season.config.data, {}, without=target_id)
        self.season.reconfigure(self.season.config)
        self._schedule.repeat(self.outcomes)  # they were ranked with those records

    def _stored_outcomes(self) -> dict[str, Outcome]:
        rows = readable_rows(
            self.season.catalogue.database, "evaluations", "outcome", Outcome, is_derived=True
        )
        return {target_id: outcome for target_id, outcome in rows if target_id in self.season.summaries}
