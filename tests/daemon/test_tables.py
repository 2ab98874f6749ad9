import pytest

import metaserver
from metaserver.testing.pools import simulated_pool
from metaserver.web.ranking_file import RESIDUES_AT_ONCE
from tests.support.daemon import Daemon
from tests.support.docked import ANTIGEN, HEAVY, LIGHT, antibody, as_files, three_poses, written
from tests.support.pools import tsv_rows

RANKING = "/api/targets/H1/ranking"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon")) as running:
        running.add_target("H1", f">H\n{HEAVY}\n>L\n{LIGHT}\n>A\n{ANTIGEN}\n", stoichiometry="A1B1C1")
        running.upload("H1", as_files(three_poses()))
        running.ranking("H1", models=7)
        yield running


def test_the_daemon_gives_the_rows_that_python_does(daemon, tmp_path):
    native = {"native.pdb": antibody("bottom", 50)}
    assert daemon.request(f"{RANKING}?native=true")[0] == 409
    assert daemon.post_files("/api/targets/H1/truth", as_files(native))[0] == 200
    pool = metaserver.load_pool(written(tmp_path, three_poses() | native), native=tmp_path / "native.pdb")
    for by in ("model", "interface", "residue"):
        reply = daemon.ranking("H1", f"interface=H,L:A&by={by}&score=pdockq,ipsae&native=true&clusters=true")
        rows = pool.table(pool.rank(interface="H,L:A"), by=by, scores=["pdockq", "ipsae"], clusters=True)
        assert reply["rows"] == [pytest.approx(row, abs=1e-4) for row in rows]
        assert reply["interface"] == "H,L:A" and [each["size"] for each in reply["clusters"]] == [4, 2, 1]


def test_a_search_chooses_the_models_of_a_table(daemon):
    rows = tsv_rows(daemon.get(f"{RANKING}?by=interface&q=beta&format=tsv").decode())
    assert [(row["model"], row["chains"]) for row in rows] == [
        ("beta_TS1", each) for each in ("A:H", "A:L", "H:L")
    ]


def test_the_pages_and_the_downloads_take_an_interface(daemon):
    best = daemon.ranking("H1", "interface=H,L:A")["models"]
    assert b"the interface H,L:A" in daemon.get("/targets/H1?interface=H,L:A")
    daemon.get(f"/targets/H1/models/{best[0]['number']}?interface=H:A")
    assert daemon.get("/api/targets/H1/similarity?interface=H,L:A")["similarity"] == "pose"
    picks = daemon.get("/api/targets/H1/qa?qmode=3&interface=H,L:A").decode().splitlines()[-2]
    assert picks.split() == [row["model"] for row in best[:5]]


@pytest.mark.parametrize("query", ["by=chain", "score=ipsea", "interface=H:X"])
def test_a_mistake_is_a_400(daemon, query):
    assert daemon.request(f"{RANKING}?{query}")[0] == 400


def test_a_table_that_is_sent_in_parts_is_the_whole_table(daemon):
    pool = simulated_pool(RESIDUES_AT_ONCE // 400 + 3, residues=400)
    daemon.add_target("LONG", pool.sequence)
    daemon.upload("LONG", pool.files)
    whole = daemon.ranking("LONG", "by=residue", len(pool.files))["rows"]
    sent = tsv_rows(daemon.get("/api/targets/LONG/ranking?by=residue&format=tsv").decode())
    assert len(sent) == 400 * len(pool.files)
    assert [(row["model"], row["residue"]) for row in sent] == [
        (row["model"], row["residue"]) for row in whole
    ]
    assert [float(row["lddt"]) for row in sent] == pytest.approx([row["lddt"] for row in whole], abs=1e-5)
