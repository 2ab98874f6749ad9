"""The built-ins keep the contract, and each rule catches the mistake that it is for."""

import itertools
import time
from types import ModuleType

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from metaserver.hookspecs import (
    Consensus,
    Measure,
    PairSimilarity,
    Quality,
    RankByQuality,
    Similarity,
    all_atoms,
    hookimpl,
)
from metaserver.registry import Registry
from metaserver.testing import ContractBroken, check_consensus, check_plugin, check_quality, check_similarity

REGISTRY = Registry()
CHECKS = {"similarities": check_similarity, "qualities": check_quality, "methods": check_consensus}
CALLS = itertools.count()
SCRATCH = {}


@pytest.mark.parametrize(
    ("table", "name"), [(table, name) for table in CHECKS for name in getattr(REGISTRY, table)]
)
def test_a_built_in_keeps_the_contract(table, name):
    speed = CHECKS[table](getattr(REGISTRY, table)[name])
    assert repr(speed).startswith(f"{name}: ")


def breaks(rule, detail=""):
    return pytest.raises(ContractBroken, match=f"breaks the rule on {rule}, with .*{detail}")


def through_shared_scratch(value):
    SCRATCH["value"] = value
    time.sleep(0.002)
    return SCRATCH["value"]


def size(ca):
    return np.sqrt(np.nansum(np.nanvar(ca, axis=-2), axis=-1))


def sizes_agree(batch):
    return np.exp(-np.abs(size(batch.ca[batch.first]) - size(batch.ca[batch.second])))


def similarity(compare, **declared):
    members = {
        "name": "tried",
        "measures": [Measure("tried", "", **declared)],
        "compare": lambda self, batch: {"tried": compare(batch)},
    }
    return type("Tried", (Similarity,), members)()


def centring(batch):
    batch.ca[:] -= np.nanmean(batch.ca, axis=1, keepdims=True)
    return sizes_agree(batch)


def test_the_sound_plugins_that_the_faults_start_from_pass():
    assert check_similarity(similarity(sizes_agree)).per == "pair of 174 residues"
    assert check_quality(quality(compactness)).per == "model of 174 residues"
    assert check_consensus(method(agreement)).per == "ranking of 12 models"


@pytest.mark.parametrize(
    ("plugin", "rule", "detail"),
    [
        (Similarity, "declarations", "an instance"),
        (PairSimilarity("tried", lambda a, b: 1, version=2), "declarations", "`version`"),
        (similarity(lambda batch: sizes_agree(batch)[1:]), "results", "shape"),
        (similarity(lambda batch: 100 * sizes_agree(batch)), "results", "outside 0 to 1"),
        (similarity(lambda batch: sizes_agree(batch) + 0 * batch.ca.sum()), "results", "partial models.*NaN"),
        (similarity(sizes_agree, per_residue=True), "results", "`per_residue`"),
        (
            similarity(sizes_agree, high=2, to_similarity=lambda values, _: 2 * values),
            "range",
            "to_similarity",
        ),
        (similarity(lambda batch: 1 - sizes_agree(batch)), "identity", "For a distance"),
        (similarity(centring), "inputs", "a copy"),
        (similarity(lambda batch: sizes_agree(batch) ** (1 + next(CALLS) % 2)), "determinism", "seed"),
        (similarity(lambda batch: sizes_agree(batch) ** (len(batch.first) / 50)), "order", "its batch"),
        (PairSimilarity("tried", lambda a, b: np.mean(pdist(a) < pdist(b) + 1)), "symmetry", "_TS1 with "),
        (PairSimilarity("tried", lambda a, b: np.mean(np.abs(a - b) < 20)), "rigid motion", "superpose"),
        (similarity(lambda batch: through_shared_scratch(sizes_agree(batch))), "threads", "local variables"),
    ],
)
def test_a_faulty_similarity_is_caught(plugin, rule, detail):
    with breaks(rule, detail):
        check_similarity(plugin)


def quality(judge, **members):
    members |= {
        "name": "tried",
        "__doc__": "A trial.",
        "judge": lambda self, model, target: judge(model, target),
    }
    return type("Tried", (Quality,), members)()


def compactness(model, target):
    return 1 / (1 + size(model.ca))


def share_of_atoms(model, target):
    return all_atoms(model, target)[0].count_atom_sites() / (5 * target.length)


def like_the_last(model, target):
    last = SCRATCH.get("last", "") if model.prediction.name != "alpha_TS1" else ""
    SCRATCH["last"] = model.prediction.name
    return float(last < model.prediction.name)


@pytest.mark.parametrize(
    ("judge", "rule", "detail"),
    [
        (lambda model, target: size(model.ca), "results", "outside 0 to 1"),
        (lambda model, target: np.nanmean(model.confidence) / 100, "results", "NoneType.*may be None"),
        (lambda model, target: float(model.present[20]), "results", "a peptide: IndexError"),
        (share_of_atoms, "results", 'add "atoms" to'),
        (lambda model, target: np.random.random(), "determinism", "seed"),
        (like_the_last, "order", "judged before"),
        (lambda model, target: np.mean(model.ca > 0), "rigid motion", "distances"),
        (lambda model, target: through_shared_scratch(compactness(model, target)), "threads", ""),
    ],
)
def test_a_faulty_quality_score_is_caught(judge, rule, detail):
    with breaks(rule, detail):
        check_quality(quality(judge))


def test_a_quality_score_may_read_all_atoms_and_a_method_may_use_it():
    atoms = quality(share_of_atoms, needs_all_atoms=True)
    check_quality(atoms)
    check_consensus(RankByQuality("tried"), uses=[atoms])
    with breaks("results", "no quality score called 'tried'.*`uses`"):
        check_consensus(RankByQuality("tried"))


def method(score, **members):
    members = {
        "name": "tried",
        "__doc__": "A trial.",
        "score": lambda self, evidence, _: score(evidence),
    } | members
    return type("Tried", (Consensus,), members)()


def agreement(evidence):
    return evidence.agreement("gdt-ts")


def without_itself(evidence):
    evidence.similarity["gdt-ts"][evidence.is_self] = 0
    return agreement(evidence)


@pytest.mark.parametrize(
    ("plugin", "rule", "detail"),
    [
        (method(agreement, name=""), "declarations", "`name`"),
        (method(agreement, __doc__=None), "declarations", "`description`"),
        (method(lambda e: e.similarity["lddt"].mean(axis=1)), "results", "KeyError.*`similarities`"),
        (method(lambda e: e.similarity["gdt-ts"].mean(axis=0)), "results", "not references.*shape"),
        (method(lambda e: np.sort(e.similarity["gdt-ts"])[:, -2]), "results", "only one of"),
        (method(lambda e: e.confidence.mean(axis=1) / 100), "results", "partial models.*NaN"),
        (method(lambda e: e.similarity["gdt-ts"].sum(axis=1)), "range", "unit"),
        (method(without_itself), "inputs", "a copy"),
        (method(lambda e: agreement(e) * np.random.random()), "determinism", "seed"),
        (method(lambda e: e.similarity["gdt-ts"][:, 0]), "order", "whatever their rows"),
        (method(lambda e: agreement(e) / len(e.names)), "non-references", "upload"),
        (method(lambda e: through_shared_scratch(agreement(e))), "threads", ""),
    ],
)
def test_a_faulty_method_is_caught(plugin, rule, detail):
    with breaks(rule, detail):
        check_consensus(plugin)


def test_a_plugin_slower_than_its_limit_is_caught():
    with breaks("speed", "per ranking"):
        check_consensus(method(agreement), slowest=0)


def register_methods(register):
    register(method(agreement))


@hookimpl
def register_scores(register):
    register(method(agreement))


@pytest.mark.parametrize(
    ("hook", "complaint"), [(register_methods, "registers nothing"), (register_scores, "unknown hook")]
)
def test_an_unmarked_or_misspelt_hook_is_caught(hook, complaint):
    module = ModuleType("tried")
    setattr(module, hook.__name__, hook)
    with pytest.raises(ContractBroken, match=f"{complaint}.*@hookimpl"):
        check_plugin(module)
