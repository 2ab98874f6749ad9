"""The generated reference is up to date, and everything in it is described."""

import re

import pytest

import metaserver
from docs import generate
from metaserver import hookspecs, testing
from metaserver.web.app import make_app
from tests.support.manual import text_of

PAGES = {f"docs/reference/{page.__name__}.md": page for page in generate.PAGES}


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_up_to_date(page):
    assert text_of(page) == generate.text_of(PAGES[page]()), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES)
def test_every_row_says_what_it_means(page):
    tables = re.findall(r"(?m)(?:^\|.*\n)+", text_of(page))
    assert tables
    for table in tables:
        heads, _, *rows = (re.split(r"(?<!\\)\|", line) for line in table.splitlines())
        column = heads.index(" What it does " if " Route " in heads else " Meaning ")
        blank = [row[1].strip() for row in rows if not row[column].strip()]
        assert not blank, f"Describe {', '.join(blank)} in the code, and run `make docs`."


@pytest.mark.parametrize(
    ("page", "names"),
    [("python", metaserver.__all__), ("plugins", hookspecs.__all__), ("plugins", testing.__all__)],
)
def test_every_public_name_is_listed(page, names):
    listed = re.findall(r"(?m)^(?:#+|\|) `(?:async )?(\w+)", text_of(f"docs/reference/{page}.md"))
    assert set(names) <= set(listed)


def test_every_route_of_the_api_is_listed():
    text = text_of("docs/reference/api.md").replace("…", "/api/targets/{id}")
    routes = {
        (each.method, each.resource.canonical) for each in make_app(None, None, None, None).router.routes()
    }
    assert {route for route in routes if route[1].startswith("/api/") and route[0] != "HEAD"} == set(
        re.findall(r"(?m)^\| `([A-Z]+) (/api/\S+)`", text)
    )
