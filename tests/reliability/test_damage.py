import shutil
import sqlite3
from contextlib import closing

import pytest

from metaserver.errors import StoreError
from tests.support.daemon import Daemon, eventually
from tests.support.kills import rows
from tests.support.seasons import run


def edit(statement):
    def damage(file):
        with closing(sqlite3.connect(file, isolation_level=None)) as database:
            database.execute(statement)

    return damage


def overwrite_table(name):
    def damage(file):
        [(page,)] = rows(file, f"SELECT rootpage FROM sqlite_schema WHERE name = '{name}'")
        with file.open("r+b") as stream:
            stream.seek((page - 1) * 4096)
            stream.write(b"\xa5" * 4096)

    return damage


def spoil(table, column):
    """Zeros in the middle of a value, which SQLite itself can't notice."""
    middle = f"CAST(substr({column}, 1, 20) || zeroblob(8) || substr({column}, 29) AS BLOB)"
    return edit(f"UPDATE {table} SET {column} = {middle}")


WONT_OPEN = {
    "missing": lambda file: file.unlink(),
    "empty": lambda file: file.write_bytes(b""),
    "rubbish": lambda file: file.write_bytes(b"not a database" * 1000),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:20_000]),
    "page": overwrite_table("models"),
    "record": edit("UPDATE facts SET value = '{' WHERE name = 'record'"),
    "newer": edit("PRAGMA user_version = 999"),
}
OPENS = {
    "details": edit("UPDATE predictions SET details = '[1]'"),
    "history": edit("UPDATE history SET leaders = CAST(x'7bff' AS TEXT)"),
    "scores": spoil("blocks", "pairs"),
    "texts": spoil("texts", "zstd"),
    "blocks": overwrite_table("blocks"),
}
MAPPED_AGAIN = {
    "coordinates": spoil("models", "residues"),
    "rows": spoil("models", "source_rows"),
    "chains": edit("UPDATE models SET details = CAST(x'7bff' AS TEXT) WHERE position = 2"),
    "older": lambda file: (
        spoil("models", "residues")(file),
        edit("DELETE FROM facts WHERE name = 'reader'")(file),
    ),
}


def scores_of(daemon, target):
    return {each["model"]: each["score"] for each in daemon.ranking(target, "method=refall", 4)["models"]}


@pytest.fixture(scope="module")
def intact(tmp_path_factory, pool):
    with Daemon(tmp_path_factory.mktemp("intact")) as daemon:
        for target in ("sound", *WONT_OPEN, *OPENS, *MAPPED_AGAIN):
            daemon.add_target(target, pool.sequence)
            daemon.upload(target, pool.files[:4])
            daemon.scores = scores_of(daemon, target)
    return daemon


@pytest.fixture
def daemon(tmp_path, intact):
    shutil.copytree(intact.data, tmp_path / "data")
    return Daemon(tmp_path)


def test_a_damaged_file_takes_down_its_target_alone(daemon, intact, pool):
    for target, damage in (WONT_OPEN | OPENS).items():
        damage(daemon.data / "targets" / f"{target}.db")
    before = {file: file.read_bytes() for file in daemon.data.glob("targets/*.db") if file.stem in WONT_OPEN}
    with daemon:
        for target in (*WONT_OPEN, "blocks"):
            status, body = daemon.request(f"/api/targets/{target}/ranking")
            assert status == 503 and body["error"].startswith(f"{target}.db "), body
            assert daemon.request(f"/targets/{target}")[0] in (200, 503)
        for target in WONT_OPEN:
            assert daemon.post_files(f"/api/targets/{target}/models", pool.files[4:5])[0] == 503
        assert "damaged" in daemon.request("/api/targets/texts/models/1/file")[1]["error"]
        assert scores_of(daemon, "scores") == scores_of(daemon, "sound") == intact.scores
        assert scores_of(daemon, "details") == scores_of(daemon, "history") == intact.scores
        assert daemon.log.count("its stored details were damaged") == 4
        eventually(lambda: daemon.get("/api/targets/history/history"))
        eventually(lambda: b"blocks.db is damaged" in daemon.get("/"))
        assert daemon.log.count("Target rubbish is unavailable") == 1

        assert not (daemon.data / "targets" / "missing.db").exists()
        daemon.add_target("missing", pool.sequence)
        daemon.upload("missing", pool.files[:4])
        assert scores_of(daemon, "missing") == intact.scores
    assert {file: file.read_bytes() for file in before} == before
    assert "Traceback" not in daemon.log


def test_a_damaged_model_is_mapped_again_from_its_text(daemon, intact):
    for target, damage in MAPPED_AGAIN.items():
        damage(daemon.data / "targets" / f"{target}.db")
    with daemon:
        assert all(scores_of(daemon, target) == intact.scores for target in MAPPED_AGAIN)
    for target in MAPPED_AGAIN:
        files = (each.data / "targets" / f"{target}.db" for each in (daemon, intact))
        assert rows(next(files), "SELECT * FROM models") == rows(next(files), "SELECT * FROM models")
    assert daemon.log.count("is mapped again from its text") == 4 + 4 + 1 + 4


def test_a_backup_skips_a_damaged_target_and_an_older_one_restores_it(daemon, intact, tmp_path):
    backups, options = tmp_path / "backups", ("--data", daemon.data)
    older = run("backup", backups, *options).output.strip()
    WONT_OPEN["page"](daemon.data / "targets" / "page.db")
    with pytest.raises(StoreError, match=r"page\.db is damaged"):
        run("backup", backups, "--keep", 1, *options)
    assert len(list(backups.glob("*/targets/sound.db"))) == 2
    assert run("restore", older, "--target", "page", *options).exit_code == 0
    assert len(list(daemon.data.glob("replaced/*/page.db"))) == 1
    with daemon:
        assert scores_of(daemon, "page") == intact.scores


def test_a_bad_catalogue_is_refused_untouched_and_a_lost_one_is_rebuilt(daemon, intact):
    catalogue = daemon.data / "catalogue.db"
    for damage, reason in (
        ("newer", "written by a newer metaserver"),
        ("rubbish", "catalogue.db is damaged"),
    ):
        WONT_OPEN[damage](catalogue)
        before = {file: file.read_bytes() for file in daemon.data.rglob("*.db")}
        with pytest.raises(AssertionError, match=reason):
            daemon.start()
        assert {file: file.read_bytes() for file in before} == before
    catalogue.unlink()
    with daemon:
        assert scores_of(daemon, "sound") == intact.scores
        second = Daemon(daemon.folder / "second", arguments=["--data", daemon.data])
        with pytest.raises(AssertionError, match="in use by another metaserver"):
            second.start()
    assert "Traceback" not in daemon.log + second.log


UNREADABLE_ROWS = {
    "jobs": "'sound', 'a-partner', '{'",
    "partners": "'a-partner', '[]'",
    "queries": "'1', '{}'",
    "letters": "'2', CAST(x'7bff' AS TEXT)",
    "alerts": "'3', ''",
    "targets": "'page', '{', NULL",
}


def test_unreadable_rows_of_the_catalogue_are_set_aside_with_an_alert_each(daemon, intact):
    catalogue = daemon.data / "catalogue.db"
    for table, row in UNREADABLE_ROWS.items():
        edit(f"REPLACE INTO {table} VALUES ({row})")(catalogue)
    for _ in range(2):
        with daemon:
            alerts = [each["text"] for each in daemon.get("/api/outbox")["alerts"] if "aside" in each["text"]]
            assert sorted(text.split()[-1] for text in alerts) == sorted(UNREADABLE_ROWS)
            assert scores_of(daemon, "page") == intact.scores
    assert dict(rows(catalogue, "SELECT source, content FROM unreadable_rows"))["letters"] == b"{\xff"
    assert run("backup", daemon.folder / "backups", "--data", daemon.data).exit_code == 0
    assert "Traceback" not in daemon.log


def test_an_unreadable_summary_is_rebuilt_even_for_a_closed_target(daemon):
    closed = "record = json_set(record, '$.state', 'closed')"
    edit(f"UPDATE targets SET summary = '{{', {closed} WHERE id = 'sound'")(daemon.data / "catalogue.db")
    with daemon:
        row = eventually(
            lambda: [each for each in daemon.get("/api/targets?q=sound")["targets"] if each["leader"]]
        )
        assert (row[0]["state"], row[0]["models"]) == ("closed", 4)
