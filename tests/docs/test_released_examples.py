"""A program or plugin that follows a released manual keeps working."""

import subprocess

import pytest

from metaserver.testing import simulated_pool
from tests.support import manual
from tests.support.outside import program, unavailable
from tests.support.terminal import Terminal

RELEASE = "812a15e"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/plugins.md", "docs/commands.md"])
def test_a_released_pages_examples_run(page, tmp_path):
    shown = subprocess.run(
        [program("git"), "show", f"{RELEASE}:{page}"], cwd=manual.ROOT, capture_output=True
    )
    if shown.returncode:
        unavailable(f"needs the git history, back to {RELEASE}")
    (released := tmp_path / "released.md").write_bytes(shown.stdout)
    terminal = Terminal(tmp_path)
    simulated_pool().write(terminal.folder / "models")
    assert any(manual.follow(released, terminal).values())
