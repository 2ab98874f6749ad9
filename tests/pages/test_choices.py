"""The jury, the ticks and the pictures of a target's page, in Chromium."""

from dataclasses import replace

import pytest

from tests.support.browser import DESKTOP, PHONE, expect, settle

LONG_NAME = (
    "MSAdepthreduction_ASCT2PDB7BCQa_9e487_unrelaxed_rank_{0:03}_alphafold2_ptm_model_3_seed_{0:03}.pdb"
)
# Notes every pair of leader and verdict that the page ever shows.
WATCH_VERDICTS = """() => {
    const text = (id) => document.querySelector(id).textContent;
    window.seen = [];
    new MutationObserver(() => seen.push([text("#answer-take a"), text("#answer-trust")]))
        .observe(document.getElementById("answers"), {subtree: true, childList: true, characterData: true});
}"""


def choose_method(page, method):
    page.get_by_role("combobox", name="Method").select_option(method)
    expect(page.locator("th[aria-sort]")).to_contain_text(method)
    settle(page)


def test_a_jury_outlasts_another_method_and_takes_in_a_later_server(page, daemon, target, pool):
    page.goto(f"{daemon.url}/targets/{target}?method=jury")
    page.get_by_label("beta", exact=True).uncheck()
    page.wait_for_url("**/*servers.except=beta")
    choose_method(page, "pcons")
    choose_method(page, "jury")
    expect(page.get_by_label("beta", exact=True)).not_to_be_checked()

    daemon.upload(target, pool.files[:1], "latecomer")
    wanted = daemon.ranking(target, "method=jury&servers=alpha,gamma,delta,latecomer", 12)
    expect(page.get_by_label("latecomer", exact=True)).to_be_checked()
    expect(page.locator("td.ordering")).to_have_text([f"{row['score']:.1f}" for row in wanted["models"]])


def test_a_jury_picked_from_nothing_is_just_those(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO?method=jury")
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("gamma", exact=True).check()
    page.wait_for_url("**/*servers=gamma")
    page.get_by_label("beta", exact=True).check()
    page.wait_for_url("**/*servers=beta&servers=gamma")


def test_a_new_leader_never_stands_beside_the_old_verdict(page, daemon, target):
    page.goto(f"{daemon.url}/targets/{target}?method=stranger")
    settle(page)
    old_leader, old_verdict = (
        page.locator(part).text_content() for part in ("#answer-take a", "#answer-trust")
    )
    page.evaluate(WATCH_VERDICTS)
    page.get_by_role("combobox", name="Upside down").select_option("true")
    expect(page.locator("#answer-take a")).not_to_have_text(old_leader)
    settle(page)
    beside_the_new = [verdict for leader, verdict in page.evaluate("seen") if leader != old_leader]
    assert "Trying the jury" in beside_the_new[0] and old_verdict != beside_the_new[0]


def test_the_3d_view_follows_the_ticks_after_back_and_an_exclusion(page, daemon, target):
    first, *_, last = daemon.ranking(target)["models"]
    page.goto(f"{daemon.url}/targets/{target}")
    page.get_by_label(f"Superpose {last['model']}").check()
    page.locator("#answer-take a").click()
    expect(page.locator("#structure")).to_be_visible()
    page.go_back()
    expect(page.get_by_label(f"Superpose {last['model']}")).to_be_checked()
    expect(page.locator("#leaders-legend")).to_have_text(last["model"])

    assert daemon.request(f"/api/targets/{target}/models/{last['number']}/exclude", b"")[0] == 200
    expect(page.locator("#leaders-legend li").first).to_contain_text(first["model"])
    expect(page.locator("#leaders-legend li")).to_have_count(3)
    expect(page.locator("#leaders")).to_have_attribute("data-state", "drawn")


@pytest.mark.parametrize(("width", "row"), [(DESKTOP["width"], -1), (PHONE["width"], 0)])
def test_the_3d_view_is_in_sight_when_a_far_row_is_ticked(page, daemon, width, row):
    page.set_viewport_size({"width": width, "height": 400})
    page.goto(f"{daemon.url}/targets/MONO")
    settle(page)
    page.locator("[data-superpose]").nth(row).check()
    expect(page.locator("#leaders")).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Untick all").click()
    expect(page.locator("#leaders")).not_to_be_in_viewport(ratio=0.5)


def test_the_heat_map_lists_its_clusters_and_leads_to_the_table(page, daemon):
    heat = daemon.get("/api/targets/MONO/similarity")
    members = {name for name, cluster in zip(heat["models"], heat["clusters"], strict=True) if cluster == 1}
    assert 1 < len(members) < 12
    page.goto(f"{daemon.url}/targets/MONO")
    settle(page)
    side = page.locator("#heat canvas").bounding_box()["width"]
    page.locator("#heat canvas").click(position={"x": 0.98 * side, "y": 0.08 * side})
    for name in (heat["models"][0], heat["models"][-1]):
        expect(page.get_by_label(f"Superpose {name}")).to_be_checked()

    page.get_by_text("Cluster 1", exact=True).click()
    assert set(page.locator("#cluster-1 li").all_inner_texts()) == members
    page.locator("#cluster-1").get_by_role("link", name="Show only these").click()
    expect(page.locator("#table tbody th")).to_have_count(len(members))
    assert set(page.locator("#table tbody th").all_inner_texts()) == members


def test_long_names_fit_and_differ_and_all_near_ties_can_be_read(page, daemon, pool):
    twins = [
        replace(
            pool.files[0], path=LONG_NAME.format(rank), content=b"REMARK %d\n" % rank + pool.files[0].content
        )
        for rank in range(1, 7)
    ]
    daemon.add_target("LONG", pool.sequence)
    daemon.upload("LONG", twins)
    ranked = daemon.ranking("LONG", "method=refall", 6)["models"]
    for path in (f"/models/{ranked[0]['number']}", "?method=refall"):
        page.goto(f"{daemon.url}/targets/LONG{path}")
        settle(page)
        for screen in (PHONE, DESKTOP):
            page.set_viewport_size(screen)
            # The 3D view follows a new size a moment later.
            expect(page.locator("html")).to_have_js_property("scrollWidth", screen["width"])
    cells = page.locator("#table tbody th")
    assert len(set(cells.all_inner_texts())) == 6
    assert all(cells.evaluate_all("cells => cells.map((cell) => cell.scrollWidth <= cell.clientWidth)"))

    page.get_by_role("button", name="and 3 more").click()
    expect(page.locator("#all-near-ties")).to_be_visible()
    assert page.locator("#all-near-ties span").all_inner_texts() == cells.all_inner_texts()[1:]


def test_the_colour_key_is_above_the_table_and_a_mistyped_range_is_named(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO")
    assert page.locator("#ranking .legend").bounding_box()["y"] < page.locator("#table").bounding_box()["y"]
    page.get_by_label("Residues").fill("10 to 20")
    page.keyboard.press("Enter")
    expect(page.locator("#answer-take")).to_contain_text("write it as 10-120")
