import json
import tarfile

import pytest

from metaserver.errors import StoreError
from metaserver.store import database
from metaserver.store.database import Database
from tests.reliability.stores.generate import FOLDER, contents, current_version
from tests.support.daemon import Daemon
from tests.support.kills import rows


@pytest.mark.parametrize("version", range(1, current_version() + 1))
def test_a_store_of_each_version_opens_whole(tmp_path, version):
    with tarfile.open(FOLDER / f"version-{version}.tar.xz") as store:
        store.extractall(tmp_path / "data", filter="data")
    with Daemon(tmp_path, (tmp_path / "data" / "config.toml").read_text()) as daemon:
        assert contents(daemon) == json.loads((daemon.data / "contents.json").read_text())
    assert "Traceback" not in daemon.log
    for kind, file in (("catalogue", "catalogue.db"), ("target", "targets/SIM1.db")):
        with (new := Database(tmp_path / f"{kind}.db", kind)).transaction():
            pass
        new.close()
        columns = (
            "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c ORDER BY 1, 2"
        )
        assert rows(daemon.data / file, columns) == rows(new.path, columns), (
            "add a version to change a schema"
        )


@pytest.fixture
def schemas(tmp_path, monkeypatch):
    folder = tmp_path / "schema" / "notes"
    folder.mkdir(parents=True)
    monkeypatch.setattr(database, "SCHEMAS", folder.parent)
    (folder / "1-notes.sql").write_text("CREATE TABLE notes (text); INSERT INTO notes VALUES ('a');")
    assert notes_in(tmp_path) == [("a",)]
    return folder


def notes_in(folder):
    notes = Database(folder / "notes.db", "notes")
    try:
        with notes.transaction() as db:
            return db.execute("SELECT * FROM notes").fetchall()
    finally:
        notes.close()


def test_migrations_run_once_and_in_numeric_order(tmp_path, schemas):
    (schemas / "10-last.sql").write_text("UPDATE notes SET text = text || mark;  -- no newline follows")
    (schemas / "2-mark.sql").write_text("ALTER TABLE notes ADD mark DEFAULT '!';")
    assert notes_in(tmp_path) == notes_in(tmp_path) == [("a!", "!")]


def test_a_failed_migration_changes_nothing(tmp_path, schemas):
    (schemas / "2-delete.sql").write_text("DELETE FROM notes;")
    (schemas / "3-broken.sql").write_text("UPDATE absent SET x = 1;")
    with pytest.raises(StoreError, match="absent"):
        notes_in(tmp_path)
    assert rows(tmp_path / "notes.db", "SELECT * FROM notes, pragma_user_version") == [("a", 1)]
