"""The manual's pages, and following one as a reader would."""

import re
import shlex
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.daemon import Daemon

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = {"metaserver": "metaserver", "plugins": "metaserver_plugins"}  # folder -> installed name
PAGES = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"]
PAGES += sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))
NUMBER = re.compile(r"\d+\.\d+")
ROUNDING = 0.011  # the last digit of a score can differ between processors
FILE_NAME = re.compile(r"# ([\w/-]+\.(?:py|toml))\n")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def blocks_of(page):
    """The language and text of each fenced block."""
    return [(token.info, token.content) for token in tokens_of(page) if token.type == "fence"]


def examples_in(block):
    """Each command of a console block, with the passages of its output. A line of `...` parts them."""
    for example in re.split(r"(?m)^\$ ", block)[1:]:
        command, _, shown = example.partition("\n")
        yield command, [each for each in re.split(r"(?m)^\.\.\.$", shown) if each.strip()]


def holds(output, passage):
    """Whether the output has the passage's words and numbers, however they are wrapped."""
    words = (map(re.escape, NUMBER.split(word)) for word in passage.split())
    pattern = r"\s+".join(f"({NUMBER.pattern})".join(parts) for parts in words)
    numbers = [float(each) for each in NUMBER.findall(passage)]
    return any(
        list(map(float, match.groups())) == pytest.approx(numbers, abs=ROUNDING)
        for match in re.finditer(pattern, output)
    )


def follow(page, terminal, visit=lambda daemon: daemon.get("/"), replay=None):
    """Do what a page's blocks say, and return each command with its output, or with the result of `visit`.

    A block that starts with a file's name in a comment is saved. Other Python blocks run last, as one script.
    `replay` is given each command of the console blocks, with the passages that it should print.
    """
    outputs, script = {}, ""
    for language, text in blocks_of(page):
        if named := FILE_NAME.match(text):
            terminal.write(named[1], text)
        elif language == "python":
            script += text
        elif language == "console" and replay:
            outputs |= {command: replay(command, passages) for command, passages in examples_in(text)}
        elif language == "sh":
            for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                serves = line.startswith("metaserver serve")
                outputs[line] = _serve(line, terminal, visit) if serves else terminal.run(line)
    if script:
        terminal.write("examples/script.py", script)
        outputs["python"] = terminal.run("python examples/script.py")
    assert outputs, f"{page} has no ```sh or ```python block"
    return outputs


def _serve(line, terminal, visit):
    config = terminal.folder / "config.toml"
    arguments = shlex.split(line, comments=True)[2:]
    settings = config.read_text() if config.exists() else ""
    with Daemon(terminal.folder, settings, arguments, terminal.environment) as daemon:
        return visit(daemon)
