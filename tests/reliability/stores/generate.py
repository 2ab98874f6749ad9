"""Writes the current format's store from simulated models: python -m tests.reliability.stores.generate

Run it when a format version is added. A released version's store is never written again.
"""

import hashlib
import json
import tarfile
import tempfile
from pathlib import Path

from metaserver.backup.copies import back_up
from metaserver.store.database import SCHEMAS
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import Daemon, eventually

FOLDER = Path(__file__).parent
CONFIG = """
[answers]
send = "dry-run"
provisional_minutes = 0
casp = { reply_addresses = ["@example.org"] }
[mail]
address = "metaserver@example.org"
"""


def current_version():
    return max(int(script.name.partition("-")[0]) for script in SCHEMAS.glob("*/*.sql"))


def contents(daemon):
    """What a store holds, as the API tells it. Nothing here depends on the date."""

    def fields(items, *names):
        return [[item[name] for name in names] for item in items]

    def digest(path):
        return hashlib.sha256(daemon.get(path)).hexdigest()

    target, base = daemon.get("/api/targets/SIM1"), "/api/targets/SIM1"
    models = daemon.ranking("SIM1", "method=refall")["models"]
    return {
        "subunits": [{key: unit[key] for key in ("sequence", "copies")} for unit in target["subunits"]],
        "excluded": target["excluded"],
        "models": [
            [each["number"], each["model"], each["server"], round(each["score"], 2)] for each in models
        ],
        "texts": [digest(f"{base}/models/{each['number']}/file") for each in models],
        "receipts": fields(daemon.get(f"{base}/receipts"), "time", "path", "status"),
        "first leaders": daemon.get(f"{base}/history")[0]["time"],
        "letters": [digest(f"/api/outbox/{letter}") for letter in letters(daemon)[:2]],
    }


def letters(daemon):
    written = [each for each in daemon.get("/api/outbox")["letters"] if each["state"] == "written"]
    return [each["id"] for each in sorted(written, key=lambda each: (each["created"], each["id"]))]


def play(daemon):
    pool, revised = (simulated_pool(models=5, servers=4, residues=30, seed=seed) for seed in (0, 1))
    daemon.add_target("SIM1", pool.sequence)
    daemon.upload("SIM1", pool.files)
    assert daemon.post_files("/api/targets/SIM1/models?replace=true", revised.files[:1])[0] == 200
    assert daemon.request("/api/targets/SIM1/models/2/exclude", b"")[0] == 200
    daemon.ranking("SIM1", models=4)
    query = {"target": "SIM1", "sequence": pool.sequence, "reply_to": "organiser@example.org"}
    assert daemon.request("/api/queries", query)[0] == 200
    eventually(lambda: len(letters(daemon)) == 5 and daemon.get("/api/targets/SIM1/history"))
    assert daemon.post_files("/api/targets/SIM1/truth", [pool.native])[0] == 200


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        with Daemon(Path(scratch), CONFIG) as daemon:
            play(daemon)
            expected = contents(daemon)
        store = back_up(daemon.data, Path(scratch)).folder
        (store / "contents.json").write_text(json.dumps(expected, indent=1))
        (store / "config.toml").write_text(CONFIG)
        with tarfile.open(FOLDER / f"version-{current_version()}.tar.xz", "w:xz") as archive:
            archive.add(store, ".", filter=anonymous)


if __name__ == "__main__":
    main()
