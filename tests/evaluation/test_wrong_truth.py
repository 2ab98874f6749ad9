"""A truth that can't be the target's is refused, and any other can be withdrawn."""

import itertools
import re
from dataclasses import replace

import gemmi
import pytest
from aiohttp import web

import metaserver
from metaserver.evaluation.cases import open_season
from metaserver.evaluation.evaluator import Evaluator
from metaserver.evaluation.plausibility import contradiction
from metaserver.registry import Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.runners import Threads
from metaserver.store.records import TargetRecord
from metaserver.structures.files import RawFile
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.testing.pools import simulated_pool
from tests.reliability.test_damage import edit
from tests.support.answering import serving
from tests.support.browser import chromium, expect, tab
from tests.support.clock import clock  # noqa: F401
from tests.support.collecting import until, website
from tests.support.daemon import Daemon, eventually
from tests.support.outside import shared
from tests.support.seasons import table

POOL = simulated_pool(models=8, servers=4, residues=60)  # alpha is the best server and delta the worst
SWAPS = {"LEU": "MET", "ASP": "ASN", "LYS": "ARG", "VAL": "THR", "ILE": "PHE"}  # they make another molecule
OTHER = replace(
    POOL,
    sequence=POOL.sequence.translate(str.maketrans("LDKVI", "MNRTF")),
    files=[
        RawFile(
            file.path, re.sub("|".join(SWAPS), lambda name: SWAPS[name[0]], file.content.decode()).encode()
        )
        for file in POOL.files
    ],
)
UPSIDE_DOWN = RawFile("labels.tsv", table({"alpha_TS1": 10, "beta_TS1": 20, "delta_TS1": 90}).encode())
TRUTH, RECORDS = "/api/targets/T1/truth", "/api/evaluation/track-records"


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path) as running:
        for name, pool in (("T1", POOL), ("T2", OTHER)):
            running.add_target(name, pool.sequence)
            running.upload(name, pool.files)
        yield running


def scores(daemon):
    return {each["model"]: each["score"] for each in daemon.ranking("T2", models=8)["models"]}


def best(daemon):
    return daemon.get("/api/evaluation")["targets"].get("T1", {}).get("best")


def test_what_contradicts_the_target_or_its_native_is_refused(daemon):
    foreign = {
        "named after T2": RawFile("T2.tsv", UPSIDE_DOWN.content),
        "named after T0999-D1": RawFile("scores_T0999-D1.txt", UPSIDE_DOWN.content),
        "no row for T1": RawFile("all.csv", b"target,model,GDT_TS\nT2,alpha_TS1,50"),
        "another sequence": RawFile(
            "a.csv", f"model,GDT_TS,sequence\nalpha_TS1,50,{OTHER.sequence}".encode()
        ),
        "is about T2": RawFile("a.qa", b"PFRMAT QA\nTARGET T2\nalpha_TS1 0.9\nEND\n"),
    }
    for words, file in foreign.items():
        assert words in daemon.post_files(TRUTH, [file])[1]["error"]
    assert daemon.post_files(TRUTH, [UPSIDE_DOWN, POOL.native])[0] == 409
    assert daemon.get(TRUTH) == {} and daemon.get(RECORDS) == []

    assert daemon.post_files(TRUTH, [POOL.native])[0] == 200
    status, reply = daemon.post_files(TRUTH, [UPSIDE_DOWN])
    assert status == 409 and f"off that against {POOL.native.path}" in reply["error"]
    assert daemon.get(RECORDS)[0]["server"] == "alpha"

    agreeing = RawFile("T1.tsv", table({"alpha_TS1": round(100 * best(daemon)) - 2}).encode())
    assert daemon.post_files(TRUTH, [agreeing])[1]["evaluation"]["truth_from"] == "table"
    assert daemon.request(f"{TRUTH}?name=labels", method="DELETE")[1]["evaluation"]["truth_from"] == "native"


def test_withdrawing_a_truth_or_imported_results_puts_other_rankings_back(daemon):
    before = scores(daemon)
    assert daemon.post_files(TRUTH, [UPSIDE_DOWN])[0] == 200
    assert scores(daemon) != before
    assert daemon.post_files(TRUTH, [POOL.native])[0] == 409
    assert daemon.request(f"{RECORDS}?target=T1", method="DELETE")[0] == 409
    assert daemon.request(TRUTH, method="DELETE") == (200, {"id": "T1", "evaluation": None})
    assert (scores(daemon), daemon.get(RECORDS)) == (before, [])
    assert daemon.request(TRUTH, method="DELETE")[0] == 404

    daemon.post_files(RECORDS, [RawFile("old.csv", b"target,model,GDT_TS\nT7,alpha_TS1,5\nT7,delta_TS1,95")])
    assert scores(daemon) != before
    assert daemon.request(f"{RECORDS}?target=T7", method="DELETE") == (200, {"targets": []})
    daemon.stop()
    assert (scores(daemon.start()), daemon.get(RECORDS), best(daemon)) == (before, [], None)


def test_the_board_follows_for_a_closed_target_that_is_not_loaded(daemon):
    def leader_score():
        return daemon.get("/api/targets?q=T2")["targets"][0]["leader_score"]

    before = max(scores(daemon).values())
    daemon.post_files(TRUTH, [UPSIDE_DOWN])
    misled = max(scores(daemon).values())
    eventually(lambda: leader_score() == misled != before, timeout=60)
    daemon.add_target("T2", OTHER.sequence, deadline="2020-01-01T00:00Z")
    eventually(lambda: daemon.get("/api/targets?q=T2")["targets"][0]["state"] == "closed")
    daemon.stop()
    assert daemon.start().request(TRUTH, method="DELETE")[0] == 200
    eventually(lambda: leader_score() == before, timeout=60)


def test_a_model_that_was_taken_for_the_native_comes_back(daemon):
    assert daemon.post_files(TRUTH, POOL.files[:1])[0] == 200
    assert len(daemon.get("/api/targets/T1")["excluded"]) == 1
    assert daemon.request(TRUTH, method="DELETE")[0] == 200
    assert daemon.get("/api/targets/T1")["excluded"] == []


def test_the_page_withdraws_both(daemon):
    daemon.post_files(TRUTH, [UPSIDE_DOWN])
    daemon.post_files(RECORDS, [RawFile("old.csv", b"target,model,GDT_TS\nT7,alpha_TS1,5\nT7,delta_TS1,95")])
    with chromium() as browser, tab(browser, daemon.url) as page:
        page.goto(f"{daemon.url}/evaluation")
        for name in ("Withdraw labels.tsv", "Withdraw its results"):
            page.get_by_role("button", name=name).click()
            expect(page.get_by_role("button", name=name)).to_have_count(0)
            page.wait_for_load_state()
    assert daemon.get(RECORDS) == [] and daemon.get(TRUTH) == {}


def test_an_evaluation_follows_a_replaced_model_and_is_rebuilt_if_its_row_is_damaged(daemon):
    daemon.post_files(TRUTH, [POOL.native])
    first = daemon.get(RECORDS)
    worse = simulated_pool(models=12, servers=4, residues=60).files[-1]
    daemon.post_files("/api/targets/T1/models?replace=true", [RawFile("alpha_TS1", worse.content)])
    daemon.ranking("T1", models=8)
    eventually(lambda: daemon.get(RECORDS) != first, timeout=60)

    league = daemon.get("/api/evaluation")["league"]
    daemon.stop()
    edit("UPDATE evaluations SET outcome = '{}'")(daemon.data / "catalogue.db")
    daemon.start()
    eventually(lambda: daemon.get("/api/evaluation")["league"] == league, timeout=60)


async def test_an_outage_of_the_pdb_and_a_native_that_contradicts_the_table_raise_alerts(tmp_path, clock):  # noqa: F811
    structure = gemmi.read_pdb_string(POOL.native.content.decode())
    structure.setup_entities()
    status = 503

    async def pdb(request):
        return web.Response(status=status, text=structure.make_mmcif_document().as_string())

    async with website(pdb) as url, serving(tmp_path, evaluation={"pdb_url": url}) as running:
        season, evaluator = running.season, Evaluator(running.season)
        await season.add_target(TargetRecord(id="T1", subunits=POOL.target.subunits, pdb_codes=("1abc",)))
        await season.receive("T1", POOL.files)
        await evaluator.take_truth("T1", [UPSIDE_DOWN])
        await until(lambda: season.summaries["T1"].leader, timeout=120)
        await evaluator.start()
        await until(lambda: evaluator.failures, timeout=120)
        await clock.advance(61)
        assert "503" in await running.alerted("Fetching natives is held up")

        await until(lambda: evaluator.failures, timeout=120)
        status = 200
        await clock.advance(121)
        await until(lambda: evaluator.outcomes["T1"].sources["gdt-ts"] == "native", timeout=120)
        await clock.advance(61)
        assert "labels.tsv" in await running.alerted("withdraw one")
        await evaluator.withdraw_truth("T1", "labels")
        assert not season.holdups.overdue()
        await evaluator.stop()


def without_codes(file):
    """Its last column holds CASP's accession codes, which name the target."""
    return RawFile(file.path, b"\n".join(line.rpartition(b"\t")[0] for line in file.content.splitlines()))


def test_real_tables_pass_on_their_own_target_and_on_no_other():
    with open_season(shared("data/casp"), Engine(Registry(None), Threads(2)), DEFAULT_LIMITS) as cases:
        cases = [case for case in cases if case.table]
        pools = {case.id: case.load()[0] for case in cases}
        caught_by_models = conclusive = 0
        for case, other in itertools.product(cases, repeat=2):
            bare = without_codes(other.table)
            by_codes, by_native, by_models = (
                contradiction(file, native, pools[case.id], [], {})
                for file, native in ((other.table, None), (bare, case.native), (bare, None))
            )
            assert bool(by_codes) == bool(by_native) == (case is not other)
            assert not (by_models and case is other)
            assert not by_codes or by_codes.is_conclusive
            caught_by_models += bool(by_models)
            conclusive += sum(each.is_conclusive for each in (by_native, by_models) if each)
    assert len(cases) == 5 and caught_by_models >= 19
    assert conclusive >= 38  # of 40


def test_evaluate_names_a_table_that_contradicts_its_target(tmp_path):
    too_good = {file.path: 99 for file in POOL.files}
    for target in ("with-native", "alone", "named"):
        (tmp_path / target / "models").mkdir(parents=True)
        for file in POOL.files:
            (tmp_path / target / "models" / file.path).write_bytes(file.content)
        (tmp_path / target / "labels.tsv").write_text(table(too_good))
    (tmp_path / "with-native/native.pdb").write_bytes(POOL.native.content)
    rows = (f"named\t{name}\t{score}\n" for name, score in too_good.items())
    (tmp_path / "named/labels.tsv").write_text("".join(["target\tmodel\tGDT_TS\n", *rows]))
    evaluation = metaserver.evaluate(tmp_path, "refall", single_model_scores=False)
    sources = {outcome.target: outcome.sources["gdt-ts"] for outcome in evaluation.outcomes}
    assert set(sources.values()) == {"table"}  # the user put it there
    doubts = {each.target: " ".join(each.notes) for each in evaluation.outcomes}
    assert "off that against native.pdb" in doubts["with-native"]
    assert "their structures rule out" in doubts["alone"]
    assert not doubts["named"]


def test_evaluate_does_not_use_the_table_of_another_target(tmp_path):
    def labels(code, names):
        return "".join(["model\tGDT_TS\tcode\n", *(f"{name}\t99\t{code}\n" for name in names)])

    ours = [file.path for file in POOL.files]
    tables = {
        "T0001": labels("T0002TS001_1", ours),
        "T0002_rerun": labels("T0002TS001_1", ours),
        "other-pool": labels("", [*ours[1:], "omega_TS1"]),
        "other-pool-with-native": labels("", [*ours[1:], "omega_TS1"]),
    }
    for target, text in tables.items():
        POOL.write(tmp_path / target / "models")
        (tmp_path / target / "labels.tsv").write_text(text)
    (tmp_path / "other-pool-with-native/native.pdb").write_bytes(POOL.native.content)
    evaluation = metaserver.evaluate(tmp_path, "refall", single_model_scores=False)
    sources = {name: each.truth_from for name, each in evaluation.targets.items()}
    assert sources == {"T0002_rerun": "table", "other-pool-with-native": "native"}
    assert "named after T0002" in evaluation.skipped["T0001"]
    assert "add a column `target` with other-pool" in evaluation.skipped["other-pool"]
