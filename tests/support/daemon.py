"""The real daemon as a process on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid

TOKEN = "a-token-for-tests-only"


def eventually(condition, timeout=180):
    """Wait for a true value and return it. The limit is generous: it guards against hangs, not slowness."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Daemon:
    """A context manager. `folder` holds config.toml, data/ and daemon.log. `start` works after `stop`."""

    def __init__(self, folder, config="", arguments=(), environment=None, port=0):
        self.folder, self.data, self.log_file = folder, folder / "data", folder / "daemon.log"
        self.config_file = folder / "config.toml"
        self.arguments, self.port = arguments, port
        self.environment = {"METASERVER_TOKEN": TOKEN, **(environment or {})}
        self.process = self.url = None
        folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(config)

    def __enter__(self):
        return self.start()

    def __exit__(self, *failure):
        self.stop()
        print(self.log)

    @property
    def log(self):
        return self.log_file.read_text()

    def start(self):
        command = [sys.executable, "-m", "metaserver", "serve", "--port", str(self.port), *self.arguments]
        with self.log_file.open("a") as log:
            earlier = len(self.log)
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | self.environment, stdout=log, stderr=log
            )

        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"Serving on (http://\S+)", self.log[earlier:])

        self.url = eventually(announced)[1]
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def request(self, path, body=None, headers=None, method=None, token=TOKEN):
        """Returns the status and the body, parsed if it is JSON. A dict is sent as JSON."""
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"} | headers
        request = urllib.request.Request(self.url + path, body, headers, method=method)
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            content = reply.read()
            return reply.status, json.loads(
                content
            ) if reply.headers.get_content_type() == "application/json" else content

    def get(self, path):
        status, body = self.request(path)
        assert status == 200, body
        return body

    def add_target(self, target_id, sequence, **fields):
        status, body = self.request("/api/targets", {"id": target_id, "sequence": sequence, **fields})
        assert status in (200, 201), body

    def post_files(self, path, files, **options):
        """`files` have `path` and `content`, like RawFile."""
        boundary = uuid.uuid4().hex
        head = '--{}\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
        parts = [head.format(boundary, file.path).encode() + file.content + b"\r\n" for file in files]
        body = b"".join(parts) + f"--{boundary}--\r\n".encode()
        return self.request(
            path, body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}, **options
        )

    def upload(self, target_id, files, server=None):
        query = f"?server={server}" if server else ""
        status, body = self.post_files(f"/api/targets/{target_id}/models{query}", files)
        assert status == 200, body
        return body["receipts"]

    def ranking(self, target_id, query="", models=None):
        """The ranking once no pair is pending and, if given, it has so many models."""

        def finished():
            ranking = self.get(f"/api/targets/{target_id}/ranking?{query}")
            return ranking["pending_pairs"] == 0 and models in (None, len(ranking["models"])) and ranking

        return eventually(finished)
