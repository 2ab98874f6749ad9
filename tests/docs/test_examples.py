"""The examples in the manual and in the source run."""

import doctest
import re
import tomllib
from importlib import import_module

import click
import pytest

from metaserver.cli import metaserver
from metaserver.config.root import Config
from metaserver.testing import simulated_pool, write_season
from tests.support.manual import FILE_NAME, PACKAGES, PAGES, ROOT, blocks_of, follow, tokens_of
from tests.support.terminal import Terminal

WITH_DOCTESTS = [
    ".".join([package, *file.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(".__init__")
    for folder, package in PACKAGES.items()
    for file in sorted((ROOT / folder).rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", ["docs/choosing.md", "docs/methods.md", "docs/evaluation.md"])
def test_the_examples_for_choosing_a_model_run(page, tmp_path):
    terminal = Terminal(tmp_path)
    simulated_pool().write(terminal.folder / "models")
    write_season(terminal.folder / "season")
    assert all(follow(page, terminal).values())


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_options_that_a_page_names_exist(page):
    for line in re.findall(r"(?m)^(?:\$ )?metaserver ([a-z][^#|\n]*)", "\n".join(code_of(page))):
        command, words = metaserver, line.split()
        while words and isinstance(command, click.Group) and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line


def code_of(page):
    yield from (text for language, text in blocks_of(page) if language != "python")
    inline = (child for token in tokens_of(page) for child in token.children or ())
    yield from (child.content for child in inline if child.type == "code_inline")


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
