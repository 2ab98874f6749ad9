"""Pages leave out what says nothing, and keep long names and residue numbers readable."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from metaserver.runtime.clock import now
from metaserver.runtime.holdups import Holdup
from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from metaserver.web.templating import environment
from tests.pages.test_in_the_browser import choose_files
from tests.support.archives import tar
from tests.support.browser import expect, settle
from tests.support.pae import with_pae

JOB = "target_with_dropout{}notemplateseed4recycles21_f0f76"
NAME = JOB + "_unrelaxed_rank_{:03}_alphafold2_multimer_v3_model_1_seed_00{}"
LONG_ID = "a_screen.fold_a_nanobody_8im0_on_mcherry_seed_1"


@pytest.fixture(scope="module")
def runs(daemon, pool):
    """Three runs of one predictor, whose names differ in one letter, in one upload with their sequence."""
    members = {
        f"S{index % 3}/{NAME.format(index % 3, index // 3 + 1, index // 3)}.pdb": file.content
        for index, file in enumerate(pool.files)
    }
    daemon.add_target(LONG_ID, pool.sequence, description="words " * 30)
    fasta = RawFile("sequence.fasta", f">target\n{pool.sequence}\n".encode())
    daemon.upload(LONG_ID, [RawFile("runs.tgz", tar(members)), fasta])
    daemon.ranking(LONG_ID, models=12)
    return f"{daemon.url}/targets/{LONG_ID}"


def test_runs_with_long_names_are_told_apart_and_found_by_their_folders(page, runs):
    page.goto(runs)
    names = page.locator("#table tbody th")
    found = {re.fullmatch(r"S(\d)/….*rank_00(\d).*", name).groups() for name in names.all_inner_texts()}
    assert found == {(run, rank) for run in "012" for rank in "1234"}
    page.get_by_label("Find a model").fill("S1/")
    expect(names).to_have_count(4)


@pytest.mark.parametrize("folder", ["", "fold_a_nanobody_on_mcherry_seed_1/", "predictions/"])
def test_samples_of_one_job_lose_the_jobs_name(daemon, pool, folder):
    name = f"JOB{len(folder)}"
    members = {
        f"{folder}fold_a_nanobody_on_mcherry_seed_1_model_{index}.pdb": file.content
        for index, file in enumerate(pool.files[:2])
    }
    daemon.add_target(name, pool.sequence)
    daemon.upload(name, [RawFile("job.tgz", tar(members))])
    daemon.ranking(name, models=2)
    shown = daemon.get(f"/api/targets/{name}/similarity")["short_names"]
    assert sorted(shown.values()) == ["…model_0", "…model_1"]


def test_one_upload_of_one_source_has_no_difficulty_history_or_awaited_partners(page, daemon, runs):
    page.goto(runs)
    settle(page)
    expect(page.locator("h1 .badge")).to_have_text(["collecting"])
    for part in ("#history", "#answer-awaited", "#receipts"):
        expect(page.locator(part)).to_be_hidden()
    page.goto(f"{daemon.url}/targets/MONO")
    expect(page.locator("h1 .badge")).to_have_count(2)
    expect(page.locator("#heading")).to_contain_text("1 file not used")


def test_the_board_fits_a_desktop_and_has_no_blank_column(page, daemon, runs):
    page.goto(daemon.url)
    assert page.locator("#table").evaluate("table => table.scrollWidth <= table.clientWidth")
    page.goto(f"{daemon.url}/?q={LONG_ID}")
    cells = page.locator("#table tbody tr > *").all_inner_texts()
    assert "–" not in cells and len(cells) == page.locator("#table thead th").count()
    assert re.fullmatch(r"….*model_1_seed_00\d", cells[2])


def test_the_plot_and_the_pae_number_each_chains_residues(page, daemon):
    dimer = simulated_pool(4, 4, residues=60, copies=2)
    daemon.add_target("AXES", dimer.sequence, stoichiometry="A2")
    daemon.upload("AXES", [*with_pae(dimer.files[0], 1, np.full((120, 120), 3.0)), *dimer.files[1:3]])
    (number,) = [row["number"] for row in daemon.ranking("AXES", models=3)["models"] if "job" in row["model"]]
    page.goto(f"{daemon.url}/targets/AXES/models/{number}")
    settle(page)
    expect(page.locator("#plot .chains text")).to_have_text(["A", "B"])
    for labels in ("#plot .plot text[dy='16']", ".pae-numbers span"):
        expect(page.locator(labels)).to_have_text(["20", "40", "60"] * 2)
        page.locator(labels).nth(4).scroll_into_view_if_needed()
        box = page.locator(labels).nth(4).bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] - 30)
        expect(page.locator("#residue-readout")).to_contain_text(f"B:{dimer.sequence[39]}40")
        page.get_by_role("slider").fill("0")

    page.goto(f"{daemon.url}/targets/AXES")
    expect(page.locator("#answer-unreliable .chains text")).to_have_text(["A", "B"])
    page.get_by_role("button", name="Score my model").click()
    choose_files(page, replace(dimer.files[3], path=NAME.format(0, 1, 0) + ".pdb"))
    page.locator("#score").click()
    expect(page.locator("#outcome thead")).to_contain_text(re.compile(r"Interface\s*Exp. DockQ"))
    assert page.locator("#outcome tbody th").evaluate("cell => cell.scrollWidth <= cell.clientWidth")


def test_a_sampled_ranking_says_so_and_offers_all_pairs(page, daemon):
    large = simulated_pool(510, 6, residues=24)
    daemon.add_target("MANY", large.sequence)
    daemon.upload("MANY", [RawFile("all.tgz", tar({file.path: file.content for file in large.files}))])
    sample = daemon.ranking("MANY", models=510)["sample"]
    page.goto(f"{daemon.url}/targets/MANY?page=5")
    expect(page.locator("#sampled")).to_contain_text(re.compile(rf"{sample} of the 510 .* marked \*", re.S))
    expect(page.locator("#table .estimated").first).to_have_text("*")
    page.get_by_role("link", name="Compare all pairs").click()
    expect(page.locator("#sampled, #behind, #table .estimated")).to_have_count(0)
    wanted = daemon.ranking("MANY", "exact=true", 510)["models"][:50]
    expect(page.locator("td.ordering")).to_have_text([f"{row['score']:.3f}" for row in wanted])


@pytest.mark.parametrize("amount", [1, 4])
def test_holdups_share_one_notice_that_has_each_reason(amount):
    holdups = [Holdup(f"Collecting from p{index}", f"reason {index}", now()) for index in range(amount)]
    text = environment.get_template("parts/holdups.html").render(holdups=holdups, root="")
    assert text.count("notice") == 1 and all(holdup.why in text for holdup in holdups)


def test_two_tables_are_saved_under_two_names(page, daemon):
    def saved_as(by):
        reply = page.request.get(f"{daemon.url}/api/targets/DIMER/ranking?format=csv&by={by}")
        return reply.headers["content-disposition"].rpartition("'")[2]

    assert [saved_as("model"), saved_as("interface")] == ["DIMER-ranking.csv", "DIMER-interfaces.csv"]


def test_the_daemon_leaves_no_import_of_scipy_to_the_threads_that_draw_a_page():
    wanted = "{'scipy.cluster.hierarchy', 'scipy.spatial.distance', 'scipy.sparse'}"
    script = f"import sys, metaserver.daemon; assert {wanted} <= sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)
