"""A season in a minute or two: a real daemon, real mail servers, and partners that misbehave."""

import asyncio
import signal
import time
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import cycle, islice
from urllib.parse import urlencode

import psutil
import tomli_w

from metaserver.store.layout import target_path
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import RawFile
from metaserver.testing.partners import LoopbackPartner
from metaserver.testing.pools import simulated_pool
from tests.support import mail, organisers
from tests.support.collecting import host_of
from tests.support.daemon import Daemon

SECRET = "the-secret-query-path"
# Name -> how the partner behaves. These take turns, and prompt ones fill half of the places.
TROUBLES = {
    "mail": None,
    "slow": {"slow": 0.3, "first_after": 1},
    "limited": {"min_gap": 0.02},
    "flaky": {},  # down for a while
    "down": {"down": True},
    "pending": {"pending_for_ever": True},
    "rubbish": {"rubbish": True},
}
FRUITLESS = ("down", "pending", "rubbish")
QA_EVERY = 10
RESTARTS = {0.15: signal.SIGKILL, 0.3: signal.SIGTERM}  # by the share of targets released


@dataclass(frozen=True)
class Plan:
    targets: int
    partners: int
    gap: float  # seconds between releases
    window: float  # seconds from a query to its deadline
    slack: float = 0  # further seconds for a busy machine; what is left of them once all is answered is cut


@dataclass(frozen=True)
class Usage:
    released: int
    memory_mb: float
    descriptors: int


@dataclass
class Outcome:
    offered: Counter = field(default_factory=Counter)  # by target and partner
    stored: Counter = field(default_factory=Counter)
    deadlines: dict = field(default_factory=dict)  # by target and kind
    arrivals: dict = field(default_factory=lambda: defaultdict(list))  # of answers, by the same
    last_models: dict = field(default_factory=lambda: defaultdict(set))  # the numbers that CASP holds
    repeated_mails: int = 0
    usage: list = field(default_factory=list)  # since the last restart
    open_targets: list = field(default_factory=list)  # their files, at the end

    @property
    def spare_seconds(self):
        """From the last mail of each answer to its deadline; negative if it was late or never came."""
        return {
            key: deadline - max(self.arrivals[key], default=float("inf"))
            for key, deadline in self.deadlines.items()
        }

    def faults(self):
        five = {1, 2, 3, 4, 5}
        found = {
            "models lost": list(self.offered - self.stored),
            "models doubled": list(self.stored - self.offered),
            "answers late or missing": [key for key, spare in self.spare_seconds.items() if spare < 0],
            "answers without five models": [name for name, held in self.last_models.items() if held != five],
            "files left open": self.open_targets,
        }
        return {fault: cases for fault, cases in found.items() if cases}


@dataclass
class PostOffice(mail.Smtp):
    """Notes when each mail came, and answers those for partners that work by mail."""

    imap: mail.Imap = None
    models: dict = field(default_factory=dict)  # by address, then target
    times: list = field(default_factory=list)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        answer = await super().handle_DATA(server, session, envelope)
        self.times.append(time.time())
        query = self.received[-1]
        for file in self.models.get(query["To"], {}).get(query["Subject"][:5], ()):
            reply = mail.new_mail("Attached.", query["Subject"], query["To"], attachments=[file])
            await asyncio.to_thread(self.imap.deliver, reply)
        return answer


class CompressedSeason:
    def __init__(self, folder, plan):
        self.folder, self.plan, self.outcome = folder, plan, Outcome()
        self.pools = {
            f"T{1000 + number}": simulated_pool(plan.partners, plan.partners, 40 + number % 20, seed=number)
            for number in range(plan.targets)
        }
        troubled = max(len(TROUBLES), plan.partners // 2)
        kinds = [*islice(cycle(TROUBLES), troubled), *["prompt"] * (plan.partners - troubled)]
        self.kinds = {f"{kind}{index}": kind for index, kind in enumerate(kinds)}
        self.partners = {}

    async def run(self):
        async with AsyncExitStack() as stack:
            self.site = await stack.enter_async_context(organisers.running_site())
            self.imap = mail.Imap(stack.enter_context(mail.running_imap()), "INBOX")
            self.post = stack.enter_context(mail.running_smtp(PostOffice(imap=self.imap)))
            config = self._config(await self._start_partners(stack))
            environment = {mail.PASSWORD_VARIABLE: mail.PASSWORD, "QUERY_SECRET": SECRET}
            self.daemon = Daemon(self.folder, config, environment=environment)
            await asyncio.to_thread(self.daemon.start)
            stack.push_async_callback(asyncio.to_thread, self.daemon.stop)
            await asyncio.to_thread(self._warm_up)
            await self._release_targets()
            await self._wait_for_the_end()
        self._read_mail()
        self._count_models()
        return self.outcome

    async def _start_partners(self, stack):
        sections = {}
        for index, (name, kind) in enumerate(self.kinds.items()):
            models = {
                target: [RawFile(f"{name}_TS1", pool.files[index].content)]
                for target, pool in self.pools.items()
            }
            if kind not in FRUITLESS:
                self.outcome.offered.update((target, name) for target in models)
            if kind == "mail":
                self.post.models[f"{name}@example.net"] = models
                sections[name] = {"kind": "classic", "to": f"{name}@example.net", "backoff": 0.2}
            else:
                partner = LoopbackPartner(models, **TROUBLES.get(kind, {}))
                self.partners[name] = await stack.enter_async_context(partner)
                # The limited partner is given its own rate, which jitter then breaks now and then.
                rate = {"requests_per_minute": 2000} if kind == "limited" else {}
                sections[name] = partner.section(poll_interval=1, concurrency=4, **rate)
        return sections

    def _config(self, partners):
        minutes = self.plan.window / 60
        hours = (self.plan.window + self.plan.slack) / 3600
        casp = {
            "reply_addresses": [organisers.DOMAIN],
            "acknowledge_to": organisers.ACKNOWLEDGEMENTS,
            "hours": hours,
            "qa_hours": hours,
        }
        pace = {
            "provisional_minutes": minutes / 20,
            "resend_minutes": minutes / 5,
            "margin_minutes": minutes / 3,
        }
        queries = {
            "secret": {"env": "QUERY_SECRET"},
            "senders": [organisers.SENDER],
            "download_hosts": [host_of(self.site.url)],
        }
        section = mail.mail_section(self.post, self.imap)
        section["imap"]["poll_interval"] = 0.5
        answers = {"send": "mail", "casp": casp, **pace}
        return tomli_w.dumps({"partners": partners, "mail": section, "queries": queries, "answers": answers})

    def _warm_up(self):
        """Compiling the kernels takes a first start longer than a whole deadline does here."""
        pool = simulated_pool(4, 2, 40)
        self.daemon.add_target("warm", pool.sequence, deadline="2020-01-01T00:00Z")
        self.daemon.upload("warm", pool.files)
        self.daemon.ranking("warm")
        self.daemon.get("/api/targets/warm/ts")

    async def _release_targets(self):
        restarts = {int(share * self.plan.targets): how for share, how in RESTARTS.items()}
        for number, (target, pool) in enumerate(self.pools.items()):
            fields = {"TARGET-NAME": target, "SEQUENCE": pool.sequence, "REPLY-E-MAIL": organisers.MODELS}
            await asyncio.to_thread(self._ask, "TS", fields, ("GET", "POST", "mail")[number % 3])
            if number % QA_EVERY == 0:
                members = [*pool.files, RawFile("broken_TS1", b"no atoms")]
                archive = self.site.publish_archive(f"{target}.tar.gz", members)
                await asyncio.to_thread(self._ask, "QA", fields | {"TARBALL_LOCATION": archive}, "POST")
            for name, partner in self.partners.items():
                if self.kinds[name] == "flaky":
                    partner.down = number % 20 in (2, 3)
            await asyncio.sleep(self.plan.gap)
            if how := restarts.get(number):
                await asyncio.to_thread(self.daemon.stop, how)
                await asyncio.to_thread(self.daemon.start)
            if number > max(restarts):
                self._measure(number + 1)

    def _ask(self, kind, fields, way):
        asked, path = time.time(), f"/query/{SECRET}"
        if way == "mail":
            asked = int(asked)  # a mail's date has whole seconds
            self.imap.deliver(organisers.query_mail(fields, sent=datetime.fromtimestamp(asked).astimezone()))
        elif way == "GET":
            assert self.daemon.request(f"{path}?{urlencode(fields)}", token=None)[0] == 200
        else:
            assert self.daemon.request(path, urlencode(fields).encode(), token=None)[0] == 200
        self.outcome.deadlines[fields["TARGET-NAME"], kind] = asked + self.plan.window + self.plan.slack

    def _measure(self, released):
        process = psutil.Process(self.daemon.process.pid)
        self.outcome.usage.append(Usage(released, process.memory_info().rss / 1e6, process.num_fds()))

    async def _wait_for_the_end(self):
        """Every target closes, and gives up its file."""
        process = psutil.Process(self.daemon.process.pid)
        while time.time() < max(self.outcome.deadlines.values()):
            if self.plan.slack and await asyncio.to_thread(self._cut_deadlines):
                break
            await asyncio.sleep(0.5)
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                while files := self._files_of_closed_targets(process):
                    self.outcome.open_targets = files
                    await asyncio.sleep(0.2)
                self.outcome.open_targets = []
        self._measure(self.plan.targets)

    def _files_of_closed_targets(self, process):
        paths = [file.path for file in process.open_files() if "/targets/" in file.path]
        # A QA query's deadline can't be cut.
        return [path for path in paths if not (self.plan.slack and "-QA" in path)]

    def _cut_deadlines(self):
        """Only once the fruitless partners alone are awaited, and every answer has left in full."""
        status = self.daemon.get("/api/status")
        awaited = {self.kinds[name] for target in status["targets"] for name in target["awaited"]}
        letters = self.daemon.get("/api/outbox")["letters"]
        sent = {(each["query"], each["part"]) for each in letters if each["part"] and each["state"] == "sent"}
        expected = sum(5 if kind == "TS" else 1 for _, kind in self.outcome.deadlines)
        if awaited.difference(FRUITLESS) or len(sent) < expected:
            return False
        for target in self.pools:
            change = {"deadline": datetime.now().astimezone().isoformat()}
            assert (
                self.daemon.request(f"/api/targets/{target}?confirm=true", change, method="PATCH")[0] == 200
            )
        return True

    def _read_mail(self):
        answers = [
            (arrival, answer)
            for arrival, answer in zip(self.post.times, self.post.received, strict=True)
            if answer["To"] == organisers.MODELS
        ]
        self.outcome.repeated_mails = len(answers) - len({answer["Message-ID"] for _, answer in answers})
        for arrival, answer in answers:
            text = answer.get_content()
            if text.startswith("PFRMAT QA"):
                target, rows = organisers.read_qa(text)
                assert set(rows) == {"broken_TS1", *(file.path for file in self.pools[target].files)}
            else:
                target, models = organisers.read_ts(text)
                self.outcome.last_models[target].update(models)
            self.outcome.arrivals[target, text.split()[1]].append(arrival)

    def _count_models(self):
        for target in self.pools:
            file = TargetFile(target_path(self.daemon.data, target))
            self.outcome.stored.update((target, one.server) for one in file.predictions(file.score_files()))
            file.database.close()
