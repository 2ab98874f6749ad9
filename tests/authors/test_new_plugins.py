import re
import tomllib

import pytest

from metaserver.errors import InputError
from metaserver.registry import Registry
from metaserver.scaffold import write_plugin
from metaserver.testing import LoopbackPartner, simulated_pool
from tests.support.collecting import POOL, QUICK, collecting
from tests.support.daemon import Daemon
from tests.support.terminal import Terminal

SCORING_KINDS = ["similarity", "quality", "consensus"]
KINDS = [*SCORING_KINDS, "partner"]
METHODS = [f"my-{kind}" for kind in SCORING_KINDS]


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_passes_its_own_test(tmp_path, kind):
    terminal = Terminal(tmp_path)
    terminal.run(f"metaserver plugins new {kind} my-score")
    assert " passed" in terminal.run("pytest my-score")


def test_new_plugins_install_offline_and_rank(tmp_path):
    terminal = Terminal(tmp_path)
    folders = [write_plugin(kind, f"my-{kind}", terminal.folder).parent for kind in KINDS]
    terminal.run("pip install " + " ".join(f"./{folder.name}" for folder in folders))
    listing = terminal.run("metaserver plugins")
    for kind in KINDS:
        assert re.search(f"my-{kind} +metaserver-my-{kind} ", listing)

    simulated_pool(residues=40).write(terminal.folder / "models")
    table = terminal.run("metaserver rank models --format tsv --method " + " --method ".join(METHODS))
    header, *rows = (line.split("\t") for line in table.splitlines())
    assert header[3:] == METHODS
    assert len(rows) == 12
    assert all(0 < float(score) <= 1 for row in rows for score in row[3:])


def test_plugins_added_mid_season_score_what_is_stored(tmp_path):
    pool, loose = simulated_pool(models=6, servers=3, residues=40), tmp_path / "loose"
    loose.mkdir()
    with Daemon(tmp_path, 'plugins = "loose"') as daemon:
        daemon.add_target("T1", pool.sequence)
        daemon.upload("T1", pool.files)
        daemon.ranking("T1", models=6)
        daemon.stop()
        for kind in SCORING_KINDS:
            module = write_plugin(kind, f"my-{kind}", tmp_path)
            module.rename(loose / module.name)
        daemon.start()
        for method in METHODS:
            scores = [row["score"] for row in daemon.ranking("T1", f"method={method}", models=6)["models"]]
            assert 1 >= scores[0] > scores[-1] > 0


async def test_a_new_partner_collects_for_a_season_with_its_token(tmp_path, monkeypatch):
    monkeypatch.setenv("FOLD_TOKEN", "a-token-of-the-service")
    folder = write_plugin("partner", "my-partner", tmp_path).parent
    async with LoopbackPartner({"T1": POOL.files}, token="a-token-of-the-service") as server:
        section = {"kind": "my-partner", "url": server.url, "token": {"env": "FOLD_TOKEN"}, **QUICK}
        async with collecting(tmp_path / "data", plugins=folder, lab=section) as season:
            await season.add()
            assert (await season.reaches("done", "lab")).models == len(POOL.files)


@pytest.mark.parametrize("name", ["x", "3d-score", "My_Score", "json", "class", "a" * 40])
def test_any_sensible_name_is_the_methods_name(tmp_path, name):
    folder = write_plugin("consensus", name, tmp_path).parent
    assert folder == tmp_path / name
    assert name in Registry(folder).methods
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["dependencies"] == []
    assert (folder / f"{project['entry-points']['metaserver'][name]}.py").exists()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        *((name, "won't do") for name in ("", "my score", "../up", "a.b", "-x", "x-", "größe", "a" * 41)),
        ("Pcons", "already has a method called pcons"),
        ("lddt", "already has a similarity"),
        ("inbox", "already has a partner kind"),
        ("server", "a column of every ranking"),
        ("plugins", "metaserver_plugins, which is installed"),
    ],
)
def test_an_unusable_or_taken_name_writes_nothing(tmp_path, name, complaint):
    with pytest.raises(InputError, match=complaint):
        write_plugin("consensus", name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_left_alone(tmp_path):
    module = write_plugin("consensus", "mine", tmp_path)
    module.write_text("a day's work")
    with pytest.raises(InputError, match="exists"):
        write_plugin("quality", "mine", tmp_path)
    assert module.read_text() == "a day's work"
