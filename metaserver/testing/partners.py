"""A partner server on loopback, which behaves as well or as badly as a test likes."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from aiohttp import web

from metaserver.structures.files import RawFile

RUBBISH = b"<html><body><h1>We'll be back soon</h1></body></html>"


@dataclass(frozen=True)
class Submission:
    target: str
    sequence: str
    time: float


@dataclass(eq=False)
class LoopbackPartner:
    """A partner's server on loopback, for use in `async with`. Any field may be changed while it runs.

    POST /jobs {target, sequence} gives {id}; GET /jobs/{id} gives {status, models: [{name, url}]}.
    """

    models: Mapping[str, Sequence[RawFile]] = field(default_factory=dict)  # its models, by target
    first_after: float = 0  # seconds from a submission to its first model
    then_every: float = 0  # and from each model to the next
    token: str | None = None  # asked for as `Authorization: Bearer`
    slow: float = 0  # seconds before every answer
    down: bool = False  # answers 503
    min_gap: float = 0  # a request that comes sooner after the last gets 429 and Retry-After
    pending_for_ever: bool = False  # no job ever ends
    rubbish: bool = False  # downloads are an error page, with status 200

    url: str = field(default="", init=False)  # its address, once it runs
    submissions: list[Submission] = field(default_factory=list, init=False)
    statuses: Counter[int] = field(default_factory=Counter, init=False)  # of all its answers
    downloads: Counter[tuple[str, str]] = field(default_factory=Counter, init=False)  # by target and name
    most_at_once: int = field(default=0, init=False)

    def section(self, **settings: Any) -> dict[str, Any]:
        """A `[partners.<name>]` section for the `http` kind, with quick timings."""
        return {
            "kind": "http",
            "url": self.url,
            "submit_url": "{url}/jobs",
            "submit_json": {"target": "{target}", "sequence": "{sequence}"},
            "job_id_at": "id",
            "poll_url": "{url}/jobs/{job_id}",
            "state_at": "status",
            "error_at": "error",
            "links_at": "models[].url",
            "names_at": "models[].name",
            "poll_interval": 0.2,
            "backoff": 0.2,
            "max_backoff": 1,
            **settings,
        }

    async def __aenter__(self) -> Self:
        self._at_once = 0
        self._last_request = -float("inf")
        app = web.Application(middlewares=[self._misbehave])
        app.router.add_post("/jobs", self._submit)
        app.router.add_get(r"/jobs/{job:\d+}", self._report)
        app.router.add_get(r"/jobs/{job:\d+}/models/{model:\d+}", self._download)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _misbehave(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            refusal = self._refusal(request)
            await asyncio.sleep(self.slow)
            response = await handler(request) if refusal is None else refusal
        finally:
            self._at_once -= 1
        self.statuses[response.status] += 1
        return response

    def _refusal(self, request: web.Request) -> web.Response | None:
        if self.down:
            return web.Response(status=503, body=RUBBISH, content_type="text/html")
        if self.token and (given := request.headers.get("Authorization")) != f"Bearer {self.token}":
            return web.json_response({"detail": f"{given} is not a valid token"}, status=401)
        if (wait := self._last_request + self.min_gap - time.monotonic()) > 0:
            return web.Response(status=429, headers={"Retry-After": str(int(wait) + 1)})
        self._last_request = time.monotonic()
        return None

    async def _submit(self, request: web.Request) -> web.Response:
        query = await request.json()
        self.submissions.append(Submission(query["target"], query["sequence"], time.monotonic()))
        return web.json_response({"id": len(self.submissions) - 1}, status=201)

    async def _report(self, request: web.Request) -> web.Response:
        job = self._job(request)
        if self.pending_for_ever:
            return web.json_response({"status": "running"})
        if job.target not in self.models:
            return web.json_response(
                {"status": "failed", "error": f"no models are prepared for {job.target}"}
            )
        files, age = self.models[job.target], time.monotonic() - job.time
        ready = [
            {"name": file.path, "url": f"{request.path}/models/{index}"}
            for index, file in enumerate(files)
            if age >= self.first_after + index * self.then_every
        ]
        return web.json_response(
            {"status": "done" if len(ready) == len(files) else "running", "models": ready}
        )

    async def _download(self, request: web.Request) -> web.Response:
        target = self._job(request).target
        file = self.models[target][int(request.match_info["model"])]
        self.downloads[target, file.path] += 1
        return web.Response(body=RUBBISH if self.rubbish else file.content)

    def _job(self, request: web.Request) -> Submission:
        if (number := int(request.match_info["job"])) >= len(self.submissions):
            raise web.HTTPNotFound
        return self.submissions[number]
