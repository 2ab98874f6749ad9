"""DockQ, ICS, IPS and all-atom lDDT: how directions and interfaces combine, and what must not matter."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from metaserver.geometry.interfaces.dockq import dockq
from metaserver.hookspecs import PairBatch, Target
from metaserver.structures.target import Subunit
from metaserver_plugins.similarity.distances import AtomLddt
from metaserver_plugins.similarity.interfaces import ContactScores, Dockq
from tests.geometry.reference.make_answers import distorted, entry, write_files
from tests.support.batches import batch_against_native
from tests.support.outside import library

SIMILARITIES = [Dockq(), ContactScores(), AtomLddt()]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A distorted 3MHT against the entry. The chains are the two strands and the protein."""
    folder = tmp_path_factory.mktemp("3mht")
    paths = write_files(folder, distorted(1), "model")[0], write_files(folder, entry(), "native")[0]
    return batch_against_native(*paths)


def batch_of(target, models, first=(0,), second=(1,), **options):
    atoms = np.array(models, np.float32)
    ca = atoms[:, np.isin(target.atoms.names, ("CA", "C3'"))]
    pairs = {"first": np.array(first), "second": np.array(second)}
    return PairBatch(target=target, ca=ca, cb=ca, needed={"atoms": atoms}, **pairs, **options)


def scores(*arguments, **options):
    batch = batch_of(*arguments, **options)
    return {name: values for each in SIMILARITIES for name, values in each.compare(batch).items()}


def chain_atoms(target, chain):
    span = target.chains[chain].span
    return slice(target.atoms.starts[span.start], target.atoms.starts[span.stop])


def shifted(target, atoms, chain, by):
    atoms = atoms.copy()
    atoms[chain_atoms(target, chain)] += by
    return atoms


def protein_of(target):
    return [chain.kind for chain in target.chains].index("protein")


def test_a_moved_copy_is_perfect(real):
    moved = (
        Rotation.from_euler("xyz", [1, 2, 3]).apply(np.nan_to_num(real.atoms[1])) + 500 + 0 * real.atoms[1]
    )
    found = scores(real.target, [moved, real.atoms[1]], against_native=True)
    perfect = dict.fromkeys(found, 1) | {"irmsd": 0, "lrmsd": 0, "capri-class": 3}
    assert found == pytest.approx(perfect, abs=1e-3)


def test_between_models_each_is_the_reference_in_turn(real):
    both_ways = scores(real.target, real.atoms, (0, 1), (1, 0), against_native=True)
    assert both_ways["dockq"][0] != both_ways["dockq"][1]
    both_ways["lddt-atoms"] *= np.isfinite(real.ca[:, :, 0]).mean(axis=1)[::-1]  # the reference's coverage
    for name, values in scores(real.target, real.atoms, (0, 1), (1, 0)).items():
        combine = np.min if name == "capri-class" else np.mean
        assert values == pytest.approx([combine(both_ways[name])] * 2, abs=1e-6)


@pytest.mark.parametrize(("shift", "capri_class"), [(0.5, 3), (3, 2), (40, 0)])
def test_a_shifted_ligand_has_that_lrmsd(real, shift, capri_class):
    protein = protein_of(real.target)
    model = shifted(real.target, real.atoms[1], protein, (0, 0, shift))
    batch = batch_of(real.target, [model, real.atoms[1]], against_native=True)
    sides = [protein], [chain for chain in range(3) if chain != protein]
    assert Dockq().per_interface(batch, "lrmsd", [sides]).item() == pytest.approx(shift, abs=1e-3)
    assert Dockq().compare(batch)["capri-class"] == capri_class  # the duplex itself is still of class 3


def test_the_interfaces_of_a_missing_chain_score_0(real):
    native = real.atoms[1]
    model = shifted(real.target, native, protein_of(real.target), np.nan)
    found = scores(real.target, [model, native], against_native=True)
    assert (found["dockq"], found["fnat"], found["capri-class"]) == pytest.approx((1 / 3, 1 / 3, 0))
    assert found["irmsd"] == pytest.approx(0, abs=1e-3)
    assert scores(real.target, [model, native])["dockq"] == pytest.approx((1 / 3 + 1) / 2)


def test_without_a_contact_a_model_is_no_reference(real):
    target, native = real.target, real.atoms[1]
    apart = shifted(target, shifted(target, native, 0, 200), 1, -200)
    directed = scores(target, [apart, native], (0, 1), (1, 0), against_native=True)
    assert 0 < directed["dockq"][0] < 0.01
    assert np.isnan(directed["dockq"][1])
    between = scores(target, [apart, native], (0, 0), (1, 0))
    np.testing.assert_allclose(between["dockq"], [directed["dockq"][0] / 2, np.nan])
    np.testing.assert_allclose(between["lrmsd"], [directed["lrmsd"][0], np.nan])
    np.testing.assert_equal([between["ics"], between["ips"]], [[0, np.nan]] * 2)


def test_between_equal_sides_the_later_in_the_natives_file_is_the_receptor():
    """The model's second chain is turned about its own centre, so LRMSD depends on which is superposed."""
    target = Target("T", (Subunit("G" * 5, 2),))
    native = np.random.default_rng(0).normal(0, 3, (len(target.atoms), 3)).astype(np.float32)
    native[target.atoms.names == "OXT"] = np.nan
    first, second = (np.arange(len(native))[chain_atoms(target, chain)][:-1] for chain in (0, 1))
    model, centre, turn = native.copy(), native[second].mean(axis=0), Rotation.from_euler("z", 1)
    model[second] = turn.apply(native[second] - centre) + centre

    def displacement(atoms, rotation):
        return np.sqrt(
            ((rotation.apply(native[atoms] - centre) + centre - native[atoms]) ** 2).sum(axis=1).mean()
        )

    expected = [displacement(first, turn.inv()), displacement(second, turn)]
    assert abs(expected[0] - expected[1]) > 0.05
    batch = batch_of(target, [model, native], against_native=True)
    for order, lrmsd in zip(([0, 1], [1, 0]), expected, strict=True):
        found = Dockq().compare(replace(batch, chain_order=np.array([order] * 2)))
        assert found["lrmsd"] == pytest.approx(lrmsd, abs=1e-4)
    between = Dockq().compare(batch_of(target, [model, native], chain_order=np.array([[0, 1]] * 2)))
    assert between["lrmsd"] == pytest.approx(np.mean(expected), abs=1e-4)


def test_a_long_straight_receptor_is_superposed_exactly():
    steps = np.arange(300)
    helix = np.column_stack([2.3 * np.cos(1.745 * steps), 2.3 * np.sin(1.745 * steps), 1.5 * steps])
    native = np.vstack([helix, helix[:10] + np.array([7, 0, 0])])
    atoms = np.array([native, Rotation.from_euler("xy", [1, 2]).apply(native)], np.float32)
    layout = np.full(310, "CA"), np.arange(311), np.array([0, 300, 310])
    assert dockq(atoms, *layout, np.array([0]), np.array([1]), [([0], [1])]).lrmsd < 0.01


@pytest.mark.parametrize(
    ("residues", "names", "is_equivalent"),
    [("D", "OD", True), ("Y", "CD CE", True), ("ACGT", "OP", True), ("I", "CG", False), ("W", "CD", False)],
)
def test_only_equivalent_atoms_may_trade_names(real, residues, names, is_equivalent):
    axis, native = real.target.atoms, real.atoms[1]
    chosen = np.isin(np.array(list(real.target.sequence))[axis.residues], list(residues))
    model = native.copy()
    for name in names.split():
        one, other = (np.flatnonzero(chosen & (axis.names == name + digit)) for digit in "12")
        model[one], model[other] = native[other], native[one]
    assert not np.array_equal(model, native, equal_nan=True)
    batch = batch_of(real.target, [model, native], against_native=True)
    assert (AtomLddt().compare(batch)["lddt-atoms"] == 1) == is_equivalent
    assert (np.nanmin(AtomLddt().per_residue(batch, "lddt-atoms")) == 1) == is_equivalent


def test_a_pairs_values_are_the_same_in_any_batch(real):
    """There are more models than lDDT takes at once, and some have gaps, which change DockQ's interface."""
    random = np.random.default_rng(0)
    models = real.atoms[1] + random.normal(0, 0.5, (70, *real.atoms[1].shape))
    models[::3, np.isin(real.target.atoms.residues % 7, (0, 1))] = np.nan
    together = scores(real.target, models, range(70), [1] * 70, against_native=True)
    for model in 0, 2, 3, 4, 69:
        for name, alone in scores(real.target, models[[model, 1]], against_native=True).items():
            assert together[name][model] == alone


def test_ics_and_ips_by_residue():
    """Residue 0 touches 3 and 4 in the native, but only 3 in the model, where 1 touches 5 as well."""
    target = Target("T", (Subunit("GGG", 1), Subunit("GGGG", 1)))
    models = np.full((2, len(target.atoms), 3), np.nan)
    models[:, target.atoms.names == "CA"] = [
        [(x, 0, 0) for x in places] for places in ((0, 20, 40, 4, 60, 24, 80), (0, 20, 40, 4, -4, 70, 80))
    ]
    batch, blank = batch_of(target, models, against_native=True), np.nan
    found = [ContactScores().per_residue(batch, measure)[0] for measure in ("ics", "ips")]
    np.testing.assert_allclose(found, [[2 / 3, 0, blank, 1, 0, 0, blank], [1, 0, blank, 1, 0, 0, blank]])
    apart = batch_of(target, 100 * models)
    assert np.isnan(ContactScores().per_residue(apart, "ics")).all()


def test_interface_lddt_is_biotites_between_two_chains(real):
    """Equivalent atoms are left out, since Biotite swaps none."""
    structure, axis = library("biotite.structure"), real.target.atoms
    atoms = real.atoms[[real.first[0], real.second[0]]]
    atoms[:, np.strings.endswith(axis.names, "1") | np.strings.endswith(axis.names, "2")] = np.nan
    chains, expected = np.searchsorted(real.target.chain_starts, axis.residues, "right") - 1, []
    for pair in combinations(range(3), 2):
        has = np.isin(chains, pair) & ~np.isnan(atoms[1, :, 0])
        native = structure.AtomArray(has.sum())
        native.coord, native.res_id, native.chain_id = (
            atoms[1, has],
            axis.residues[has],
            chains[has].astype(str),
        )
        expected.append(structure.lddt(native, atoms[0, has], exclude_same_chain=True))
    found = AtomLddt().per_chain_pair(batch_of(real.target, atoms, against_native=True), "lddt-atoms")
    assert found[0] == pytest.approx(expected, abs=1e-4)


def test_interface_lddt_is_blank_where_the_reference_has_no_contact(real):
    protein = protein_of(real.target)
    models = shifted(real.target, real.atoms[1], protein, 200), real.atoms[1]
    batch = batch_of(real.target, models, (0, 1), (1, 0), against_native=True)
    expected = [[0, np.nan] if protein in pair else [1, 1] for pair in combinations(range(3), 2)]
    np.testing.assert_equal(AtomLddt().per_chain_pair(batch, "lddt-atoms").T, expected)
