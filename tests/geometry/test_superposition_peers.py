"""The superposition search on real pools, against TMscore and CASP's official scores.

Run with `-s` to see the figures of docs/accuracy.md.
"""

import csv
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.peers import run_tmscore
from metaserver.geometry.superposition import PairSearch
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import map_native
from metaserver.structures.reading import read_paths
from metaserver_plugins.similarity.superposition import Superposition
from tests.support import outside
from tests.support.batches import batch

SUPERPOSITION = Superposition()
PAIRS = {
    "T0644": 500,
    "T0865": 300,
    "T0951": 200,
    "T0953s1": 300,
    "T0974s1": 300,
    "T1006": 300,
    "ASCT2": 60,
    "CASP15": 276,  # all six of each target
}
MEASURES = ["gdt-ts", "tm-score", "gdt-ha", "maxsub"]


def model_paths(pool):
    """One for each of the pool's targets."""
    if pool == "CASP15":
        return sorted(outside.unpacked("data/casp15-four-predictors.tar.xz").glob("*/*/models"))
    if pool == "ASCT2":
        return [outside.unpacked("data/other/two-states-ASCT2.tar.xz") / "ASCT2/models"]
    return [outside.shared(f"data/casp/{pool}/models.tar.gz")]


@cache
def reading(path):
    return read_paths([path])


def coordinates(models):
    return np.stack([model.ca for model in models])


@cache
def random_batches(pool):
    random, paths = np.random.default_rng(2024), model_paths(pool)
    batches = []
    for path in paths:
        ca = coordinates(reading(path).models)
        all_pairs = np.argwhere(~np.eye(len(ca), dtype=bool))
        if pool == "CASP15":
            all_pairs = random.permuted(np.transpose(np.triu_indices(len(ca), 1)), axis=1)
        batches.append(batch(ca, *random.choice(all_pairs, PAIRS[pool] // len(paths), replace=False).T))
    return batches


def tmscores(pairs):
    """(P, MEASURES)"""
    program, models = (
        outside.program("TMscore"),
        zip(pairs.ca[pairs.first], pairs.ca[pairs.second], strict=True),
    )
    with tempfile.TemporaryDirectory() as folder:
        runs = [run_tmscore(program, first, second, Path(folder))[1] for first, second in models]
    return np.array([[scores[name] for name in MEASURES] for scores in runs])


def own_scores(pairs):
    scores = SUPERPOSITION.compare(pairs)
    return np.transpose([scores[name] for name in MEASURES])


def gains_on_tmscore(pairs):
    return own_scores(pairs) - tmscores(pairs)


@cache
def both_scores(pool):
    """For each target, ours and TMscore's."""
    return [(own_scores(pairs), tmscores(pairs)) for pairs in random_batches(pool)]


def share_much_lower(gains):
    """On GDT_TS or TM-score."""
    return (gains[:, :2] < -0.015).any(axis=1).mean()


def test_scores_are_level_with_tmscore():
    gains = {pool: np.concatenate([ours - theirs for ours, theirs in both_scores(pool)]) for pool in PAIRS}
    gains["All"] = np.concatenate(list(gains.values()))
    print("\nPool", "Pairs", *MEASURES, "Over 0.015 lower", sep=" | ")
    for pool, values in gains.items():
        means = (f"{mean:+.4f}" for mean in values.mean(axis=0))
        print(pool, len(values), *means, f"{share_much_lower(values):.1%}", sep=" | ")

    assert len(gains["All"]) >= 2000
    assert share_much_lower(gains["All"]) <= 0.01
    for pool, values in gains.items():
        assert (values.mean(axis=0) >= [-0.002, -0.002, -0.005, -0.005]).all(), pool


def test_pools_of_four_have_tmscores_leader():
    """With three partners to a model, one poor search could decide a ranking."""
    losses, gains = [], []
    for pairs, (ours, theirs) in zip(random_batches("CASP15"), both_scores("CASP15"), strict=True):
        is_in_pair = np.eye(4)[pairs.first] + np.eye(4)[pairs.second]
        own_means, their_means = (is_in_pair.T @ scores[:, :2] / 3 for scores in (ours, theirs))
        losses.append(their_means.max(axis=0) - their_means[own_means.argmax(axis=0), [0, 1]])
        gains.append(ours - theirs)
    print(f"\nPools of four: the worst pair is {np.vstack(gains)[:, :2].min():+.4f}")
    for name, loss in zip(MEASURES, np.transpose(losses), strict=False):
        print(f"{name}: same leader in {(loss == 0).sum()} of {len(loss)}, at most {loss.max():.4f} behind")
    assert share_much_lower(np.vstack(gains)) <= 0.01
    assert np.max(losses) <= 0.005


def test_mirror_images_score_as_in_tmscore():
    ca = random_batches("T0951")[0].ca[:20]
    gains = gains_on_tmscore(batch([*ca, *-ca], range(20), range(20, 40)))
    assert abs(gains.mean(axis=0)).max() < 0.005


@pytest.mark.parametrize("length", [300, 600])
def test_long_models_with_no_fold_in_common_are_level_with_tmscore(length):
    ca = [pairs.ca[0, :length] for pairs in random_batches("CASP15") if pairs.target.length >= length]
    first, second = np.triu_indices(len(ca), 1)
    gains = gains_on_tmscore(batch(ca, first[:40], second[:40]))
    print(
        f"\nUnrelated, {length} residues",
        len(gains),
        *(f"{mean:+.4f}" for mean in gains.mean(axis=0)),
        sep=" | ",
    )
    assert gains[:, :2].mean(axis=0).min() >= -0.002


def sums_in_float64(distances, length, slack):
    """(GOALS,) from each goal's own distances (GOALS, L), with every cutoff moved by `slack`."""
    d0 = max(1.24 * (length - 15) ** (1 / 3) - 1.8, 0.5)
    *counted, tm, maxsub, s = distances
    counts = [
        (row < cutoff + slack).sum() for row, cutoff in zip(counted, [0.5, 1, 2, 3.5, 4, 8], strict=True)
    ]
    terms = 1 / (1 + (tm / d0) ** 2), (maxsub < 3.5 + slack) / (1 + (maxsub / 3.5) ** 2), 1 / (1 + s**2 / 5)
    return np.array([*counts, *np.nansum(terms, axis=1)])


@pytest.mark.parametrize("pool", PAIRS)
def test_every_sum_comes_from_a_true_superposition(pool):
    for pairs in random_batches(pool):
        length = pairs.target.length
        found = PairSearch(pairs.ca, pairs.first, pairs.second, pairs.normalising_lengths()).superpositions()
        assert abs(found.rotations @ found.rotations.mT - np.eye(3)).max() < 2e-6
        assert (np.linalg.det(found.rotations) > 0).all()

        ca = pairs.ca.astype(np.float64)
        for first, second, sums, rotations, shifts in zip(pairs.first, pairs.second, *found, strict=True):
            distances = np.linalg.norm(ca[first] @ rotations.mT + shifts[:, None] - ca[second], axis=2)
            # A residue within float32's rounding of a cutoff may fall on either side.
            lowest, highest = (sums_in_float64(distances, length, slack) for slack in (-1e-4, 1e-4))
            assert (lowest - 1e-5 * length <= sums).all()
            assert (sums <= highest + 1e-5 * length).all()


def test_moving_the_models_hardly_changes_their_scores():
    (pairs,) = random_batches("T0644")
    rotations = Rotation.random(len(pairs.ca), rng=1).as_matrix()
    shifts = np.random.default_rng(1).normal(scale=100, size=(len(pairs.ca), 1, 3))
    before = SUPERPOSITION.compare(pairs)
    after = SUPERPOSITION.compare(batch(pairs.ca @ rotations + shifts, pairs.first, pairs.second))
    for name in [*MEASURES, "s-score"]:
        changes = abs(after[name] - before[name])
        assert np.quantile(changes, 0.99) < 0.005, name
        assert changes.max() < 0.03, name


@pytest.mark.parametrize("target", ["T0865", "T0951"])
def test_gdt_ts_against_a_native_is_the_official_one(target):
    with outside.shared(f"data/casp/{target}/labels.tsv").open() as labels:
        official = {
            row["model"].removesuffix(".pdb"): float(row["GDT_TS"]) / 100
            for row in csv.DictReader(labels, delimiter="\t")
        }
    pool = reading(*model_paths(target))
    native_text = outside.shared(f"data/casp/{target}/native.pdb").read_bytes()
    native = map_native(RawFile("native.pdb", native_text), pool.target)
    models = [model for model in pool.models if model.prediction.name in official]

    count = len(models)
    pairs = batch(coordinates([*models, native]), range(count), [count] * count, against_native=True)
    gains = SUPERPOSITION.compare(pairs)["gdt-ts"] - [official[model.prediction.name] for model in models]
    print(
        f"\n{target}: {count} models, mean gain {gains.mean():+.4f}, {gains.min():+.4f} to {gains.max():+.4f}"
    )
    assert count >= 140
    assert 0 <= gains.mean() < 0.015  # the official search is a heuristic too, so ours may beat it
    assert gains.min() > -0.01
