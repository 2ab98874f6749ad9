"""A program or plugin that follows a released manual keeps working."""

import re
import subprocess

import pytest

from metaserver.testing import simulated_pool
from tests.support import manual
from tests.support.outside import program, unavailable
from tests.support.terminal import Terminal

RELEASE = "812a15e"


def released_text(page):
    shown = subprocess.run(
        [program("git"), "show", f"{RELEASE}:{page}"], cwd=manual.ROOT, capture_output=True, encoding="utf-8"
    )
    if shown.returncode:
        unavailable(f"needs the git history, back to {RELEASE}")
    return shown.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/plugins.md", "docs/commands.md"])
def test_a_released_pages_examples_run(page, tmp_path):
    (released := tmp_path / "released.md").write_text(released_text(page), encoding="utf-8")
    terminal = Terminal(tmp_path)
    simulated_pool().write(terminal.folder / "models")
    assert any(manual.follow(released, terminal).values())


@pytest.mark.parametrize(
    "page", ["api", "commands", "configuration", "partners", "plugins", "python", "season"]
)
def test_what_a_released_pages_tables_name_is_still_in_the_reference(page):
    """The reference is generated, so these keys, options, routes and members still exist."""
    cells = " ".join(re.findall(r"(?m)^\|([^|]*)\|", released_text(f"docs/{page}.md")))
    names = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`(?:await )?([^`]+)`", cells))))
    # The guides have the partners' placeholders and the metrics.
    pages = [each for each in manual.PAGES if re.search("reference/|partners|operating", each)]
    text = " ".join(map(manual.text_of, pages)).replace("metaserver_", "")
    assert names and not {name for name in names if not name.isupper()} - set(re.findall(r"[\w-]+", text))
