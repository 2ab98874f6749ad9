import shutil
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import tomli_w

from metaserver.backup.verification import CHECKS, DERIVED
from metaserver.errors import InputError, StoreError
from metaserver.store.database import SCHEMAS, Database
from metaserver.structures.files import RawFile
from tests.support.answering import ANSWERS
from tests.support.daemon import Daemon, eventually
from tests.support.kills import rows
from tests.support.organisers import MODELS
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


@pytest.fixture(scope="module")
def season(tmp_path_factory, pool):
    """A stopped daemon's data, with models, a native, a query and the mails that answer it."""
    config = {"mail": {"address": "us@example.org"}, "answers": ANSWERS | {"send": "dry-run"}}
    scores = RawFile("confidence_T1_model_0.json", b'{"confidence_score": 0.8, "ptm": 0.7}')
    with Daemon(tmp_path_factory.mktemp("season"), tomli_w.dumps(config)) as daemon:
        daemon.add_target("T1", pool.sequence)
        daemon.upload("T1", [*pool.files[:4], RawFile("T1_model_0.pdb", pool.files[4].content), scores])
        daemon.ranking("T1", models=5)
        assert daemon.post_files("/api/targets/T1/truth", [pool.native])[0] == 200
        daemon.request("/api/queries", {"target": "T1", "sequence": pool.sequence, "reply_to": MODELS})
        eventually(lambda: daemon.get("/api/status")["queries"][0]["state"] == "written")
    return daemon.data


@pytest.fixture
def data(tmp_path, season):
    return Path(shutil.copytree(season, tmp_path / "data"))


def flip_a_bit(file, table, column, place=None):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        row, value = db.execute(f"SELECT rowid, {column} FROM {table}").fetchone()
        damaged = bytearray(value if isinstance(value, bytes) else value.encode())
        damaged[len(damaged) // 2 if place is None else place] ^= 1
        value = bytes(damaged) if isinstance(value, bytes) else damaged.decode()
        db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [value, row])


def columns_of(file):
    query = "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c"
    return rows(file, f"{query} WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'")


def test_every_table_of_the_schema_has_its_checks(tmp_path):
    for kind in SCHEMAS.iterdir():
        with closing(Database(tmp_path / kind.name, kind.name)) as database, database.transaction():
            pass
    tables = {table for file in tmp_path.iterdir() for table, _, _ in columns_of(file)}
    assert tables == set(CHECKS), "say in backup/verification.py how each table is checked"


def test_one_bit_in_any_stored_file_or_record_fails_the_backup(tmp_path, season):
    """The columns come from the schema, so a new table of blobs is tried too."""
    tried = set()
    for name in ("catalogue.db", "targets/T1.db"):
        for table, column, kind in columns_of(season / name):
            is_json = column in ("record", "details", "leaders", "health")
            is_checked = is_json or kind == "BLOB" or (table, column) == ("predictions", "digest")
            if (
                not is_checked
                or (table, column) in DERIVED
                or not rows(season / name, f"SELECT 1 FROM {table}")
            ):
                continue
            data = shutil.copytree(season, tmp_path / f"{table}-{column}")
            flip_a_bit(data / name, table, column, 0 if is_json else None)
            with pytest.raises(StoreError, match=f"{Path(name).name} is damaged"):
                run("backup", tmp_path / "backups", "--data", data)
            tried.add(table)
    assert tried >= {"texts", "models", "attachments", "letter_contents", "queries", "score_files"}


def test_damage_never_replaces_the_last_good_backup_and_restore_finds_that_one(tmp_path, data, pool):
    backups = tmp_path / "backups"
    good = Path(run("backup", backups, "--keep", 2, "--data", data).output.strip())
    flip_a_bit(data / "targets/T1.db", "texts", "zstd")
    (data / "track-records.json").write_text('{"tarfets": {}}')
    for _ in range(2):
        with pytest.raises(StoreError, match=r"T1\.db is damaged.*track-records\.json is damaged"):
            run("backup", backups, "--keep", 2, "--data", data)
    assert len(list(backups.glob("*/damaged/targets/T1.db"))) == 2

    restored = Daemon(tmp_path / "restored")
    assert f"T1.db is from {good}" in run("restore", backups, "--data", restored.data).output
    with restored:
        assert restored.get("/api/targets/T1/models/1/file") in [file.content for file in pool.files]
    assert f"Restored T1 from {good}" in run("restore", backups, "--target", "T1", "--data", data).output

    (data / "track-records.json").unlink()
    run("backup", backups, "--keep", 2, "--data", data)
    assert good.exists(), "the incomplete backups don't count"
    run("backup", backups, "--keep", 2, "--data", data)
    assert len(list(backups.iterdir())) == 2


def test_a_backup_that_has_decayed_is_not_restored(tmp_path, data):
    backup = Path(run("backup", tmp_path / "backups", "--data", data).output.strip())
    flip_a_bit(backup / "targets/T1.db", "models", "residues")
    before = (data / "targets/T1.db").read_bytes()
    with pytest.raises(StoreError, match=r"T1\.\w+ is damaged"):
        run("restore", backup, "--target", "T1", "--data", data)
    assert (data / "targets/T1.db").read_bytes() == before
    with pytest.raises(StoreError, match="no intact copy"):
        run("restore", backup, "--data", tmp_path / "new")
    assert not list((tmp_path / "new/targets").iterdir())


def test_what_is_computed_again_is_only_left_out(tmp_path, data):
    flip_a_bit(data / "targets/T1.db", "blocks", "pairs")
    flip_a_bit(data / "catalogue.db", "targets", "summary", 0)
    backup = Path(run("backup", tmp_path / "backups", "--data", data).output.strip())
    [[(ours,)], [(copied,)]] = (
        rows(each / "targets/T1.db", "SELECT count(*) FROM blocks") for each in (data, backup)
    )
    assert copied == ours - 1
    assert rows(backup / "catalogue.db", "SELECT summary FROM targets") == [(None,)]


def test_a_backup_clears_what_an_earlier_one_left_unfinished(tmp_path, data):
    backups = tmp_path / "backups"
    for name in ("metaserver-20260101T000000.000Z.unfinished", "thesis.unfinished"):
        (backups / name / "targets").mkdir(parents=True)
    made = Path(run("backup", backups, "--data", data).output.strip())
    assert set(backups.iterdir()) == {made, backups / "thesis.unfinished"}


def test_a_backup_of_the_first_format_passes_the_checks_and_is_left_as_it_was(tmp_path):
    with tarfile.open(Path(__file__).with_name("stores") / "version-1.tar.xz") as store:
        store.extractall(tmp_path / "old", filter="data")
    assert run("restore", tmp_path / "old", "--data", tmp_path / "data").exit_code == 0
    again = Path(run("backup", tmp_path / "backups", "--data", tmp_path / "data").output.strip())
    assert {rows(file, "PRAGMA user_version")[0] for file in again.rglob("*.db")} == {(1,)}
