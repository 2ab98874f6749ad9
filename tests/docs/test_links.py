"""The manual's links lead somewhere, and its lists of pages and folders are whole."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.support.manual import PACKAGES, PAGES, ROOT, text_of, tokens_of


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def anchors_of(page):
    return {
        anchor(title.content) for token, title in pairwise(tokens_of(page)) if token.type == "heading_open"
    }


def linked(page, address):
    """The file and the anchor that a link leads to."""
    parts = urlsplit(address)
    return (
        ((ROOT / page).parent / unquote(parts.path)).resolve() if parts.path else ROOT / page
    ), parts.fragment


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    addresses = filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline))
    broken = []
    for address in (address for address in addresses if not urlsplit(address).scheme):
        file, fragment = linked(page, address)
        if not file.exists() or (fragment and fragment not in anchors_of(file)):
            broken.append(address)
    assert not broken, f"{page} links to files or headings that don't exist: {', '.join(broken)}"


def test_the_readme_lists_every_page():
    missing = [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")]
    assert not missing, f"Link {', '.join(missing)} from README.md"


def test_the_architecture_page_lists_the_folders():
    listed = set(
        re.findall(r"`(\w+)/`", "\n".join(re.findall(r"(?m)^\|.*", text_of("docs/architecture.md"))))
    )
    folders = {file.parent.name for file in (ROOT / "metaserver").glob("*/__init__.py")}
    assert listed == {"metaserver", *folders}


def test_the_pages_that_the_source_names_exist():
    files = [file for folder in (*PACKAGES, "benchmarks", "deploy") for file in (ROOT / folder).rglob("*.*")]
    texts = (
        file.read_text() for file in files if file.suffix in (".py", ".toml", ".html", ".jinja", ".conf")
    )
    named = {page for text in texts for page in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and named <= set(PAGES)
