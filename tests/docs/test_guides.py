"""The guides for operators and plugin authors work as written, and print what they show."""

import re
from contextlib import ExitStack

from tests.support.daemon import Daemon, eventually
from tests.support.manual import FILE_NAME, blocks_of, follow, holds
from tests.support.outside import program
from tests.support.terminal import Terminal

ADDRESS = "http://127.0.0.1:8080"
TIMES = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d|in \d+ h( \d+ min)?")


def missing_from(output, passages):
    return [each for each in passages if not holds(TIMES.sub("", output), TIMES.sub("", each))]


def test_the_rehearsal_ends_with_an_answer_and_a_backup_that_restores(tmp_path):
    program("curl")
    terminal, daemons = Terminal(tmp_path), []
    terminal.environment |= {"METASERVER_TOKEN": "", "COLUMNS": "120", "no_proxy": "127.0.0.1"}
    config = terminal.folder / "config.toml"

    def replay(command, passages):
        if command == "metaserver serve":
            settings = config.read_text()
            daemon = running.enter_context(Daemon(terminal.folder, settings, (), terminal.environment))
            config.write_text(f"{settings}[server]\nport = {daemon.url.rpartition(':')[2]}\n")
            daemons.append(daemon)
            output = daemon.log.replace(daemon.url, ADDRESS)
        else:
            line = f"{command.replace(ADDRESS, daemons[0].url) if daemons else command} 2>&1"
            if command == "metaserver status":
                eventually(lambda: not missing_from(terminal.run(line), passages))
            output = terminal.run(line)
        assert not missing_from(output, passages), output

    with ExitStack() as running:
        follow("docs/operating.md", terminal, replay=replay)
        assert "/?token=" in daemons[0].log
    answers = list(terminal.folder.glob("data/outbox/SIM1-*answer*.eml"))
    assert answers and all("AUTHOR 1234-5678-9012" in file.read_text() for file in answers)
    assert (terminal.folder / "restored/targets/SIM1.db").exists()


def has_live_column(daemon):
    def scores():
        return [row["score"] for row in daemon.ranking("SIM1", "method=closest")["models"] if row["score"]]

    assert all(0 < score <= 1 for score in eventually(scores))
    return eventually(
        lambda: re.search(r"<thead.*closest.*</thead>", daemon.get("/targets/SIM1").decode(), re.S)
    )


def test_the_plugin_guide_works_as_written(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.environment |= {"COLUMNS": "120", "PYTHONPATH": f"{terminal.packages}:{terminal.folder}"}

    def replay(command, passages):
        output = terminal.run(f"{command} 2>&1")
        assert not missing_from(output, passages), output

    outputs = follow("docs/plugins.md", terminal, has_live_column, replay)
    assert outputs["metaserver serve --demo --plugins ."]
    table = outputs["metaserver evaluate season --plugins . --method closest --method pcons"]
    assert float(re.search(r"(?m)^closest +5 +(\S+)", table)[1]) > 0.5
    installed = outputs["metaserver rank season/SIM1/models --method my-score"]
    assert installed.split()[:4] == ["rank", "model", "server", "my-score"]
    assert 0.5 < float(outputs["python"].split()[-1]) <= 1


def test_the_mistake_that_the_plugin_guide_suggests_fails_its_test(tmp_path):
    terminal = Terminal(tmp_path)
    files = {named[1]: text for _, text in blocks_of("docs/plugins.md") if (named := FILE_NAME.match(text))}
    terminal.write("closest.py", files["closest.py"].replace("axis=1", "axis=0"))
    terminal.write("tests/test_closest.py", files["tests/test_closest.py"])
    assert (
        "two are not references: ValueError: it returned shape" in terminal.attempt("python -m pytest").stdout
    )
