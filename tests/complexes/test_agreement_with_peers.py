"""Real complexes against OpenStructure 2.3, DockQ, TMscore and CASP15's own scores."""

import csv
import re
import subprocess

import numpy as np
import pytest
from scipy.stats import spearmanr

from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.stack import Stack
from metaserver.structures.reading import read_paths
from tests.support import openstructure
from tests.support.natives import read_pair
from tests.support.outside import program, unpacked

WITH_NATIVES = [
    ("dockq_pairs/1A2K_r_l_b.model.pdb", "dockq_pairs/1A2K_r_l_b.pdb"),
    ("dockq_pairs/model.pdb", "dockq_pairs/native.pdb"),
    ("T0860o/T0860TS203_1o", "T0860o/T0860o.pdb"),
    ("T0921-T0922/TS188_1", "T0921-T0922/T0921-T0922.pdb"),
    ("T0921-T0922/TS208_1", "T0921-T0922/T0921-T0922.pdb"),
    ("voronota_homodimer1/model1.pdb", "voronota_homodimer1/target.pdb"),
    ("voronota_homodimer1/model2.pdb", "voronota_homodimer1/target.pdb"),
]
# Homomers so symmetric that another mapping gives the same QS-score.
SYMMETRIC_TIES = {"T0860TS203_1o", "model1.pdb"}


@pytest.fixture(scope="module")
def small_sets():
    return unpacked("data/complexes/small.tar.xz")


@pytest.fixture(scope="module")
def native_pairs(small_sets):
    return [(small_sets / model, small_sets / native) for model, native in WITH_NATIVES]


@pytest.fixture(scope="module")
def trimer_pairs(trimers, engine):
    """With their QS-scores. Most pairs score about 0 under any mapping, so half are drawn from the rest."""
    models, pool = trimers.models, Pool(trimers.target, trimers.models, engine)
    pool.fill(Needs(("qs-score",)))
    scores = pool.matrix("qs-score", np.arange(len(models)))
    random = np.random.default_rng(0)
    pairs = [
        random.choice(np.argwhere(np.triu(kind, 1)), 30, replace=False)
        for kind in (scores > 0.1, scores <= 0.1)
    ]
    return [(models[one], models[other], scores[one, other]) for one, other in np.concatenate(pairs)]


def chain_mappings(target, first, second):
    return Stack.of(target, [first, second]).chain_mappings(np.array([0]), np.array([1]))[0]


def tm_score_under_our_mapping(target, model, native, folder):
    """TMscore's, on copies in which mapped chains have one name."""
    mappings = {
        "model.pdb": (model, range(len(target.chains))),
        "native.pdb": (native, chain_mappings(target, model, native)),
    }
    for name, (structure, order) in mappings.items():
        lines = [
            f"ATOM      1  CA  ALA {chain.id}{number:4}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C\n"
            for chain, source in zip(target.chains, order, strict=True)
            for number, (x, y, z) in enumerate(structure.ca[target.chains[source].span], 1)
            if not np.isnan(x)
        ]
        (folder / name).write_text("".join(lines))
    output = subprocess.check_output([program("TMscore"), "-c", *mappings], cwd=folder, text=True)
    return float(re.search(r"TM-score\s*= ([\d.]+)", output)[1])


def test_mapping_and_qs_score_against_natives_are_openstructures(native_pairs, engine):
    for paths, expected in zip(native_pairs, openstructure.compare(native_pairs), strict=True):
        target, model, native = read_pair(*paths)
        mapped = [native.chain_ids[chain] for chain in chain_mappings(target, model, native)]
        if dict(zip(model.chain_ids, mapped, strict=True)) != expected["mapping"]:
            assert paths[0].name in SYMMETRIC_TIES
        scores = engine.compare(target, [model], [native], ["qs-score"], against_native=True)
        assert scores["qs-score"].item() == pytest.approx(expected["qs_score"], abs=0.002), paths


def test_qs_scores_within_a_pool_are_openstructures(trimer_pairs, trimer_folder):
    paths = [[trimer_folder / model.prediction.path for model in pair] for *pair, _ in trimer_pairs]
    expected = [result["qs_score"] for result in openstructure.compare(paths)]
    assert np.isclose([score for *_, score in trimer_pairs], expected, rtol=0, atol=0.02).mean() >= 0.95


@pytest.mark.parametrize(
    ("model", "reference", "expected"),
    [("1o", "2o", 0.503), ("1o", "3o", 0.505), ("3o", "2o", 0.511), ("5o", "2o", 0.504)],
)
def test_a_misplaced_chain_hides_no_shared_interface(model, reference, expected, trimer_folder, engine):
    """One group's trimers share a dimer. The values are from `DockQ MODEL REFERENCE`, version 2.1.3."""
    target, *pair = read_pair(*(trimer_folder / f"T1119TS398_{name}" for name in (model, reference)))
    scores = engine.compare(target, pair[:1], pair[1:], ["dockq"], against_native=True)
    assert scores["dockq"].item() == pytest.approx(expected, abs=0.002)


def test_tm_score_is_tmscores_under_the_same_mapping(native_pairs, trimers, trimer_pairs, engine, tmp_path):
    cases = [read_pair(*paths) for paths in native_pairs]
    cases += [(trimers.target, first, second) for first, second, _ in trimer_pairs[::3]]
    for target, model, native in cases:
        scores = engine.compare(target, [model], [native], ["tm-score"], against_native=True)
        expected = tm_score_under_our_mapping(target, model, native, tmp_path)
        assert scores["tm-score"].item() == pytest.approx(expected, abs=0.01), model.prediction.name


def test_qs_score_against_the_best_model_follows_the_official_one(small_sets, engine):
    """H1143's native is not at hand, so its best model stands in."""
    with (small_sets / "H1143/casp15_official_scores.csv").open() as table:
        official = {row["model"]: float(row["qscore"]) for row in csv.DictReader(table)}
    reading = read_paths([small_sets / "H1143/models"])
    best, *others = sorted(reading.models, key=lambda model: -official[model.prediction.name])
    scores = engine.compare(reading.target, others, [best], ["qs-score"])["qs-score"][:, 0]
    assert spearmanr(scores, [official[model.prediction.name] for model in others]).statistic > 0.85
