"""What browsers do differently, in Chromium and in Firefox: the pointer, history and event streams."""

import pytest

from tests.support.browser import DESKTOP, PHONE, tab
from tests.support.daemon import TOKEN, eventually
from tests.support.firefox import firefox

NAMES = "[...document.querySelectorAll('#table tbody th')].map((cell) => cell.textContent)"
TICKED = "[...document.querySelectorAll('[data-superpose]:checked')].map((box) => box.ariaLabel)"
JURY = "[...document.querySelectorAll('[name=servers]:checked')].map((box) => box.value)"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def page(request, daemon, tmp_path_factory):
    if request.param == "chromium":
        opened = tab(request.getfixturevalue("browser"))
    else:
        opened = firefox(tmp_path_factory.mktemp("firefox"))
    with opened as page:
        page.goto(f"{daemon.url}/?token={TOKEN}")
        yield page


def wait_for(page, expression, wanted):
    eventually(lambda: page.evaluate(expression) == wanted, timeout=120)


def click(page, selector, across=0.5):
    wait_for(
        page, f"!!document.querySelector({selector!r}) && !document.querySelector('main[aria-busy]')", True
    )
    element = f"document.querySelector({selector!r})"
    box = page.evaluate(f"{element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect()")
    page.mouse.click(box["x"] + across * box["width"], box["y"] + box["height"] / 2)


def settle(page):
    wait_for(page, "document.querySelectorAll('[data-pending], [aria-busy]').length", 0)


def names_by(daemon, target, query=""):
    return [row["model"] for row in daemon.ranking(target, query)["models"]]


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_click_on_the_plot_picks_the_residue_under_it(page, daemon, pool, screen):
    page.set_viewport_size(screen)
    page.goto(f"{daemon.url}/targets/MONO/models/1")
    wait_for(page, "'state' in document.getElementById('structure').dataset", True)
    for number in (2, 45, 89):
        click(page, "#plot .plot", (number - 0.5) / 90)
        readout = page.evaluate("document.getElementById('residue-readout').textContent")
        assert readout.split()[0] == f"{pool.sequence[number - 1]}{number}"


def test_back_undoes_each_choice_and_restores_the_ticks(page, daemon):
    page.goto(f"{daemon.url}/targets/MONO")
    settle(page)
    click(page, "[aria-label='Superpose beta_TS2']")
    click(page, "[data-remembers]")
    wait_for(page, JURY, ["alpha", "beta", "delta", "gamma"])
    settle(page)
    click(page, "[name=servers][value=alpha]")
    without_alpha = names_by(daemon, "MONO", "method=jury&servers=beta,delta,gamma")
    wait_for(page, NAMES, without_alpha)
    settle(page)

    page.goto(page.evaluate("document.querySelector('#answer-take a').href"))
    page.go_back()
    wait_for(page, NAMES, without_alpha)
    wait_for(page, TICKED, ["Superpose beta_TS2"])
    assert page.evaluate(JURY) == ["beta", "delta", "gamma"]

    page.go_back()
    wait_for(page, JURY, ["alpha", "beta", "delta", "gamma"])
    wait_for(page, NAMES, names_by(daemon, "MONO", "method=jury"))
    page.go_back()
    wait_for(page, "document.querySelector('[name=method]').value", "weighted")
    wait_for(page, NAMES, names_by(daemon, "MONO"))
    assert page.evaluate(TICKED) == ["Superpose beta_TS2"]


def test_an_arrival_shows_without_a_reload(page, daemon, target, pool):
    page.goto(f"{daemon.url}/targets/{target}")
    wait_for(page, "window.neverReloaded = true, document.getElementById('connection').textContent", "Live")
    daemon.upload(target, pool.files[:1])
    daemon.ranking(target, models=12)
    wait_for(page, NAMES, names_by(daemon, target))
    assert page.evaluate("window.neverReloaded")
