"""The examples in the manual and in the source run."""

import doctest
import tomllib
from importlib import import_module

import pytest

from metaserver.config.root import Config
from metaserver.testing import simulated_pool, write_season
from tests.support.manual import FILE_NAME, PACKAGES, PAGES, ROOT, blocks_of, follow
from tests.support.terminal import Terminal

WITH_DOCTESTS = [
    ".".join([package, *file.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__")
    for folder, package in PACKAGES.items()
    for file in sorted((ROOT / folder).rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


# The tutorial has a test of its own. Other pages' commands need a season or outside data.
@pytest.mark.parametrize("page", ["docs/python.md", "docs/plugins.md", "docs/commands.md"])
def test_a_pages_examples_run(page, tmp_path):
    terminal = Terminal(tmp_path)
    simulated_pool().write(terminal.folder / "models")
    assert any(follow(page, terminal).values())


@pytest.mark.parametrize("page", ["docs/choosing.md", "docs/methods.md", "docs/evaluation.md"])
def test_the_examples_for_choosing_a_model_run(page, tmp_path):
    terminal = Terminal(tmp_path)
    simulated_pool().write(terminal.folder / "models")
    write_season(terminal.folder / "season")
    assert all(follow(page, terminal).values())


def test_every_example_of_a_config_file_is_valid():
    examples = [
        text
        for page in PAGES
        for language, text in blocks_of(page)
        if language == "toml" and not FILE_NAME.match(text)
    ]
    assert examples
    for example in examples:
        Config.model_validate(tomllib.loads(example))


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_a_modules_doctests_pass(module):
    results = doctest.testmod(import_module(module))
    assert results.attempted
    assert not results.failed
