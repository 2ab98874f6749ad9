from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from metaserver.errors import InputError
from tests.support.daemon import Daemon
from tests.support.kills import rows
from tests.support.seasons import run


def refusal(*arguments):
    with pytest.raises(InputError) as refused:
        run(*arguments)
    return str(refused.value)


def test_backups_during_uploads_are_whole_and_restore_to_the_same_ranking(tmp_path, pool):
    backups, acknowledged = tmp_path / "backups", []
    with Daemon(tmp_path / "first") as daemon, ThreadPoolExecutor() as sender:
        daemon.add_target("SIM1", pool.sequence)
        pairs = [pool.files[start : start + 2] for start in range(0, len(pool.files), 2)]
        sending = sender.submit(lambda: [acknowledged.extend(daemon.upload("SIM1", two)) for two in pairs])
        while True:
            least = len(acknowledged)
            file = Path(run("backup", backups, "--data", daemon.data).output.strip()) / "targets" / "SIM1.db"
            [count] = {
                rows(file, f"SELECT count(*) FROM {name}")[0][0] for name in ("texts", "models", "receipts")
            }
            assert count >= least and count % 2 == 0
            if sending.done():
                break
        ranking = daemon.ranking("SIM1", models=len(pool.files))
        (daemon.data / "track-records.json").write_text("{}")
        (backups / "someone-elses").mkdir()
        assert run("backup", backups, "--data", daemon.data, "--keep", 1).exit_code == 0
        assert "in use" in refusal("restore", backups, "--data", daemon.data)
    assert "holds a season already" in refusal("restore", backups, "--data", daemon.data)
    backup, _ = sorted(backups.iterdir())
    files = {file.name for file in backup.rglob("*.*")}
    assert files == {"catalogue.db", "SIM1.db", "track-records.json"} and backup.stat().st_mode & 0o077 == 0

    restored = Daemon(tmp_path / "second")
    assert "Restored 1 target " in run("restore", backups, "--data", restored.data).output
    with restored:
        assert restored.ranking("SIM1") == ranking
        assert restored.get("/api/targets/SIM1/models/1/file") == pool.files[0].content


def test_a_wrong_folder_is_named(tmp_path):
    assert "holds no metaserver data" in refusal("backup", tmp_path / "to", "--data", tmp_path)
    assert "not a finished backup" in refusal("restore", tmp_path, "--data", tmp_path / "to")
    assert not (tmp_path / "to").exists()
