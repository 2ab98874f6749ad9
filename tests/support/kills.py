"""Kills a daemon again and again in the middle of a season, and checks what is left."""

import asyncio
import http.client
import random
import shutil
import signal
import sqlite3
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import tomli_w
from aiosmtpd.controller import Controller

from metaserver.testing.partners import LoopbackPartner
from metaserver.testing.pools import TARGET_ID, simulated_pool
from tests.support.daemon import Daemon, eventually
from tests.support.mail import ADDRESS, Smtp

MOMENTS = ("uploading", "polling", "scoring", "mailing")
UPLOADED, POLLED = 16, 4  # models of each target
ORGANISER = "organiser@example.org"


def scores_after(folder, targets, seed=None):
    """Play a season with a kill in each target's life, or without a seed with none. Returns its scores."""

    async def play():
        smtp = Smtp()
        controller = Controller(smtp, hostname="127.0.0.1", port=smtp.port)
        controller.start()
        try:
            async with LoopbackPartner(then_every=0.05) as partner:
                return await asyncio.to_thread(Season(folder, partner, smtp, targets).play, seed)
        finally:
            controller.stop()

    return asyncio.run(play())


def rows(file, query):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(query).fetchall()


def have_ended(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(is_running, processes))


class Season:
    def __init__(self, folder, partner, smtp, targets):
        self.partner, self.smtp = partner, smtp
        self.files = {f"K{number}": self._models(number) for number in range(targets)}
        partner.models = {target: files[UPLOADED:] for target, files in self.files.items()}
        self.queried, self.acknowledged = set(), set()
        config = {
            "partners": {"lab": partner.section(poll_interval=0.05, many_servers=True)},
            "mail": {"address": ADDRESS, "smtp": smtp.section()},
            "answers": {"send": "mail", "casp": {"reply_addresses": [ORGANISER]}},
        }
        self.daemon = Daemon(folder, tomli_w.dumps(config))

    def play(self, seed):
        try:
            if seed is not None:
                chance = random.Random(seed)
                for number, target in enumerate(self.files):
                    self._kill_while(MOMENTS[(seed + number) % len(MOMENTS)], target, chance)
                    self._check_files()
            self.daemon.start()
            self._send(self.files)
            scores = {target: self._final_scores(target) for target in self.files}
            self._check_mail()
        finally:
            self.daemon.stop()
        self._check_files()
        assert "Traceback" not in self.daemon.log, self.daemon.log
        return scores

    def _models(self, number):
        pool = simulated_pool(UPLOADED + POLLED, 5, residues=120, seed=number)
        self.sequence, name = pool.sequence, f"K{number}".encode()
        return [replace(file, content=file.content.replace(TARGET_ID.encode(), name)) for file in pool.files]

    def _send(self, targets, pause=0):
        """Like a careful sender: again until it is acknowledged, and never after that."""
        for target in targets:
            if target not in self.queried:
                query = {"target": target, "sequence": self.sequence, "reply_to": ORGANISER}
                assert self.daemon.request("/api/queries", query)[0] == 200
                self.queried.add(target)
            for file in self.files[target][:UPLOADED]:
                if (target, file.path) not in self.acknowledged:
                    self.daemon.upload(target, [file])
                    self.acknowledged.add((target, file.path))
                    time.sleep(pause)

    def _kill_while(self, moment, target, chance):
        def send():
            with suppress(OSError, http.client.HTTPException):
                self._send([target], pause=0.15 if moment == "scoring" else 0)

        has_begun = {
            "uploading": lambda: target in self.queried,
            "polling": lambda: any(name == target for name, _ in list(self.partner.downloads)),
            "scoring": lambda: target in self.queried and self._ranked(target),
            "mailing": lambda: self._mails_about(target, answers=True),
        }[moment]
        self.daemon.start()
        (sender := threading.Thread(target=send)).start()
        give_up = time.monotonic() + 180
        while not has_begun():  # more often than `eventually` looks, or the moment would be over
            assert time.monotonic() < give_up, f"it never began {moment}\n{self.daemon.log}"
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 0.02 if moment in ("polling", "mailing") else 0.2))
        workers = psutil.Process(self.daemon.process.pid).children(recursive=True)
        self.daemon.stop(signal.SIGKILL)
        sender.join()
        eventually(lambda: have_ended(workers), timeout=60)

    def _ranked(self, target):
        return self.daemon.get(f"/api/targets/{target}/ranking?method=refall")["models"]

    def _check_files(self):
        """On a copy, so that it is the daemon that has to recover."""
        stored = Counter()
        with tempfile.TemporaryDirectory() as scratch:
            data = shutil.copytree(self.daemon.data, Path(scratch) / "data")
            for file in data.rglob("*.db"):
                assert rows(file, "PRAGMA integrity_check") == [("ok",)], file
                if file.stem in self.queried:
                    query = "SELECT path FROM predictions LEFT JOIN models ON id = prediction"
                    stored.update((file.stem, path) for (path,) in rows(file, query))
        assert self.acknowledged <= stored.keys(), f"lost: {self.acknowledged - stored.keys()}"
        assert set(stored.values()) <= {1}, f"doubled: {stored.most_common(3)}"

    def _final_scores(self, target):
        return {
            (method, entry["model"]): entry["score"]
            for method in ("weighted", "refall")
            for entry in self.daemon.ranking(target, f"method={method}", UPLOADED + POLLED)["models"]
        }

    def _mails_about(self, target, answers):
        subject = target if answers else f"{target} - query received by metaserver"
        return {mail["Message-ID"] for mail in list(self.smtp.received) if mail["Subject"] == subject}

    def _check_mail(self):
        """A mail may leave twice, but then under one Message-ID."""
        for target in self.files:
            eventually(lambda target=target: len(self._mails_about(target, answers=True)) >= POLLED)
            assert len(self._mails_about(target, answers=False)) == 1
            assert len(self._mails_about(target, answers=True)) <= 5
