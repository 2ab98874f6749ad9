"""Probabilities and verdicts for pools of complexes, from files to words."""

import csv
import json
from math import isnan

import numpy as np
import pytest

import metaserver
from metaserver.geometry.interfaces.confidence import weakest_link
from metaserver.scoring.analysis.external_models import score_external_models
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.interfaces import assembly_probabilities, interface_estimates
from metaserver.scoring.estimates.verdicts import verdict_on
from metaserver.structures.reading import read_paths
from metaserver.testing.pools import simulated_pool
from tests.support.docked import antibody, three_poses, written
from tests.support.outside import unpacked
from tests.support.seasons import run


def pool_of(folder, **epitopes):
    texts = {
        f"{server}_TS1": antibody(epitope, seed) for seed, (server, epitope) in enumerate(epitopes.items())
    }
    return metaserver.load_pool(written(folder, texts))


def by_chains(ranking, entry):
    chains = ranking.pool.target.chains
    return {
        "".join(sorted(chains[chain].id for side in each.sides for chain in side)): each
        for each in interface_estimates(ranking, [entry])[0]
    }


def test_an_easy_interface_does_not_outvote_three_epitopes(tmp_path):
    ranking = pool_of(tmp_path, alpha="top", beta="bottom", gamma="end").rank()
    leader, interfaces = ranking.entries[0], by_chains(ranking, ranking.entries[0])
    assert interfaces["HL"].probability > 0.9
    assert max(interfaces["AH"].probability, interfaces["AL"].probability) < 0.35
    assert assembly_probabilities(ranking, [leader]) < 0.35
    verdict = verdict_on(ranking)
    assert verdict.headline == "Nothing here is likely to be right"
    assert "In doubt" in verdict.reason
    assert any(note.startswith(verdict.headline) for note in ranking.notes)


def test_three_sources_with_one_pose_are_probably_right(tmp_path):
    ranking = pool_of(tmp_path, alpha="top", beta="top", gamma="top").rank()
    assert assembly_probabilities(ranking, ranking.entries).min() > 0.9
    assert verdict_on(ranking).level == "right"


def test_a_chain_that_touches_nothing_is_no_assembly_however_many_agree(tmp_path):
    for pool in (
        pool_of(tmp_path / "one", a="apart"),
        pool_of(tmp_path / "three", a="apart", b="apart", c="apart"),
    ):
        ranking = pool.rank()
        assert assembly_probabilities(ranking, ranking.entries).max() < 0.05
        assert list(by_chains(ranking, ranking.entries[0])) == ["HL"]


def test_on_one_interface_the_others_have_no_say(tmp_path):
    pool = pool_of(tmp_path, alpha="top", beta="bottom", gamma="end")
    for interface, is_sure in (("H:L", True), ("H,L:A", False)):
        ranking = pool.rank(interface=interface)
        ((found,),) = interface_estimates(ranking, ranking.entries[:1])
        assert (found.probability > 0.9, found.probability < 0.35) == (is_sure, not is_sure)
        assert [found.probability] == assembly_probabilities(ranking, ranking.entries[:1])


@pytest.mark.parametrize("ordering", [{"method": "pcons"}, {"method": "3jac"}, {"sharpness": 0}])
def test_the_estimates_are_the_same_whichever_method_orders_the_rows(tmp_path, ordering):
    pool = metaserver.load_pool(written(tmp_path, three_poses()))
    other, default = pool.rank(**ordering), pool.rank()
    assert expectations(other) == expectations(default)
    assert by_chains(other, other.by_position[0]) == by_chains(default, default.by_position[0])


@pytest.mark.parametrize("method", ["weighted", "pcons"])
def test_a_model_from_outside_gets_its_own_estimates(tmp_path, method):
    pool = pool_of(tmp_path / "pool", alpha="top", beta="top", gamma="top")
    guests = written(tmp_path / "guests", {"near_TS1": antibody("top", 7), "far_TS1": antibody("end", 8)})
    ranking = pool.rank(method)
    near, far = (
        entry for _, entry in score_external_models(ranking, read_paths([guests], pool.target).models)
    )
    expected = expectations(ranking, entries=[near, far])
    assert expected[near.position].probability > 0.9 > 0.35 > expected[far.position].probability
    assert by_chains(ranking, near)["AH"].probability > 0.9 > 0.35 > by_chains(ranking, far)["AH"].probability


def test_a_sample_gives_about_the_exact_estimates(tmp_path):
    pool = metaserver.load_pool(simulated_pool(models=60, residues=40, copies=2).write(tmp_path))
    sampled, exact = pool.rank(sample=12), pool.rank()
    assert sampled.sample
    same = [sampled.by_position[entry.position] for entry in exact.entries]
    errors = np.abs(assembly_probabilities(sampled, same) - assembly_probabilities(exact, exact.entries))
    assert errors.mean() < 0.05 and errors.max() < 0.2  # a sample may lack the best model of a pose
    assert len(expectations(sampled)) == 60


def test_a_single_chain_has_no_probability(tmp_path):
    ranking = metaserver.load_pool(simulated_pool(models=3, residues=40).write(tmp_path)).rank()
    assert np.isnan(assembly_probabilities(ranking, ranking.entries)).all()
    assert interface_estimates(ranking, ranking.entries) == [[], [], []]


def models_of(suite, name):
    return next(unpacked(f"data/suites/{suite}.tar.xz").rglob(name)) / "models"


def case(name):
    return next(unpacked("cases/cases.tar.xz").rglob(name))


@pytest.mark.parametrize("name", ["three-epitopes", "scattered-peptide", "T234"])
def test_real_pools_without_a_supported_pose_say_so(name):
    folder = models_of("antibody-antigen", name) if name == "T234" else case(name)
    found = run("rank", folder, "--format", "json")
    assert json.loads(found.stdout)["models"][0]["expected"]["probability"] < 0.35
    assert "Nothing here is likely to be right" in found.stderr


@pytest.mark.parametrize("name", ["7rk7", "7rrg"])
def test_an_assembly_is_no_likelier_than_its_weakest_link(name):
    ranking = metaserver.load_pool(models_of("tcr-pmhc", name)).rank()
    links = np.zeros((len(ranking.entries), *[len(ranking.pool.target.chains)] * 2))
    for matrix, interfaces in zip(links, interface_estimates(ranking, ranking.entries), strict=True):
        for each in interfaces:
            matrix[each.sides] = matrix[each.sides[::-1]] = each.probability
    assert (assembly_probabilities(ranking, ranking.entries) <= weakest_link(links)).all()


def test_five_models_are_not_the_only_jury_of_180():
    folder = models_of("antibody-antigen", "T231")
    with (folder.parent / "labels.tsv").open() as stream:
        dockq = {row["model"]: float(row["DockQ"]) for row in csv.DictReader(stream, delimiter="\t")}
    ranking = metaserver.load_pool(folder).rank()
    truth = [dockq[entry.name] for entry in ranking.entries]
    assert np.corrcoef(truth, [entry.score for entry in ranking.entries])[0, 1] > 0.5
    assert truth[0] > 0.49  # CAPRI's medium quality
    assert verdict_on(ranking).level in ("right", "uncertain")


def test_a_ligands_share_of_iptm_does_not_decide():
    assert metaserver.load_pool(case("ligand-iptm")).rank().entries[0].name == "job_model_1"


def test_no_estimate_from_proteins_is_given_for_an_interface_with_rna():
    folder = case("protein-and-rna")
    ranking = metaserver.load_pool(folder / "models", sequence=folder / "seq.fasta").rank()
    ((found,),) = interface_estimates(ranking, ranking.entries[:1])
    assert isnan(found.probability) and isnan(found.dockq) and 0 <= found.agreement <= 1
    assert expectations(ranking) == {}
    assert len({entry.score for entry in ranking.entries}) == 3
    assert verdict_on(ranking).level == "unknown"
