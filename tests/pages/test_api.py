"""The JSON API, the downloads, and what the pages say without a browser."""

import csv
import io
import re

import gemmi
import numpy as np
import pytest

from metaserver.structures.files import RawFile
from metaserver.web.app import make_app
from tests.support.daemon import Daemon, eventually
from tests.support.mail import free_port
from tests.support.outside import library

MONO = "/api/targets/MONO"


def described_routes(daemon):
    paths = daemon.get("/api/openapi.json")["paths"]
    return {(method.upper(), path) for path, operations in paths.items() for method in operations}


def rows_of(table):
    return list(csv.DictReader(io.StringIO(table.decode())))


def alpha_carbons(model):
    return np.array([residue["CA"][0].pos.tolist() for chain in model for residue in chain])


def test_the_description_is_valid_and_covers_every_route(daemon):
    library("openapi_spec_validator").validate(daemon.get("/api/openapi.json"))
    routes = {
        (route.method, route.resource.canonical) for route in make_app(None, None, None, None).router.routes()
    }
    assert {
        route for route in routes if route[1].startswith("/api/") and route[0] != "HEAD"
    } <= described_routes(daemon)


def test_replies_match_their_schemas(daemon):
    description, checked = daemon.get("/api/openapi.json"), 0
    for path, operations in description["paths"].items():
        content = operations.get("get", {}).get("responses", {}).get("2XX", {}).get("content", {})
        url = path.replace("{id}", "DIMER").replace("{number}", "1")
        if "application/json" in content and "{" not in url and "evaluation" not in url:
            schema = content["application/json"]["schema"] | {"components": description["components"]}
            library("jsonschema").validate(daemon.get(url), schema)
            checked += 1
    assert checked >= 12


def test_a_ranking_is_whole_unless_paged(daemon):
    whole = daemon.get(f"{MONO}/ranking")
    assert [row["rank"] for row in whole["models"]] == list(range(1, 13))
    paged = daemon.get(f"{MONO}/ranking?page=3&per_page=5")
    assert (paged["total"], paged["models"]) == (12, whole["models"][10:])
    found = daemon.get(f"{MONO}/ranking?q=BETA&sort=-model")
    assert [row["model"] for row in found["models"]] == ["beta_TS3", "beta_TS2", "beta_TS1"]


def test_a_misspelt_parameter_is_pointed_out(daemon):
    reply = daemon.get(f"{MONO}/ranking?method=jury&cutof=3&page=1")
    assert [note for note in reply["notes"] if "ignored" in note] == ["jury has no parameter cutof: ignored."]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        (f"{MONO}/ranking?method=nope", 400, "no method called 'nope'"),
        (f"{MONO}/ranking?method=jury&cutoff=many", 400, "jury.cutoff"),
        (f"{MONO}/ranking?range=5-500", 400, "residues run from 1 to 90"),
        (f"{MONO}/ranking?page=0", 400, "page"),
        (f"{MONO}/ranking?format=xls", 400, "format"),
        (f"{MONO}/models/999", 404, "no model number 999"),
        ("/api/targets/BARE/ts", 409, "no ranked model"),
        ("/api/targets/NONE", 404, "no target 'NONE'"),
    ],
)
def test_mistakes_are_named(daemon, path, status, cause):
    answered, body = daemon.request(path)
    assert answered == status
    assert cause in body["error"]


def test_a_browser_gets_its_errors_as_pages(daemon):
    status, page = daemon.request("/targets/NONE", headers={"Accept": "text/html"})
    assert (status, b"<h1>Not Found</h1>" in page) == (404, True)
    status, page = daemon.request("/targets/MONO", headers={"Accept": "text/html"}, token=None)
    assert (status, b'name="token"' in page) == (401, True)


@pytest.mark.parametrize("part", ["", "/ranking", "/lead", "/similarity", "/history", "/receipts"])
def test_a_target_without_models_answers(daemon, part):
    assert daemon.request(f"/api/targets/BARE{part}")[0] == 200


def test_users_text_stays_text(daemon):
    assert b"=1+1 &lt;b&gt;bold" in daemon.get("/?q=bold")
    (row,) = rows_of(daemon.get("/api/targets?q=bold&format=csv"))
    assert (row["id"], row["description"], row["models"]) == ("MONO", "'=1+1 <b>bold</b>", "12")


def test_the_board_expects_of_a_leader_what_its_ranking_does(daemon):
    leader = daemon.ranking("MONO")["models"][0]

    def summary(target):
        return daemon.get(f"/api/targets/{target}")["summary"]

    eventually(lambda: summary("MONO")["leader_score"] == leader["score"] and summary("DIMER")["leader"])
    board = {row["id"]: row for row in daemon.get("/api/targets")["targets"]}
    assert board["MONO"]["leader_expected_gdt_ts"] == leader["expected"]["gdt_ts"]["value"]
    assert 0 < board["DIMER"]["leader_probability"] < 1
    assert board["MONO"]["leader_probability"] is board["BARE"]["leader_expected_gdt_ts"] is None


def test_csv_has_the_pages_columns(daemon):
    rows = rows_of(daemon.get(f"{MONO}/ranking?format=csv"))
    scores = {row["model"]: row["score"] for row in daemon.ranking("MONO", "method=stranger")["models"]}
    assert [row["model"] for row in rows] == [row["model"] for row in daemon.ranking("MONO")["models"]]
    assert {row["model"]: float(row["stranger"]) for row in rows} == scores


def test_downloads(daemon, pool):
    leader = daemon.ranking("MONO")["models"][0]
    sent = next(file.content for file in pool.files if file.path == leader["model"])
    assert daemon.get(f"{MONO}/models/{leader['number']}/file") == sent
    assert daemon.get(f"{MONO}/qa").startswith(b"PFRMAT QA\nTARGET MONO\n")
    assert re.findall(rb"^MODEL (\d)", daemon.get(f"{MONO}/ts"), re.MULTILINE) == [
        b"1",
        b"2",
        b"3",
        b"4",
        b"5",
    ]
    assert leader["model"].encode() in daemon.get(f"{MONO}/report")

    first, *others = map(alpha_carbons, gemmi.read_pdb_string(daemon.get(f"{MONO}/superposed")))
    assert len(others) == 4  # each was turned at random before it was sent
    assert all(np.median(np.linalg.norm(other - first, axis=1)) < 3.5 for other in others)


def test_superposed_leaders_come_with_the_heat_maps_similarity(daemon):
    heat, drawn = daemon.get(f"{MONO}/similarity"), daemon.get(f"{MONO}/backbones")
    to_leader = dict(
        zip(heat["models"], heat["values"][heat["models"].index(drawn[0]["model"])], strict=True)
    )
    assert [each["gdt_ts"] for each in drawn] == [to_leader[each["model"]] for each in drawn]


def test_a_displaced_stretch_shows_in_the_alignment_and_on_the_page(daemon, target, pool):
    structure = gemmi.read_pdb_string(pool.native.content)
    for residue in structure[0][0][70:80]:
        for atom in residue:
            atom.pos += gemmi.Position(40, 0, 0)
    del structure[0][0][80:]
    daemon.upload(target, [RawFile("bent.pdb", structure.make_pdb_string().encode())], "mine")
    number = next(
        row["number"] for row in daemon.ranking(target, models=12)["models"] if row["model"] == "bent"
    )

    details = daemon.get(f"/api/targets/{target}/models/{number}")
    assert [residue["band"] for residue in details["residues"][70:]] == [1] * 10 + [0] * 10
    assert all(member["letters"][70:].islower() for member in details["jury"])
    assert details["jury"][0]["agreeing"] > 60
    page = daemon.get(f"/targets/{target}/models/{number}").decode()
    assert re.search(
        r"Doubtful: .*\b(6\d|7[01])–80.*\s+Not modelled: 81–90\.", re.sub("</?span.*?>", "", page)
    )


def test_a_complex_has_chains_and_interfaces(daemon):
    details = daemon.get("/api/targets/DIMER/models/1?range=5-40")  # before its pairs are known, too
    assert [(chain["chain"], chain["residues"]) for chain in details["chains"]] == [("A", 36), ("B", 36)]
    assert details["residues"][0]["position"] == 5
    assert [each["chains"] for each in daemon.get("/api/targets/DIMER/models/1")["interfaces"]] == [
        ["A", "B"]
    ]


def test_no_leader_is_named_when_the_cutoff_zeroes_every_score(daemon):
    page = daemon.get("/targets/MONO?method=jury&cutoff=500").decode()
    assert "Every jury score is 0" in page
    assert "Is the lead real?" not in page


def test_a_repeated_target_moves_its_deadline(daemon, target, pool):
    daemon.add_target(target, pool.sequence, deadline="2100-02-03T04:05:00Z")
    assert daemon.get(f"/api/targets/{target}")["summary"]["deadline"] == "2100-02-03T04:05:00Z"


def test_an_unusable_upload_says_why(daemon):
    status, body = daemon.post_files(f"{MONO}/score", [RawFile("letter.pdb", b"Dear colleague")])
    assert (status, body["error"].startswith("letter.pdb: ")) == (422, True)


BROKEN_METHODS = """
import time
from metaserver.hookspecs import Consensus, hookimpl

class Sleeper(Consensus):
    name = description = "sleeper"
    def score(self, evidence, parameters):
        time.sleep(3600)

class Raiser(Consensus):
    name = description = "raiser"
    def score(self, evidence, parameters):
        raise RuntimeError("out of ideas")

@hookimpl
def register_methods(register):
    register(Sleeper())
    register(Raiser())
"""
BEHIND_A_PROXY = """
plugins = "."
scoring.plugin_timeout = 3000
server = { url = "http://localhost/casp", public = true }
"""


def test_broken_plugins_cost_their_columns_and_links_keep_the_proxys_path(tmp_path, pool):
    (tmp_path / "broken.py").write_text(BROKEN_METHODS)
    with Daemon(tmp_path, BEHIND_A_PROXY, port=free_port()) as daemon:
        daemon.url = f"http://127.0.0.1:{daemon.port}"
        daemon.add_target("T1", pool.sequence)
        daemon.upload("T1", pool.files)
        leader = daemon.ranking("T1", models=12)["models"][0]

        def visit(path):
            return daemon.request(path, token=None)[1].decode()

        page = eventually(lambda: "out of ideas" in (text := visit("/targets/T1")) and text)
        assert f"score</dt><dd>{leader['score']:.3f}" in page
        assert "sleeper …" in page
        assert "Add to the pool" not in page
        everything = page + "".join(map(visit, ["/", "/partners", "/tutorial", "/targets/T1/models/1"]))
        links = re.findall(r'(?:href|src|action|data-source|data-events)="(/[^"]*)"', everything)
        assert len(links) > 50
        assert [link for link in links if not link.startswith("/casp/")] == []
