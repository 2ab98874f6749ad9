"""Debian's Firefox over WebDriver BiDi, since Playwright drives only a build of its own."""

import asyncio
import json
import re
import subprocess
import threading
from contextlib import contextmanager

import aiohttp

from tests.support.browser import DESKTOP
from tests.support.daemon import eventually
from tests.support.outside import program

# Without names to look up, it can reach only loopback.
PREFERENCES = 'user_pref("network.dns.disabled", true);\nuser_pref("network.proxy.type", 0);\n'


class FirefoxPage:
    """With the names of Playwright's page."""

    def __init__(self, send):
        self._send, self.mouse = send, self
        send("session.new", capabilities={})
        self._context = send("browsingContext.create", type="tab")["context"]
        self.set_viewport_size(DESKTOP)

    def set_viewport_size(self, size):
        self._send("browsingContext.setViewport", context=self._context, viewport=size)

    def goto(self, url):
        self._send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        """The value as JSON gives it."""
        found = self._send(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def go_back(self):
        self._send("browsingContext.traverseHistory", context=self._context, delta=-1)

    def click(self, x, y):
        press = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        steps = [{"type": "pointerMove", "x": round(x), "y": round(y)}, *press]
        actions = [{"type": "pointer", "id": "mouse", "actions": steps}]
        self._send("input.performActions", context=self._context, actions=actions)


@contextmanager
def firefox(folder):
    """A page. `folder` takes the profile and the log."""
    path, log = program("firefox-esr"), folder / "firefox.log"
    (folder / "user.js").write_text(PREFERENCES)
    command = [path, "--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = eventually(lambda: re.search(r"BiDi listening on (ws://\S+)", log.read_text()))[1]
            with _connection(f"{address}/session") as send:
                yield FirefoxPage(send)
        finally:
            process.terminate()


@contextmanager
def _connection(url):
    """Its event loop has a thread of its own, since Playwright's may be running in this one."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result(120)

    async def connect():
        session = aiohttp.ClientSession()
        return session, await session.ws_connect(url)

    async def ask(method, parameters):
        await socket.send_json({"id": 1, "method": method, "params": parameters})
        reply = await socket.receive_json()
        assert reply["type"] == "success", reply
        return reply["result"]

    session, socket = run(connect())
    try:
        yield lambda method, **parameters: run(ask(method, parameters))
    finally:
        run(session.close())
        loop.call_soon_threadsafe(loop.stop)
