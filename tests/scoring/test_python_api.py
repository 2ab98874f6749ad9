"""The functions of the top-level package, and plugins that a notebook hands over."""

import pkgutil
from types import ModuleType

import gemmi
import numpy as np
import pytest
from pytest import approx

import metaserver
from metaserver.errors import InputError
from metaserver.hookspecs import Consensus, PairSimilarity, RankBySimilarity, Verdict
from tests.support.seasons import PLUGIN, write_target


class DeltaFirst(Consensus):
    name, description = "delta-first", "Trusts one server."

    def score(self, evidence, parameters):
        return Verdict((evidence.servers == "delta") / evidence.orders)


def quarter(first, second):
    """The same for every pair."""
    return 0.25


@pytest.fixture
def target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_target(tmp_path / "season/T1")
    return tmp_path / "season/T1"


def test_no_function_has_the_name_of_a_submodule():
    submodules = {module.name for module in pkgutil.iter_modules(metaserver.__path__)}
    assert submodules.isdisjoint(metaserver.__all__)
    assert all(callable(getattr(metaserver, name)) for name in metaserver.__all__)


def test_plugins_may_be_objects_modules_and_a_folder(target, tmp_path):
    module = ModuleType("notebook")
    exec(PLUGIN, vars(module))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/beta.py").write_text(PLUGIN)
    for plugins, method, leader in [
        (DeltaFirst(), "delta-first", "delta_TS1"),
        (module, "beta-first", "beta_TS1"),
        ("mine", "beta-first", "beta_TS1"),
        ([tmp_path / "mine", DeltaFirst()], "delta-first", "delta_TS1"),
    ]:
        assert metaserver.load_pool(target / "models", plugins=plugins).rank(method).entries[0].name == leader
        evaluation = metaserver.evaluate("season", method, plugins=plugins)
        assert evaluation.targets["T1"].methods[method].pick == leader
    with pytest.raises(InputError, match="no method called 'delta-first'"):
        metaserver.load_pool(target / "models").rank("delta-first")


@pytest.mark.parametrize(
    ("plugins", "reason"),
    [
        (DeltaFirst, r"pass an instance, as in DeltaFirst\(\)"),
        (quarter, "is no similarity"),
        (RankBySimilarity("refall"), "already has a method called refall"),
        (ModuleType("empty"), "empty: .*no function marked @hookimpl"),
        ("nowhere", "nowhere is not a folder"),
        ("broken", "typo.py: NameError"),
        (["broken", "season"], "one folder at most"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_an_error(target, tmp_path, plugins, reason):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/typo.py").write_text("imprt")
    with pytest.raises(InputError, match=reason):
        metaserver.load_pool(target / "models", plugins=plugins)


def test_compare_counts_what_a_fragment_has(target):
    structure = gemmi.read_pdb(str(target / "native.pdb"))
    del structure[0][0][60:]
    structure.write_pdb("fragment.pdb")
    found = metaserver.compare("fragment.pdb", target / "native.pdb", plugins=PairSimilarity("c", quarter))
    assert (found.shared_residues, found.reference_residues) == (60, 80)
    assert [found.scores[name] for name in ("gdt-ts", "rmsd", "c")] == approx([0.75, 0, 0.1875], abs=1e-3)
    assert found.scores["qs-score"] is None


def test_a_missing_file_is_an_input_error(target):
    with pytest.raises(InputError, match=r"absent\.pdb"):
        metaserver.compare("absent.pdb", target / "native.pdb")
    with pytest.raises(InputError, match="absent"):
        metaserver.evaluate("absent")


def test_exported_files_hold_the_chosen_models_in_order(target):
    ranking = metaserver.load_pool(target / "models").rank()
    assert len(metaserver.export_models(ranking, "best")) == 5
    chosen = ranking.entries[:-3:-1]
    files = metaserver.export_models(ranking, "some/folder", chosen)
    assert [file.stem for file in files] == [f"1_{chosen[0].name}", f"2_{chosen[1].name}"]
    for file, entry in zip(files, chosen, strict=True):
        ca = np.array([residue["CA"][0].pos.tolist() for residue in gemmi.read_structure(str(file))[0][0]])
        assert ca.var(axis=0).sum() == approx(np.nanvar(entry.model.ca, axis=0).sum(), rel=1e-3)
    with pytest.raises(InputError, match="no scored model"):
        metaserver.export_models(ranking, "none", [])
