import re

import numpy as np
import pytest

import metaserver
from metaserver.errors import InputError
from metaserver.hookspecs import PairSimilarity
from metaserver.scoring.pool import Needs
from tests.structures.files import pdb
from tests.support.docked import ANTIGEN, antibody, rod, three_poses, written
from tests.support.outside import unpacked
from tests.support.pools import command, tsv_rows

ON_TOP = {"alpha_TS1", "alpha_TS2", "beta_TS1", "gamma_TS1"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return written(tmp_path_factory.mktemp("poses"), three_poses())


@pytest.fixture(scope="module")
def pool(folder):
    return metaserver.load_pool(folder, threads=1)


def pair(pool, similarity, one, other, **options):
    return pool.matrix(similarity, **options)[pool.names.index(one), pool.names.index(other)]


@pytest.mark.parametrize("similarity", ["gdt-ts", "lddt", "lddt-atoms", "rmsd", "qs-score", "dockq", "ics"])
def test_any_similarity_puts_the_shared_pose_first(pool, similarity):
    ranking = pool.rank("refall", similarity=similarity, interface="H,L:A")
    assert {entry.name for entry in ranking.entries[:4]} == ON_TOP


def test_any_method_ranks_on_an_interface(pool):
    for method in ("weighted", "refall", "pcons", "selcon-sigmoid", "3jac"):
        assert pool.rank(method, interface="H,L:A").entries[0].name in ON_TOP, method


@pytest.mark.parametrize("similarity", ["qs-score", "dockq", "ics", "gdt-ts", "lddt"])
def test_other_interfaces_have_no_say(pool, similarity):
    models = "alpha_TS1", "delta_TS1"
    assert pair(pool, similarity, *models, interface="H:L") > 0.75
    assert pair(pool, similarity, *models, interface="H,L:A") < pair(pool, similarity, *models)
    assert pair(pool, "qs-score", *models, interface="H,L:A") < 0.05


def test_a_plugin_that_knows_no_interface_is_given_its_residues(folder):
    sizes = []

    def counted(first, second):
        sizes.append(len(first))
        return 1.0

    own = metaserver.load_pool(folder / "alpha_TS1", plugins=PairSimilarity("counted", counted), threads=1)
    own.matrix("counted", interface="H:A")
    (model,), chains = own.models, {chain.id: chain.span for chain in own.target.chains}
    is_near = np.linalg.norm(model.cb[chains["H"], None] - model.cb[chains["A"]], axis=2) < 12
    assert set(sizes) == {is_near.any(axis=0).sum() + is_near.any(axis=1).sum()}


def test_the_ways_to_write_one_interface_share_their_pairs(pool):
    pool.matrix("qs-score", interface="H,L:A")
    for text in ("L,H:A", " h, l : a ", "HL:A"):
        assert pool.pool.within(None, text).pending(Needs(("qs-score",))) == 0
    assert pool.pool.within(None, "L:A").pending(Needs(("ips",))) > 0


def test_a_checkpoint_keeps_each_interface_apart(folder, tmp_path):
    def loaded():
        return metaserver.load_pool(folder, checkpoint=tmp_path, threads=1)

    kept = loaded().matrix("qs-score", interface="H,L:A")
    pending = {
        text: loaded().pool.within(None, text).pending(Needs(("qs-score",))) for text in ("H,L:A", "H:L,A")
    }
    assert pending == {"H,L:A": 0, "H:L,A": 28}
    np.testing.assert_array_equal(loaded().matrix("qs-score", interface="H,L:A"), kept)


def test_a_range_cuts_only_the_chains_that_it_names(pool):
    part = pool.rank("refall", interface="H:A", residues="H:1-40").pool
    assert {chain.id: len(chain.sequence) for chain in part.target.chains} == {"H": 40, "A": len(ANTIGEN)}
    assert part.region.description == "the interface H:A, within residues H:1-40,A:1-30"
    with pytest.raises(InputError, match="chain L is on no side of H:A"):
        pool.rank(interface="H:A", residues="L:1-20")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("H,L", "two sides"),
        ("H:L:A", "two sides"),
        ("H:", "two sides"),
        ("H:X", "it has A, H, L"),
        ("H,A:A", "both"),
    ],
)
def test_a_mistyped_interface_names_the_cause(pool, text, cause):
    with pytest.raises(InputError, match=cause):
        pool.rank(interface=text)


def test_either_copy_of_an_antigen_may_be_the_bound_one(tmp_path):
    texts = {
        "alpha_TS1": antibody("top", 0, "HLAB"),
        "beta_TS1": antibody("top", 1, "HLBA"),
        "gamma_TS1": antibody("bottom", 2, "HLBA"),
    }
    pool = metaserver.load_pool(written(tmp_path, texts), threads=1)
    for interface in ("H,L:A", "H,L:B", "H,L:A,B"):
        assert pair(pool, "qs-score", "alpha_TS1", "beta_TS1", interface=interface) > 0.8
        assert pair(pool, "qs-score", "alpha_TS1", "gamma_TS1", interface=interface) < 0.05
    ranking = pool.rank(interface="H,L:A")
    rows = pool.table(ranking, by="interface", scores="pdockq")
    assert {row["model"]: row["chains"] for row in rows} == {
        "alpha_TS1": "H,L:A",
        "beta_TS1": "H,L:B",
        "gamma_TS1": "H,L:B",
    }
    assert min(row["pdockq"] for row in rows) > 0.2  # it is 0 for the copy that touches nothing


def test_a_homomers_interfaces_are_told_apart_whatever_their_names_in_other_models(tmp_path):
    def trimer(names, third, seed):
        """The first rod touches the second and the third, which don't touch."""
        places = [(0, 0, 0), (0, 5.5, 0), (third, -5.5, 0)]
        rods = [
            rod(ANTIGEN, name, *place, seed + row)
            for row, (name, place) in enumerate(zip(names, places, strict=True))
        ]
        return pdb(*sorted(rods, key=lambda chain: chain[0].chain))

    texts = {
        "alpha_TS1": trimer("ABC", 40, 0),
        "beta_TS1": trimer("ACB", 40, 10),
        "gamma_TS1": trimer("ABC", 60, 20),
    }
    pool = metaserver.load_pool(written(tmp_path, texts), threads=1)
    assert pair(pool, "qs-score", "alpha_TS1", "beta_TS1", interface="A:B") > 0.8
    assert pair(pool, "qs-score", "alpha_TS1", "gamma_TS1", interface="A:B") > 0.8
    assert pair(pool, "qs-score", "alpha_TS1", "gamma_TS1", interface="A:C") < 0.05


def test_clusters_are_binding_poses_with_their_sources(tmp_path):
    folder = written(tmp_path, three_poses() | {"theta_TS1": antibody("apart", 9)})
    result = command("rank", folder, "--interface", "H,L:A", "--clusters", "--format", "tsv")
    rows = {row["model"]: row for row in tsv_rows(result.stdout)}
    assert {name for name, row in rows.items() if row["cluster"] == "1"} == ON_TOP
    assert rows["beta_TS1"]["cluster_sources"].startswith("alpha (2), ")
    assert [rows[name]["cluster_size"] for name in ("beta_TS1", "zeta_TS1", "eta_TS1", "theta_TS1")] == [
        "4",
        "2",
        "1",
        "1",
    ]
    assert "4 binding poses of H,L:A" in result.stderr and "for each: theta_TS1." in result.stderr
    assert re.search(r"2 models from (delta|zeta) \(1\), (delta|zeta) \(1\)", result.stderr)


def test_diverse_takes_the_best_of_each_pose(pool):
    ranking = pool.rank(interface="H,L:A")
    poses = metaserver.cluster(ranking).clusters
    assert [entry.name for entry in metaserver.diverse(ranking, 3)] == [pose.best for pose in poses]
    assert len({entry.name for entry in metaserver.diverse(ranking, 5)}) == 5


def test_three_epitopes_are_three_poses():
    pool = metaserver.load_pool(unpacked("cases/cases.tar.xz") / "three-epitopes", threads=1)
    sizes = {
        text: [pose.size for pose in metaserver.cluster(pool.rank(interface=text)).clusters]
        for text in ("A,B:C", "A:B")
    }
    assert sizes == {"A,B:C": [1, 1, 1], "A:B": [3]}


def test_a_number_is_the_methods_own_parameter_and_names_no_interface(pool):
    ranking = pool.rank("weighted", interface=0)
    assert ranking.pool.region is None and ranking.spec.parameters["interface"] == 0
    default = {entry.name: entry.score for entry in pool.rank("weighted").entries}
    assert all(entry.score > default[entry.name] for entry in ranking.entries)
