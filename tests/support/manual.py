"""The manual's pages, and following one as a reader would."""

import re
import shlex
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.daemon import Daemon

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = {"metaserver": "metaserver", "plugins": "metaserver_plugins"}  # folder -> installed name
PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
FILE_NAME = re.compile(r"# ([\w/-]+\.(?:py|toml))\n")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def blocks_of(page):
    """The language and text of each fenced block."""
    return [(token.info, token.content) for token in tokens_of(page) if token.type == "fence"]


def follow(page, terminal, visit=lambda daemon: daemon.get("/")):
    """Do what a page's blocks say, and return each command with its output, or with the result of `visit`.

    A block that starts with a file's name in a comment is saved. Other Python blocks run last, as one script.
    """
    outputs, script = {}, ""
    for language, text in blocks_of(page):
        if named := FILE_NAME.match(text):
            terminal.write(named[1], text)
        elif language == "python":
            script += text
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
