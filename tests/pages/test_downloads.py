"""Each file holds what the page lists, and says how it was ranked."""

import csv
import html
import io
import json
import re

import pytest

from tests.support.daemon import Daemon, eventually

CHOICE = "method=jury&servers.except=alpha&range=11-80&q=TS2&sort=-pcons"
SLOW_TO_COMPARE = """
import time
from pathlib import Path
import numpy as np
from metaserver.hookspecs import Measure, Similarity, hookimpl

class Gated(Similarity):
    name, measures = "gated", (Measure("gated", "It waits while a file is there."),)
    def compare(self, batch):
        while Path(__file__).with_name("closed").exists():
            time.sleep(0.05)
        return {"gated": np.ones(len(batch.first), np.float32)}

@hookimpl
def register_similarities(register):
    register(Gated())
"""


def names_in_table(page):
    return re.findall(r'<th scope="row" class="name" title="([^"]+)"', page)


def remarks_in(text):
    return " ".join(re.findall(r"^REMARK (?:999 )?(.*)", text, re.MULTILINE))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def listed(daemon):
    """The names in the page's table, and the text behind each link of its menu."""
    for query in (CHOICE, *(f"method={method}&range=11-80" for method in ("weighted", "pcons"))):
        daemon.ranking("MONO", query)
    page = eventually(
        lambda: "…</a>" not in (text := daemon.get(f"/targets/MONO?{CHOICE}").decode()) and text
    )
    links = re.findall(r'<a href="(/api/[^"]+)" download="[^"]*">([^<]+)<', page)
    files = {label: daemon.get(html.unescape(link)) for link, label in links}
    texts = {
        label: json.dumps(file) if isinstance(file, dict) else file.decode() for label, file in files.items()
    }
    return names_in_table(page), texts


def test_every_file_has_the_pages_models_in_its_order(daemon, listed):
    names, files = listed
    by_pcons = [row["model"] for row in daemon.ranking("MONO", "method=pcons&range=11-80")["models"]]
    assert names == [name for name in by_pcons if name.endswith("TS2")] and len(names) == 4
    assert [row["model"] for row in rows_of(files["Ranking, CSV"])] == names
    assert [row["model"] for row in json.loads(files["Ranking, JSON"])["models"]] == names
    assert re.findall(r"^(\w+_TS\d) ", files["Ranking, CASP QA"], re.MULTILINE) == names
    assert names_in_table(files["This page as one file"]) == names
    for label in ("First five models, superposed", "Five models, CASP TS"):
        assert re.findall(r"Model (\S+) of server", remarks_in(files[label])) == names


def test_every_file_records_its_method_jury_and_range(listed):
    files = dict(listed[1])
    reply = json.loads(files.pop("Ranking, JSON"))
    assert (reply["method"], reply["range"]) == ("jury", "11-80")
    assert reply["parameters"]["servers"] == ["beta", "delta", "gamma"]
    assert len(files) == 5
    for text in files.values():
        words = f"{remarks_in(text)} {text}"
        assert re.search(r"Ranked by jury \(cutoff = 40.*\) on residues 11-80\.", words)
        assert "Jury: 9 models of beta, delta, gamma." in words and "UNFINISHED" not in words


def test_a_search_that_finds_nothing_gives_a_header_or_a_refusal(daemon):
    header = daemon.get("/api/targets/MONO/ranking?format=csv").decode().splitlines()[:1]
    assert daemon.get("/api/targets/MONO/ranking?format=csv&q=nobody").decode().splitlines() == header
    assert daemon.request("/api/targets/MONO/superposed?q=nobody")[0] == 409


def test_a_file_fetched_during_scoring_says_so(tmp_path, pool):
    (tmp_path / "gated.py").write_text(SLOW_TO_COMPARE)
    query = "method=refall&similarity=gated"
    with Daemon(tmp_path, 'plugins = "."') as daemon:
        daemon.add_target("T1", pool.sequence)
        daemon.upload("T1", pool.files[:4])
        daemon.ranking("T1", query, 4)
        (tmp_path / "closed").touch()
        daemon.upload("T1", pool.files[4:6])
        for path in ("ranking?format=csv&", "qa?qmode=1&", "ts?", "superposed?", "report?"):
            text = daemon.get(f"/api/targets/T1/{path}{query}").decode()
            assert "UNFINISHED: refall has scored 4 of 6 models so far." in f"{remarks_in(text)} {text}"
        assert daemon.request(f"/api/targets/T1/ranking?format=csv&range=1-40&{query}")[0] == 409
        assert b"Scoring is unfinished" in daemon.get(f"/targets/T1?{query}")
        (tmp_path / "closed").unlink()
