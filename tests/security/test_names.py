"""Names that look like markup, SQL, paths, formulas or log lines stay text."""

import csv
import io
import re
from dataclasses import replace
from html import unescape
from urllib.parse import quote

import pytest

from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import Daemon, eventually
from tests.support.visits import BEARER, visit

POOL = simulated_pool(models=6, servers=6, residues=40)
MARKUP = "<img src=x onerror=marked()>"
SERVERS = [
    MARKUP,
    '" onfocus="marked()" \' onblur=\'marked()',
    "=1+1",
    "x'); DROP TABLE models; --",
    "../../outside {{ 7 * 7 }} %s",
    "two\r\nlines\x1b[2J",
]
FILES = [
    f"{MARKUP}.pdb",
    "a' onblur='marked().pdb",
    "@SUM(1).pdb",
    "../../../outside.pdb",
    "/root.pdb",
    "é.pdb",
]
BASE = "/api/targets/SIM1"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names") / "deep" / "inside"
    folder.mkdir(parents=True)
    forged = "first\\n2030-01-01 00:00:00 INFO forged \\x1b[2J"
    (folder / "odd.py").write_text(f'raise ValueError("{MARKUP} {forged}")')
    with Daemon(folder, 'plugins = "."') as daemon:
        daemon.add_target("SIM1", f">{MARKUP}\n{POOL.sequence}", description=MARKUP)
        for file, server, name in zip(POOL.files, SERVERS, FILES, strict=True):
            daemon.upload(
                "SIM1", [replace(file, path=name), RawFile(f"no {name}", b"rubbish")], quote(server)
            )
        daemon.ranking("SIM1", models=6)
        yield daemon


def test_pages_show_them_as_text(daemon):
    eventually(lambda: "3j1a" in daemon.get("/targets/SIM1").decode() and b"onerror" in daemon.get("/"))
    pages = ["/", "/partners", "/targets/SIM1", f"{BASE}/report", "/targets/SIM1/models/1"]
    pages += [f"/targets/{quote(MARKUP)}", f"/targets/SIM1?method={quote(MARKUP)}"]
    quiet = ["/outbox", "/evaluation", *(f"/targets/SIM1/models/{number}" for number in range(2, 7))]
    quiet += [
        f"/targets/SIM1?{key}={quote(name)}" for key in ("search", "sort", "range") for name in SERVERS[:2]
    ]
    for path in pages + quiet:
        reply = visit(daemon, path, BEARER | {"Accept": "text/html"})
        assert reply.status < 500 and reply.headers.get_content_type() == "text/html", path
        assert not re.search(r"""<img src=x|" onfocus="|' onblur='""", reply.text), path
        assert path in quiet or MARKUP in unescape(reply.text), path


@pytest.mark.parametrize(("name", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_tables_hold_no_formula(daemon, name, delimiter):
    _, *rows = csv.reader(
        io.StringIO(daemon.get(f"{BASE}/ranking?format={name}").decode()), delimiter=delimiter
    )
    assert len(rows) == 6 and {"'=1+1", SERVERS[3]} <= {row[2] for row in rows}
    assert not [cell for row in rows for cell in row[1:3] if cell.startswith(("=", "@")) or "\n" in cell]


def test_downloads_gain_no_line_and_no_header(daemon):
    for path in ("qa", "ts", "superposed", *(f"models/{number}/file" for number in range(1, 7))):
        reply = visit(daemon, f"{BASE}/{path}", BEARER)
        assert reply.status == 200 and reply.headers.get_content_type() != "text/html"
        assert "/" not in reply.headers.get_filename() and not re.search("(?m)^lines", reply.text)


@pytest.mark.parametrize(
    "target_id", ["../outside", "a/b", ".hidden", "a b", MARKUP, "a\nb", "a\0", "x" * 101]
)
def test_a_target_id_names_no_other_path(daemon, target_id):
    assert daemon.request("/api/targets", {"id": target_id, "sequence": POOL.sequence})[0] == 400
    assert {file.name.partition(".")[0] for file in daemon.data.glob("targets/*")} == {"SIM1"}
    assert not list(daemon.folder.parents[1].rglob("outside*"))


def test_static_files_are_all_that_is_served_from_disk(daemon):
    for path in ("../app.py", "..%2Fapp.py", quote(str(daemon.config_file), safe="")):
        assert visit(daemon, f"/static/{path}").status in (401, 404)


def test_the_log_has_no_forged_line(daemon):
    assert "INFO forged \\x1b" in daemon.log and "Traceback" not in daemon.log
    assert "\n2030" not in daemon.log and "\x1b" not in daemon.log
