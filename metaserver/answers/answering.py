"""Acknowledges each query, answers it early, and improves on the answer until the margin."""

from __future__ import annotations

import asyncio
import logging
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from metaserver.answers.alerts import Alerts
from metaserver.answers.composing import Part, compose
from metaserver.answers.letters import Drafts
from metaserver.answers.qa_pools import fetch_members
from metaserver.answers.register import Register
from metaserver.answers.timetable import Timetable, halfway
from metaserver.collection.collector import Collector
from metaserver.config.answers import Organiser
from metaserver.errors import InputError, MetaserverError, PluginFailed, TargetRemapped
from metaserver.runtime.background import CoalescingTasks, in_own_thread
from metaserver.runtime.reasons import one_line
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.request import RankRequest
from metaserver.season.season import Season
from metaserver.store.outbox import Letter
from metaserver.store.queries import Progress, Query, SentPart
from metaserver.store.records import now
from metaserver.wording import in_utc

log = logging.getLogger(__name__)
FALLBACK_METHOD = "refall"  # it needs one similarity and nothing else
REST_AFTER_FAILURE = timedelta(seconds=30)


class Answering:
    """What is due follows from the stored query and the clock alone, so downtime skips nothing."""

    def __init__(self, season: Season, collector: Collector, register: Register, alerts: Alerts) -> None:
        self.season, self.collector, self.register, self.alerts = season, collector, register, alerts
        self.problems: dict[str, str] = {}  # by query: why its last step failed
        self._resting: dict[str, datetime] = {}
        self._first_tried: dict[str, datetime] = {}
        self._looked: dict[str, datetime] = {}
        self._busy: set[str] = set()
        self._chores = CoalescingTasks()
        self._downloads = asyncio.Semaphore(2)  # each archive is held in memory

    def dispatch(self) -> None:
        for query in self.register.queries.values():
            if query.id not in self._busy and self._needs_work(query):
                self._busy.add(query.id)
                self._chores.request(query.id, partial(self._work_on, query.id))

    def stop(self) -> None:
        self._chores.cancel()

    def timetable(self, query: Query) -> Timetable:
        return Timetable.of(query, self.season.records.get(query.target), self.season.config.answers)

    def is_live(self, query: Query) -> bool:
        target = self.season.records.get(query.target)
        return not (target and target.cancelled) and now() < self.timetable(query).deadline

    def may_improve(self, query: Query) -> bool:
        """Whether an answer that has been given can be followed by another."""
        is_final = self._progress(query).final_for == self.timetable(query).deadline
        return (
            query.kind == "TS" and self._organiser(query).provisional and self.is_live(query) and not is_final
        )

    def _progress(self, query: Query) -> Progress:
        """What a dry run wrote doesn't count as sent."""
        dry_run = self.season.config.answers.send == "dry-run"
        return query.progress if query.progress.dry_run == dry_run else Progress(dry_run=dry_run)

    def _organiser(self, query: Query) -> Organiser:
        return getattr(self.season.config.answers, query.organiser)

    def _needs_work(self, query: Query) -> bool:
        if not self.is_live(query) or now() < self._resting.get(query.id, query.received):
            return False
        return self._lacks_archive(query) or self._is_unacknowledged(query) or self._is_answer_due(query)

    def _lacks_archive(self, query: Query) -> bool:
        return bool(query.archive) and not query.members

    def _is_unacknowledged(self, query: Query) -> bool:
        is_sending = self.season.config.answers.send != "off"
        return is_sending and self._organiser(query).acknowledge and not self._progress(query).acknowledged

    def _is_answer_due(self, query: Query) -> bool:
        answers, progress, times = self.season.config.answers, self._progress(query), self.timetable(query)
        summary = self.season.summaries.get(query.pool)
        if answers.send == "off" or summary is None or (progress.answered and not self.may_improve(query)):
            return False
        if query.kind == "QA":
            return bool(query.members)
        if now() >= times.final:
            return True
        if progress.answered:
            last = max(progress.answered, self._looked.get(query.id, progress.answered))
            return now() >= last + timedelta(minutes=answers.resend_minutes)
        jobs = self.collector.jobs_of(query.pool)
        all_are_in = bool(jobs) and not any(job.is_active for job in jobs)
        return summary.models > 0 and (all_are_in or (self.may_improve(query) and now() >= times.provisional))

    async def _work_on(self, query_id: str) -> None:
        query = self.register.queries[query_id]
        try:
            if self._is_unacknowledged(query):
                await self._acknowledge(query)
            elif self._lacks_archive(query):
                await self._fetch_archive(query)
            else:
                await self._answer(query)
            self.problems.pop(query_id, None)
        except TargetRemapped:
            pass  # it is still due at the next look
        except Exception as error:
            await self._note_failure(query, error)
        finally:
            self._busy.discard(query_id)

    async def _note_failure(self, query: Query, error: Exception) -> None:
        rest = REST_AFTER_FAILURE
        if self._lacks_archive(query):
            rest = timedelta(seconds=self.season.config.queries.download_retry_interval)
        self._resting[query.id] = now() + min(rest, (self.timetable(query).deadline - now()) / 4)
        reason = one_line(error)
        if reason != self.problems.get(query.id) and not isinstance(error, MetaserverError):
            log.error("Answering %s failed", query.target, exc_info=error)
        self.problems[query.id] = reason
        text = f"The {query.kind} answer for {query.target} is held up, and will be tried again: {reason}"
        await self.alerts.raise_once(f"held up {query.id}", text, query.target)

    async def _acknowledge(self, query: Query) -> None:
        organiser, drafts = self._organiser(query), Drafts(self.season.config.mail)
        # A rehearsal with the operator's own reply address must not reach the organiser.
        is_real = organiser.acknowledge_to and _domain(organiser.acknowledge_to) == _domain(query.reply_to)
        to = organiser.acknowledge_to if is_real else query.reply_to
        letter = self._letter(query, organiser.acknowledge_subject, kind="acknowledgement", to=to)
        drafts.add_mail(letter, f"The query on {query.target} was received at {in_utc(query.received)}.\n")
        await self._post(query, drafts, acknowledged=True)

    async def _fetch_archive(self, query: Query) -> None:
        async with self._downloads:
            members = await fetch_members(self.season, query)
        await self.register.record(query.model_copy(update={"members": members}))

    async def _answer(self, query: Query) -> None:
        config, times, started = self.season.config, self.timetable(query), now()
        ranking = await self._ranking(query)
        # After downtime, scoring still gets half of the time that is left.
        hurry = max(times.hurry, halfway(self._first_tried.setdefault(query.id, started), times.deadline))
        if not ranking.scored or (ranking.pending_pairs and now() < hurry):
            return
        parts = await in_own_thread(compose, query, ranking, config)
        if config is not self.season.config:
            return  # it was reloaded meanwhile, and sending may be off by now
        self._looked[query.id] = now()
        is_final, sent = started >= times.final, self._parts_delivered(query)
        news = {
            number: part
            for number, part in enumerate(parts, 1)
            if number not in sent
            or part.models != sent[number].models
            or (is_final and part.as_sent != sent[number])
        }
        if news or is_final:
            await self._post_answer(query, news, times.deadline if is_final else None)

    def _parts_delivered(self, query: Query) -> dict[int, SentPart]:
        """Or on their way. One that failed goes out again with the next answer."""
        lost = {letter.part for letter in self.register.undelivered(query)}
        return {number: part for number, part in self._progress(query).parts.items() if number not in lost}

    async def _ranking(self, query: Query) -> Ranking:
        live = await self.season.open(query.pool)
        try:
            ranking = await live.ranking()
            if query.kind == "QA" and ranking.full_score is None:
                reason = "its scores don't run from 0 to 1"
            elif ranking.scored or ranking.pending_pairs or not ranking.entries:
                return ranking
            else:
                reason = "it scores none of the models"
        except (PluginFailed, InputError) as error:
            reason = str(error)
        text = f"{query.target} is answered by {FALLBACK_METHOD}, not by scoring.method: {reason}"
        await self.alerts.raise_once(f"fallback {query.id}", text, query.target)
        return await live.ranking(RankRequest(FALLBACK_METHOD))

    async def _post_answer(self, query: Query, news: dict[int, Part], final_for: datetime | None) -> None:
        drafts, progress = Drafts(self.season.config.mail), self._progress(query)
        for number, part in news.items():
            subject = self._organiser(query).subject
            letter = self._letter(query, subject, kind="answer", to=query.reply_to, part=number)
            drafts.add_mail(letter, part.text, part.attachments)
        drafts.letters += [
            letter.model_copy(update={"state": "superseded"})
            for letter in self.register.answers_to(query)
            if letter.state == "queued" and letter.part in news
        ]
        parts = progress.parts | {number: part.as_sent for number, part in news.items()}
        answered = now() if news else progress.answered
        await self._post(query, drafts, parts=parts, answered=answered, final_for=final_for)

    def _letter(self, query: Query, subject: str, **fields: Any) -> Letter:
        answers = self.season.config.answers
        return Letter(
            channel="disk" if answers.send == "dry-run" else "mail",
            subject=subject.format(target=query.target, server=answers.server_name),
            target=query.target,
            query=query.id,
            **fields,
        )

    async def _post(self, query: Query, drafts: Drafts, **changes: Any) -> None:
        updated = query.model_copy(update={"progress": self._progress(query).model_copy(update=changes)})
        await self.register.record(updated, *drafts.letters, contents=drafts.contents)


def _domain(address: str) -> str:
    return address.rpartition("@")[2].lower()
