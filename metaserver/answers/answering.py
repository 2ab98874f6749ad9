"""Takes each query's next action: acknowledges it, fetches its archive, or answers it."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from metaserver.answers.alerts import Alerts
from metaserver.answers.archives import Archives
from metaserver.answers.composing import Part, compose
from metaserver.answers.outbox import mail_content
from metaserver.answers.state import Moment, QueryState, TargetFacts, halfway
from metaserver.collection.collector import Collector
from metaserver.errors import Conflict, InputError, MetaserverError, PluginFailed, TargetRemapped
from metaserver.runtime.background import CoalescingTasks, in_own_thread
from metaserver.runtime.backoff import Backoff
from metaserver.runtime.clock import monotonic, now
from metaserver.runtime.reasons import one_line
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.request import RankRequest
from metaserver.season.season import Season
from metaserver.store.database import DamagedFile
from metaserver.store.outbox import Message, OutboxStore
from metaserver.store.queries import Query
from metaserver.store.records import TargetRecord
from metaserver.wording import count, in_utc, some_of

log = logging.getLogger(__name__)
FALLBACK_METHOD = "refall"  # it needs one similarity and nothing else
WAIT_AFTER_FAILURE = 30  # seconds


@dataclass(slots=True)
class _Work:
    """What is known of a query in memory only. Its times are on the monotonic clock."""

    received: float
    answered: float
    models_changed: float
    models: int
    is_busy: bool = False
    failure: str | None = None
    backoff: Backoff = field(default_factory=Backoff)
    first_tried: datetime | None = None
    pending_pairs: int = 0


class _Finished(NamedTuple):
    """A query that has nothing left to do, for as long as these records stay the same."""

    query: Query
    target: TargetRecord | None
    pool: TargetRecord | None
    deadline: datetime


class Answering:
    def __init__(self, season: Season, collector: Collector, store: OutboxStore, alerts: Alerts) -> None:
        self.season, self.collector, self.store, self.alerts = season, collector, store, alerts
        self._archives = Archives(season, store)
        self._work: dict[str, _Work] = {}
        self._finished: dict[str, _Finished] = {}
        self._tasks = CoalescingTasks()

    def state_of(self, query: Query) -> QueryState:
        season, jobs = self.season, self.collector.jobs_of(query.pool)
        models = season.summaries[query.pool].models if query.pool in season.summaries else 0
        work = self._work_on(query, models)
        target = TargetFacts(
            self._record(query.target),
            models,
            awaited=[self._name_of(job.partner) for job in jobs if job.is_active],
            has_jobs=any(job.state != "skipped" for job in jobs),
            failure=work.failure or season.damaged.get(query.pool),
            is_removed=query.target in season.removed or query.pool in season.removed,
        )
        starts = work.received, work.answered, work.models_changed
        moment = Moment(now(), *(timedelta(seconds=monotonic() - start) for start in starts))
        return QueryState(query, target, self.store.answers_to(query.id), moment, season.config.answers)

    def unfinished(self) -> list[QueryState]:
        """Leaves out most of a season's queries, so that regular work doesn't grow with it."""
        return [self.state_of(each) for each in self.store.queries.values() if not self._is_finished(each)]

    def finish(self, state: QueryState) -> None:
        """Leave a query out of `unfinished` from now on, if it is over and its pool is closed."""
        query, pool = state.query, self._record(state.query.pool)
        is_pool_open = pool and pool.is_open and not pool.removed
        if not (state.is_live or is_pool_open or self._work[query.id].is_busy):
            self._finished[query.id] = _Finished(query, state.target.record, pool, state.deadline)
            self.season.holdups.clear(_name_of_work(query))

    async def dispatch(self) -> None:
        for state in self.unfinished():
            query, work = state.query, self._work[state.query.id]
            if work.is_busy:
                continue
            if state.action is None:
                work.failure = None if state.is_live else work.failure  # it explains a miss
                self.season.holdups.clear(_name_of_work(query))
            elif not work.backoff.is_waiting:
                work.is_busy = True
                self._tasks.request(query.id, partial(self._act, query.id))

    async def answer_now(self, query: Query) -> None:
        """With the models that have come. The timetable goes on afterwards."""
        state = self.state_of(query)
        if reason := state.why_not_now:
            raise Conflict(f"the {query.kind} query on {query.target} can't be answered: {reason}")
        self._work[query.id].backoff.reset()
        await self._save_progress(state, is_requested=True)

    def stop(self) -> None:
        self._tasks.cancel()

    def _is_finished(self, query: Query) -> bool:
        """A changed record, or a clock that is set back, may open it again."""
        was = self._finished.get(query.id)
        return (
            was is not None
            and was.query is query
            and was.target is self._record(query.target)
            and was.pool is self._record(query.pool)
            and was.deadline < now()
        )

    def _record(self, target_id: str) -> TargetRecord | None:
        return self.season.records.get(target_id) or self.season.removed.get(target_id)

    def _name_of(self, partner: str) -> str:
        """A query waits even for a paused partner, which may be resumed in time."""
        return f"{partner} (paused)" if self.collector.is_paused(partner) else partner

    def _work_on(self, query: Query, models: int) -> _Work:
        if query.id not in self._work:
            starts = map(_on_monotonic_clock, (query.received, query.progress.answered or query.received))
            self._work[query.id] = _Work(next(starts), next(starts), monotonic(), models)
        if (work := self._work[query.id]).models != models:
            work.models, work.models_changed = models, monotonic()
        return work

    async def _act(self, query_id: str) -> None:
        state, work = self.state_of(self.store.queries[query_id]), self._work[query_id]
        try:
            if state.action == "acknowledge":
                await self._acknowledge(state)
            elif state.action == "fetch":
                await self._archives.fetch(state.query)
            elif state.action == "answer":
                await self._answer(state, work)
            if work.failure:
                work.failure = None
                self.season.holdups.clear(_name_of_work(state.query))
        except TargetRemapped:
            pass  # it is still due at the next check
        except Exception as error:
            await self._note_failure(state, work, error)
        finally:
            work.is_busy = False

    async def _note_failure(self, state: QueryState, work: _Work, error: Exception) -> None:
        query, reason = state.query, one_line(error)
        download_wait = self.season.config.queries.download_retry_interval
        wait = download_wait if state.action == "fetch" else WAIT_AFTER_FAILURE
        work.backoff.failed(min(wait, (state.deadline - now()).total_seconds() / 4))
        is_new, is_other = work.failure is None, reason != work.failure
        if is_other and not isinstance(error, MetaserverError):
            log.error("Answering %s failed", query.target, exc_info=error)
        work.failure = reason
        self.season.holdups.report(_name_of_work(query), reason, query.pool)
        if is_new:  # a hold-up's own alert comes a minute later, perhaps too late
            await self.alerts.raise_holdup(_name_of_work(query), reason, query.target)

    async def _acknowledge(self, state: QueryState) -> None:
        query, organiser = state.query, state.organiser
        # A rehearsal with the operator's own reply address must not reach the organiser.
        is_real = organiser.acknowledge_to and _domain(organiser.acknowledge_to) == _domain(query.reply_to)
        to = organiser.acknowledge_to if is_real else query.reply_to
        message = self._message(query, organiser.acknowledge_subject, kind="acknowledgement", to=to)
        text = f"The query on {query.target} was received at {in_utc(query.received)}.\n"
        self.store.queue(message, mail_content(self.season.config.mail, message, text))
        await self._save_progress(state, acknowledged=True)

    async def _answer(self, state: QueryState, work: _Work) -> None:
        query, config = state.query, self.season.config
        ranking = await self._ranking(query)
        self._watch_scoring(query, work, ranking.pending_pairs)
        # After downtime, scoring still gets half of the time that is left.
        work.first_tried = work.first_tried or state.now.time
        cutoff = max(state.scoring_cutoff, halfway(work.first_tried, state.deadline))
        if not ranking.scored or (ranking.pending_pairs and now() < cutoff):
            return
        parts, damaged = await in_own_thread(compose, query, ranking, config)
        if damaged:
            text = f"The answer for {query.target} passes over {some_of(damaged)}: the stored text is damaged"
            await self.alerts.raise_once(f"damaged {query.id} {min(damaged)}", text, query.target)
        if config is self.season.config:  # after a reload, sending may be off
            work.answered = monotonic()
            await self._queue_answer(query.id, parts, is_final=state.now.time >= state.final)

    def _watch_scoring(self, query: Query, work: _Work, pending_pairs: int) -> None:
        """Scoring that goes on is no hold-up, however long it takes."""
        if pending_pairs and pending_pairs == work.pending_pairs:
            why = f"scoring makes no progress, with {count(pending_pairs, 'pair')} left"
            self.season.holdups.report(_name_of_work(query), why, query.pool)
        elif not work.failure:
            self.season.holdups.clear(_name_of_work(query))
        work.pending_pairs = pending_pairs

    async def _ranking(self, query: Query) -> Ranking:
        live = await self.season.open(query.pool)
        try:
            ranking = await live.ranking()
            if query.kind == "QA" and ranking.full_score is None:
                reason = "its scores don't run from 0 to 1"
            elif ranking.scored or ranking.pending_pairs or not ranking.entries:
                return ranking
            reason = "it scores none of the models"
        except (PluginFailed, InputError, DamagedFile) as error:
            reason = str(error)
        text = f"{query.target} is answered by {FALLBACK_METHOD}, not by scoring.method: {reason}"
        await self.alerts.raise_once(f"fallback {query.id}", text, query.target)
        return await live.ranking(RankRequest(FALLBACK_METHOD))

    async def _queue_answer(self, query_id: str, parts: list[Part], is_final: bool) -> None:
        state = self.state_of(self.store.queries[query_id])
        query, sent, numbered = state.query, state.delivered, dict(enumerate(parts, 1))
        counts_confidence = is_final or state.progress.is_requested
        changed = {
            number: part
            for number, part in numbered.items()
            if number not in sent
            or part.as_sent.texts != sent[number].texts
            or (counts_confidence and part.as_sent != sent[number])
        }
        if not (changed or counts_confidence or len(parts) < len(state.progress.parts)):
            return
        drafts = []
        for number, part in changed.items():
            fields = {"kind": "answer", "to": query.reply_to, "part": number, "models": part.models}
            message = self._message(query, state.organiser.subject, **fields)
            drafts.append(
                (message, mail_content(self.season.config.mail, message, part.text, part.attachments))
            )
        for earlier in state.messages:
            if earlier.state == "queued" and (earlier.part in changed or earlier.part not in numbered):
                self.store.put(replace(earlier, state="superseded"))
        for draft in drafts:
            self.store.queue(*draft)
        await self._save_progress(
            state,
            parts={
                number: (changed[number].as_sent if number in changed else sent[number])
                for number in numbered
            },
            answered=now() if changed else state.progress.answered,
            final_for=state.deadline if is_final else None,
            is_requested=False,
        )

    def _message(self, query: Query, subject: str, **fields: Any) -> Message:
        answers = self.season.config.answers
        return Message(
            channel="disk" if answers.send == "dry-run" else "mail",
            subject=subject.format(target=query.target, server=answers.server_name),
            target=query.target,
            query=query.id,
            **fields,
        )

    async def _save_progress(self, state: QueryState, **changes: Any) -> None:
        """In one transaction with the mails that were just queued."""
        progress = state.progress.model_copy(update=changes)
        await self.store.record(state.query.model_copy(update={"progress": progress}))


def _name_of_work(query: Query) -> str:
    return f"The {query.kind} answer for {query.target} to {query.reply_to}"


def _on_monotonic_clock(past: datetime) -> float:
    return monotonic() - max(0, (now() - past).total_seconds())


def _domain(address: str) -> str:
    return address.rpartition("@")[2].lower()
