"""The all-atom scores against other programs' stored answers, for a protein bound to DNA."""

import json
from itertools import combinations

import numpy as np
import pytest

from metaserver_plugins.similarity.distances import AtomLddt
from metaserver_plugins.similarity.interfaces import ContactScores, Dockq
from tests.geometry.reference.make_answers import (
    ANSWERS,
    ERRORS,
    PROTEIN,
    STRANDS,
    distorted,
    entry,
    write_files,
)
from tests.support.batches import batch_against_native

PARTS = {"dockq": "DockQ", "fnat": "fnat", "irmsd": "iRMSD", "lrmsd": "LRMSD"}


@pytest.fixture(scope="module", params=ERRORS)
def case(request, tmp_path_factory):
    """The complex's batch, the protein's, and the answers."""
    folder = tmp_path_factory.mktemp("3mht")
    model, native = (
        write_files(folder, distorted(request.param), "model"),
        write_files(folder, entry(), "native"),
    )
    answers = json.loads(ANSWERS.read_text())["models"][str(request.param)]
    return batch_against_native(model[0], native[0]), batch_against_native(model[2], native[2]), answers


def chain_pairs(batch):
    return ["".join(sorted((one.id, other.id))) for one, other in combinations(batch.target.chains, 2)]


@pytest.mark.parametrize("measure", PARTS)
def test_dockq_of_each_interface_and_their_mean(case, measure):
    batch, _, answers = case
    expected = [answers["dockq"][pair][PARTS[measure]] for pair in chain_pairs(batch)]
    assert Dockq().per_chain_pair(batch, measure)[0] == pytest.approx(expected, abs=2e-4)
    assert Dockq().compare(batch)[measure] == pytest.approx([np.mean(expected)], abs=2e-4)


@pytest.mark.parametrize("measure", PARTS)
def test_a_group_of_chains_scores_as_if_they_were_one(case, measure):
    batch, _, answers = case
    number = {chain.id: index for index, chain in enumerate(batch.target.chains)}
    sides = [number[strand] for strand in STRANDS], [number[PROTEIN]]
    (found,) = Dockq().per_interface(batch, measure, [sides, sides[::-1]])
    assert found == pytest.approx([answers["dockq_of_duplex"][PARTS[measure]]] * 2, abs=2e-4)


def test_ics_is_the_f1_score_of_the_dockq_program(case):
    batch, _, answers = case
    expected = [answers["dockq"][pair]["F1"] for pair in chain_pairs(batch)]
    assert ContactScores().per_chain_pair(batch, "ics")[0] == pytest.approx(expected, abs=1e-4)


def test_ips(case):
    batch, _, answers = case
    expected = [answers["ips"][pair] for pair in chain_pairs(batch)]
    assert ContactScores().per_chain_pair(batch, "ips")[0] == pytest.approx(expected, abs=1e-4)
    assert ContactScores().compare(batch)["ips"] == pytest.approx([answers["ips"]["all"]], abs=1e-4)


def test_lddt_of_the_protein_and_of_its_residues(case):
    _, batch, answers = case
    assert AtomLddt().compare(batch)["lddt-atoms"] == pytest.approx([answers["lddt_of_protein"]], abs=5e-4)
    expected = answers["lddt_of_every_tenth_residue"]
    found = np.nan_to_num(AtomLddt().per_residue(batch, "lddt-atoms")[0])
    assert found[[int(number) - 1 for number in expected]] == pytest.approx(
        list(expected.values()), abs=0.005
    )
