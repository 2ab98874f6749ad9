import re

from tests.support.daemon import eventually
from tests.support.manual import blocks_of, follow
from tests.support.terminal import Terminal

TUTORIAL = "docs/plugin-tutorial.md"


def has_live_column(daemon):
    def scores():
        return [row["score"] for row in daemon.ranking("SIM1", "method=closest")["models"] if row["score"]]

    assert all(0 < score <= 1 for score in eventually(scores))
    return eventually(
        lambda: re.search(r"<thead.*closest.*</thead>", daemon.get("/targets/SIM1").decode(), re.S)
    )


def test_the_tutorial_works_as_written_with_a_loose_file_and_then_installed(tmp_path):
    outputs = follow(TUTORIAL, Terminal(tmp_path), has_live_column)

    def loose_and_installed(command):
        lines = [line for line in outputs if line.startswith(command) and "my-score" not in line]
        assert ["--plugins" in line for line in lines] == [True, False]
        return [outputs[line] for line in lines]

    assert all(loose_and_installed("metaserver serve"))
    loose, installed = (
        [row.split()[:4] for row in table.splitlines()] for table in loose_and_installed("metaserver rank")
    )
    assert loose == installed
    assert loose[0] == ["rank", "model", "server", "closest"]
    for table in loose_and_installed("metaserver evaluate"):
        pearson = re.search(r"^closest +5 +(\S+)", table, re.MULTILINE)
        assert pearson and float(pearson[1]) > 0.5, table
    assert re.search(r"closest +metaserver-closest +GDT_TS to the closest", outputs["metaserver plugins"])


def test_the_mistake_that_the_tutorial_suggests_fails_its_test(tmp_path):
    terminal = Terminal(tmp_path)
    plugin, test = (text for language, text in blocks_of(TUTORIAL) if language == "python")
    terminal.write("closest.py", plugin.replace("axis=1", "axis=0"))
    terminal.write("tests/test_closest.py", test)
    assert (
        "two are not references: ValueError: it returned shape" in terminal.attempt("python -m pytest").stdout
    )
