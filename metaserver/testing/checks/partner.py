"""The contract of a partner."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import timedelta
from functools import partial
from inspect import iscoroutinefunction
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from metaserver.collection.connection import PluginConnection
from metaserver.config.mail import MailSection
from metaserver.config.partners import PartnerSetup
from metaserver.hookspecs import Feed, Job, Offer, Partner, PartnerSettings, RawFile, Reply, Target, TryLater
from metaserver.net.smtp import Mailer
from metaserver.runtime.clock import now
from metaserver.structures.files import Receipt
from metaserver.structures.model import Model
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.testing.checks.rules import Trial, require_texts
from metaserver.testing.partners import LoopbackPartner

PAUSE = 0.05  # seconds between polls
RESULTS = "Each call is made on a new instance, as after a restart: keep what `poll` needs in the ticket."


def check_declarations(kind: type[Partner]) -> None:
    trial = Trial(getattr(kind, "name", repr(kind)), "its class")
    is_class = isinstance(kind, type) and issubclass(kind, Partner)
    trial.require(is_class, "declarations", "pass the `Partner` subclass itself, not an instance.")
    require_texts(trial, kind, "description")
    trial.require(
        issubclass(kind.Settings, PartnerSettings),
        "declarations",
        "derive `Settings` from `PartnerSettings`.",
    )
    for call in ("submit", "poll", "cancel", "sweep"):
        if hasattr(kind, call):
            trial.require(
                iscoroutinefunction(getattr(kind, call)), "declarations", f"write `async def {call}`."
            )


async def check_partner(
    kind: type[Partner],
    settings: Mapping[str, Any],
    target: Target,
    *,
    server: LoopbackPartner | None = None,
    patience: float = 60,
) -> list[Model]:
    """Take one target to its end and return its models, or raise `ContractBroken`.

    It really calls what `settings` name, for up to `patience` seconds. Given the `server` that they name,
    it also tries an outage. It has no mailbox.
    """
    check_declarations(kind)
    trial = Trial(kind.name, f"target {target.id}")
    with trial.calling("Pass the keys of its config section, without `kind`."):
        setup = PartnerSetup(kind.name, kind, kind.Settings.model_validate(settings))
    with TemporaryDirectory(prefix="metaserver-") as folder:
        runner = _Runner(trial, setup, target, Path(folder))
        if server:
            await runner.check_outage(server)
        with trial.calling(RESULTS):
            try:
                await asyncio.wait_for(
                    runner.sweep() if issubclass(kind, Feed) else runner.run_job(), patience
                )
            except TimeoutError:
                trial.require(False, "endings", f"no end within {patience:g} s. Return `done=True` at last.")
    found = find_predictions(runner.files.values())
    reading = map_predictions(found.predictions, target)
    reasons = [f"{receipt.path}: {receipt.detail}" for receipt in found.receipts + reading.receipts]
    trial.require(
        reading.models, "models", f"none of the target came ({'; '.join(reasons[:3]) or 'no files'})."
    )
    return reading.models


class _Runner:
    """The core's part in one job, without retries or a store."""

    def __init__(self, trial: Trial, setup: PartnerSetup, target: Target, data: Path) -> None:
        self.trial = trial
        self.connect = partial(PluginConnection, setup, data, Mailer(MailSection()))
        self.job = Job(
            target=target, token=f"job{0:016}", folder=data / "job", deadline=now() + timedelta(days=1)
        )
        self.files: dict[str, RawFile] = {}

    async def run_job(self) -> None:
        async with self._fresh_partner() as partner:
            done = self._take(await partner.submit(self.job))
        while not done:
            await asyncio.sleep(PAUSE)
            async with self._fresh_partner() as partner:
                done = self._take(await partner.poll(self.job))

    async def sweep(self) -> None:
        async def deliver(offer: Offer) -> list[Receipt]:
            self._take(Reply(files=offer.files))
            return []

        async with self._fresh_partner() as feed:
            while not self.files:
                await feed.sweep(deliver)
                await asyncio.sleep(PAUSE)

    async def check_outage(self, server: LoopbackPartner) -> None:
        async def submit() -> Reply:
            async with self._fresh_partner() as partner:
                return await partner.submit(self.job)

        server.down = True
        (outcome,) = await asyncio.gather(submit(), return_exceptions=True)
        server.down = False
        advice = (
            f"a 503 led to {outcome!r}. Let the `TryLater` of `tools.http` through, so the core backs off."
        )
        self.trial.require(isinstance(outcome, TryLater), "outages", advice)

    def _take(self, reply: Reply) -> bool:
        self.trial.require(
            isinstance(reply, Reply), "replies", f"return a `Reply`, not {type(reply).__name__}."
        )
        for file in reply.files:
            is_raw = isinstance(file, RawFile) and isinstance(file.content, bytes)
            self.trial.require(
                is_raw, "replies", "each file is a `RawFile(path, content)`, its content bytes."
            )
            self.files[file.path] = RawFile(file.path, file.content, file.self_score)  # its folder goes
        if reply.ticket is not None:
            with self.trial.calling("A ticket is stored, so it holds only what JSON can."):
                self.job = replace(self.job, ticket=json.loads(json.dumps(reply.ticket)))
        return reply.done

    @asynccontextmanager
    async def _fresh_partner(self) -> AsyncIterator[Any]:
        connection = self.connect()
        try:
            yield connection.partner
        finally:
            await connection.http.aclose()
