"""Scores of real RNA and DNA, against other programs' and published values."""

import csv
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import metaserver
from benchmarks.peers import run_tmscore
from metaserver.geometry.base_pairs import find_base_pairs, network_fidelity
from metaserver.geometry.interfaces.contacts import ResiduePairs
from metaserver.geometry.superposition.goals import tm_scale
from metaserver.hookspecs import PairBatch, RawFile
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.calibration.track_records import Result, Results
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.interface_chains import residue_contacts
from metaserver.scoring.local import local_consensus
from metaserver.scoring.stack import Stack
from metaserver.structures.mapping.natives import map_native
from metaserver.testing.duplexes import duplex_pool
from metaserver_plugins.quality.geometry import Geometry
from metaserver_plugins.similarity.base_pairs import NetworkFidelity
from metaserver_plugins.similarity.interfaces import Dockq
from metaserver_plugins.similarity.superposition import Superposition
from tests.geometry.reference.make_answers import distorted, write_files
from tests.nucleic.strands import strand
from tests.structures.files import pdb, write
from tests.support import outside
from tests.support.natives import read_pair
from tests.support.pools import command

CASP15 = ["R1107", "R1108", "R1116", "R1117", "R1149", "R1189"]


def suite(name):
    return outside.unpacked(f"data/suites/{name}.tar.xz")


@cache
def pool_and_native(folder):
    pool = metaserver.load_pool(folder / "models", threads=1)
    return pool, map_native(RawFile("native.pdb", (folder / "native.pdb").read_bytes()), pool.target)


def against(native, models, needs=()):
    count = len(models)
    stack = Stack.of(native.target, [*models, native], needs)
    (batch,) = stack.batches(np.arange(count), np.full(count, count), against_native=True)
    return batch


def gains_on_labels(folder):
    pool, native = pool_and_native(folder)
    with (folder / "labels.tsv").open() as file:
        labels = {row["model"]: float(row["TMscore"]) for row in csv.DictReader(file, delimiter="\t")}
    ours = Superposition().compare(against(native, pool.models))["tm-score"]
    theirs = np.array([labels[Path(model.prediction.path).name] for model in pool.models])
    return ours, theirs


@pytest.mark.parametrize(
    ("length", "d0"),
    [(11, 0.3), (12, 0.4), (19, 0.5), (23, 0.6), (29, 0.7), (30, 0.76), (69, 2.47), (157, 5.01)],
)
def test_d0_is_what_usalign_prints(length, d0):
    assert tm_scale(length, nucleic=True) == pytest.approx(d0, abs=0.005)


@pytest.mark.parametrize("target", CASP15)
def test_tm_score_against_a_native_is_usaligns(target):
    gains = np.subtract(*gains_on_labels(suite("casp15-rna") / target))
    assert len(gains) >= 115
    assert gains.min() > -0.002
    # With a d0 of 0.7 Å, US-align's search misses superpositions that ours finds.
    assert gains.mean() < (0.025 if target == "R1117" else 0.002)


def test_tm_score_between_models_is_level_with_tmscore_at_rnas_d0(tmp_path):
    program, random, gains = outside.program("TMscore"), np.random.default_rng(0), []
    for target in CASP15:
        pool, _ = pool_and_native(suite("casp15-rna") / target)
        ca = np.stack([model.ca for model in pool.models])
        first, second = random.choice(np.argwhere(~np.eye(len(ca), dtype=bool)), 84, replace=False).T
        ours = Superposition().compare(
            PairBatch(target=pool.target, ca=ca, cb=ca, first=first, second=second)
        )
        d0 = f"{0.6 * (pool.target.length - 0.5) ** 0.5 - 2.5:.4f}"
        for one, other, score in zip(ca[first], ca[second], ours["tm-score"], strict=True):
            gains.append(score - run_tmscore(program, one, other, tmp_path, d0=d0)[1]["tm-score"])
    assert len(gains) >= 500
    assert np.mean(gains) >= -0.002
    assert np.mean(np.less(gains, -0.015)) <= 0.01


def test_every_predictors_file_is_read_and_strays_are_refused():
    """The labels come from a structural alignment, which may pair other residues and so scores higher."""
    folders = sorted(suite("rna-predictors").iterdir())
    receipts = [receipt for folder in folders for receipt in pool_and_native(folder)[0].receipts]
    refused = [receipt for receipt in receipts if receipt.status != "accepted"]
    assert (len(receipts), len(refused)) == (935, 12)
    assert all("another molecule" in receipt.detail for receipt in refused)
    ours, theirs = np.hstack([gains_on_labels(folder) for folder in folders])
    assert np.corrcoef(ours, theirs)[0, 1] > 0.97
    assert abs(ours - theirs)[theirs > 0.6].mean() < 0.01


def test_dockq_of_protein_on_dna_is_the_published_one():
    data = outside.unpacked("data/other/cofolding.tar.xz")
    with (data / "protenix-truth/interface_protein_dna_dockqv2.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 5
    for row in rows:
        (path,) = data.glob(f"protenix/8e3r-assembly1/*/predictions/*sample_{row['sample']}.cif")
        target, model, native = read_pair(path, data / "protenix-truth/8e3r-assembly1.cif")
        assert ([chain.kind for chain in target.chains], native.notes) == (["protein", "dna", "dna"], ())
        for measure, column in {"dockq": "dockq_score", "irmsd": "irmsd", "lrmsd": "lrmsd"}.items():
            values = Dockq().per_chain_pair(against(native, [model], {"atoms"}), measure)
            assert values[0, 0] == pytest.approx(float(row[column]), abs=0.001)


def test_base_pairs_are_biotites():
    structure, reader = outside.library("biotite.structure"), outside.library("biotite.structure.io")
    shared = only_ours = only_theirs = 0
    is_confirmed = []
    for name in ("1XJR", "3D2V", "4AOB", "rp17", "rp18"):
        path = suite("rna-predictors") / name / "native.pdb"
        target, _, native = read_pair(path, path)
        axis, atoms = target.atoms, reader.load_structure(path)
        found = find_base_pairs(
            native.atoms[None], axis.names, axis.residues, np.array(list(target.sequence))
        )
        ours, canonical = (
            set(map(frozenset, native.numbers[found.residues[chosen[0]]].tolist()))
            for chosen in (found.is_paired, found.is_canonical)
        )
        theirs = set(map(frozenset, atoms.res_id[structure.base_pairs(atoms)].tolist()))
        is_confirmed += [pair in theirs for pair in canonical]
        shared += len(ours & theirs)
        only_ours, only_theirs = only_ours + len(ours - theirs), only_theirs + len(theirs - ours)
    assert len(is_confirmed) > 100 and np.mean(is_confirmed) > 0.95
    assert only_theirs < 0.05 * shared
    assert only_ours < 0.3 * shared  # Biotite gives a base one partner, and so omits triples


def test_fidelity_is_the_geometric_mean_of_precision_and_recall():
    is_paired = np.array([[1, 1, 1, 1, 0], [0, 0, 1, 1, 1], [0, 0, 0, 0, 0]], bool)
    values = network_fidelity(is_paired, np.array([0, 0, 0, 2]), np.array([1, 0, 2, 2]))
    np.testing.assert_allclose(values, [(2 / 4 * 2 / 3) ** 0.5, 1, 0, np.nan], rtol=1e-6)


def test_each_pair_that_is_pulled_open_is_lost(tmp_path):
    duplex_pool(4).write(tmp_path)
    pool = metaserver.load_pool(tmp_path)
    row = pool.names.index("alpha_TS1")
    for measure in ("inf", "inf-wc"):
        np.testing.assert_allclose(
            np.sort(pool.matrix(measure)[row]), np.sqrt(np.arange(13, 17) / 16), rtol=1e-6
        )


def test_pairs_that_the_native_does_not_resolve_cost_nothing():
    _, native = pool_and_native(suite("casp15-rna") / "R1107")
    batch = against(native, [native], {"atoms"})
    batch.ca[1, :10] = batch.atoms[1, : native.target.atoms.starts[10]] = np.nan
    assert NetworkFidelity().compare(batch)["inf"] == pytest.approx(1)
    assert NetworkFidelity().compare(replace(batch, against_native=False))["inf"] < 0.95


def test_the_geometry_check_passes_a_crystal_and_sees_a_break_and_a_clash():
    pool, native = pool_and_native(suite("casp15-rna") / "R1107")
    broken, clashing = native.ca.copy(), native.ca.copy()
    broken[30:] += 100
    clashing[0] = clashing[2] + (1, 0, 0)
    whole, broken, clashing = (
        Geometry().judge(replace(native, ca=ca), pool.target) for ca in (native.ca, broken, clashing)
    )
    assert (whole, broken) == (1, pytest.approx(68 / 69))
    assert clashing <= 67 / 69


def test_thresholds_made_for_proteins_are_not_applied():
    pool, _ = pool_and_native(suite("casp15-rna") / "R1117")  # shorter than 3D-Jury's cutoff
    jury = pool.rank("3jac")
    assert jury.scored[0].score > 10
    assert "made for proteins" in jury.notes[0]
    assert pool.rank("3jac", cutoff=35).scored[0].score == 0
    assert "don't apply to nucleic acids" in pool.rank("selcon-band").notes[0]


def test_rna_is_evaluated_by_tm_score_and_gets_no_proteins_estimate(tmp_path):
    for name in ("rp17", "rp23"):
        (tmp_path / name).symlink_to(suite("rna-predictors") / name)
    evaluation = metaserver.evaluate(tmp_path, "refall", track_records=True, single_model_scores=False)
    assert (evaluation.truth, evaluation.skipped) == ("tm-score", {})
    assert [target.difficulty for target in evaluation.targets.values()] == [None, None]
    pool, _ = pool_and_native(suite("rna-predictors") / "rp17")
    for method in ("weighted", "3j1a"):
        found = expectations(pool.rank(method), pool.config).values()
        assert not any(each.gdt_ts or each.correct_residues or each.j0 for each in found)


def test_track_records_of_rna_and_of_proteins_stay_apart():
    random = np.random.default_rng(0)
    rna, other_rna = ("".join(random.choice(list("ACGU"), 900)) for _ in range(2))
    results = Results(
        targets={
            "a": Result(sequence=rna, gaps={"vfold": 0.1}),
            "b": Result(sequence="MKVLAT", gaps={"af": 0.2}),
        }
    )
    assert list(results.track_records(TargetGroup("c", other_rna))) == ["vfold"]
    assert list(results.track_records(TargetGroup("d", "WEEPHF"))) == ["af"]


@pytest.mark.parametrize(
    ("strands", "columns"),
    [(1, "interface agreement"), (2, "agreement A:B agreement A:C agreement B:C"), (4, "least agreement")],
)
@pytest.mark.parametrize("servers", [["alpha"], ["alpha", "beta"]], ids=["a lone model", "two models"])
def test_the_table_has_agreement_where_proteins_have_a_probability(tmp_path, strands, columns, servers):
    def model(turn):
        phases = [turn * place for place in range(strands + 1)]
        return pdb(*(strand(id=name, phase=phase) for name, phase in zip("ABCDE", phases, strict=False)))

    write(tmp_path, {f"{server}_TS1": model(30 + place) for place, server in enumerate(servers)})
    header, first, *_ = command("rank", tmp_path).stdout.splitlines()
    assert columns in " ".join(header.split()) and "probability" not in header
    assert len(servers) == 1 or float(first.split()[-1]) > 0.8


def test_interface_residues_take_in_the_nucleotides_whose_atoms_touch(tmp_path):
    """At a protein's 8 Å between C3' atoms, a third of them would be missed."""
    paths = [
        write_files(tmp_path, distorted(error), name)[0] for error, name in ((0.3, "alpha"), (0.5, "beta"))
    ]
    for path in paths:  # without the entry's B-factors, which would mark it as experimental
        path.write_text("".join(f"{line[:54]}\n" for line in path.read_text().splitlines()))
    ranking = metaserver.load_pool(*paths, threads=1).rank("refall")
    target, entry = ranking.pool.target, ranking.entries[0]
    near = ResiduePairs.find(entry.model.atoms[None], target.atoms.starts, target.chain_starts)
    expected, found = np.column_stack([near.lower, near.upper]), residue_contacts(entry.model)
    for nucleotides in 1, 2:
        touching, listed = (
            np.unique(pairs[target.is_nucleotide[pairs].sum(axis=1) == nucleotides])
            for pairs in (expected, found)
        )
        assert np.isin(touching, listed).mean() > 0.95 and len(listed) < 2 * len(touching)
    in_qa = ~np.isnan(local_consensus(ranking, [entry], "qs-score")[0])
    assert np.flatnonzero(in_qa).tolist() == np.unique(found).tolist()
