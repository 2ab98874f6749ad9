"""Runs of many seeds, laid out as each predictor's source writes them, and layouts that plugins add."""

import io
import json
import pickle

import numpy as np
import pytest
import zstandard

import metaserver
from metaserver.hookspecs import ModelLayout, Predictor, ScoreLayout, is_score_file
from metaserver.registry import Registry
from metaserver.structures.reading import read_paths
from tests.structures.files import OTHER_SEQUENCE, chain, find, mmcif, pdb, statuses, write

SCORES = {(1, 0): 0.6, (1, 1): 0.5, (2, 0): 0.8, (2, 1): 0.7}  # by seed and sample
RANKS = {(2, 0): 0, (2, 1): 1, (1, 0): 2, (1, 1): 3}
SIGNED = "_pdbx_data_usage.url https://github.com/google-deepmind/alphafold3\n"


def dimer(seed, sample, header=""):
    chains = chain(seed=10 * seed + sample), chain(OTHER_SEQUENCE, "B", start=(5, 14, 5))
    return mmcif(*chains, header=header)


def matrix(score):
    return np.full((106, 106), 10 * score)


def as_json(score, key="pae"):
    return json.dumps({key: matrix(score).tolist()})


def packed(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def summary(score, key="ranking_score", **more):
    return json.dumps({key: score, "iptm": score / 2, **more})


def ranking(name, key, factor=1):
    scores = {name(*one): SCORES[one] * factor for one in RANKS}
    return json.dumps({key: scores, "order": list(scores)})


def protenix(seed, sample, score):
    stem = f"job/seed_{seed}/predictions/job"
    return {
        f"{stem}_sample_{sample}.cif": dimer(seed, sample),
        f"{stem}_summary_confidence_sample_{sample}.json": summary(score),
        f"{stem}_full_data_sample_{sample}.json": as_json(score, "token_pair_pae"),
    }


def openfold3(seed, sample, score):
    stem = f"job/seed_{seed}/job_seed_{seed}_sample_{sample + 1}"
    pairs = {"chain_ptm": {"A": 0.9, "B": 0.8}, "chain_pair_iptm": {"(A, B)": 0.25}}
    pae = {"json": as_json(score)} if sample else {"npz": packed(np.savez, pae=matrix(score))}
    return {
        f"{stem}_model.cif": dimer(seed, sample),
        f"{stem}_confidences_aggregated.json": summary(score, "sample_ranking_score", **pairs),
        **{f"{stem}_confidences.{suffix}": content for suffix, content in pae.items()},
    }


def like_alphafold3(seed, sample, score, header="", **more):
    stems = [f"job/seed-{seed}_sample-{sample}/job_seed-{seed}_sample-{sample}"]
    stems += ["job/job"] * (RANKS[seed, sample] == 0)
    contents = {
        "model.cif.zst": zstandard.compress(dimer(seed, sample, header).encode()),
        "summary_confidences.json": summary(score, **more),
        "confidences.json.zst": zstandard.compress(as_json(score).encode()),
    }
    return {f"{stem}_{name}": content for stem in stems for name, content in contents.items()}


def rf3(*sample):
    return like_alphafold3(*sample, overall_plddt=0.8)


def alphafold3(*sample):
    return like_alphafold3(*sample, header=SIGNED)


def chai_web(seed, sample, score):
    return {
        f"try{seed}/pred.rank_{sample}.cif": dimer(seed, sample),
        f"try{seed}/scores.rank_{sample}.json": summary(score, "aggregate_score"),
        f"try{seed}/pae.rank_{sample}.npy": packed(np.save, matrix(score)),
    }


def boltz2(seed, sample, score):
    folder = f"{seed}/boltz_results_job/predictions/job"
    return {
        f"{folder}/job_model_{sample}.cif": dimer(seed, sample),
        f"{folder}/confidence_job_model_{sample}.json": summary(score, "confidence_score"),
        f"{folder}/pae_job_model_{sample}.npz": packed(np.savez, pae=matrix(score)),
        f"{folder}/affinity_job.json": '{"affinity_pred_value": 1.5}',
    }


def network(seed, sample):
    return f"model_{seed}_multimer_v3_pred_{sample}"


def rankings(name, key):
    return {"ranking_debug.json": ranking(name, key), "ranking_iptm.json": ranking(name, "iptm", 0.5)}


def massivefold(seed, sample, _):
    name = f"ranked_{RANKS[seed, sample]}_{'un' * sample}relaxed_{network(seed, sample)}"
    return {f"{name}.cif": dimer(seed, sample)} | rankings(network, "iptm+ptm")


def massivefold_af3(seed, sample, _):
    def name(seed, sample):
        return f"af3_seed_{seed}_sample_{sample}_pred_{2 * seed + sample}"

    files = [f"ranked_{RANKS[seed, sample]}_{name(seed, sample)}.cif", f"{name(seed, sample)}.cif"]
    return dict.fromkeys(files, dimer(seed, sample)) | rankings(name, "ranking_score")


def afsample(seed, sample, score):
    name = f"{network(seed, sample)}_dropout"
    return {
        f"unrelaxed_{name}.cif": dimer(seed, sample),
        f"result_{name}.pkl.json": summary(score, "ranking_confidence"),
    }


def alphapulldown(seed, sample, score):
    debug = json.loads(ranking(network, "iptm+ptm")) | json.loads(ranking(network, "iptm", 0.5))
    pae = json.dumps([{"predicted_aligned_error": matrix(score).tolist()}])
    return {
        f"a_and_b/ranked_{RANKS[seed, sample]}.cif": dimer(seed, sample),
        f"a_and_b/unrelaxed_{network(seed, sample)}.cif": dimer(seed, sample),
        f"a_and_b/pae_{network(seed, sample)}.json": pae,
        f"a_and_b/result_{network(seed, sample)}.pkl.xz": b"never opened",
        "a_and_b/ranking_debug.json": json.dumps(debug),
    }


def run(layout, folder=""):
    return {
        folder + path: content
        for one, score in SCORES.items()
        for path, content in layout(*one, score).items()
    }


@pytest.mark.parametrize(
    ("layout", "server", "has_pae"),
    [
        (protenix, "Protenix", True),
        (openfold3, "OpenFold3", True),
        (rf3, "RF3", True),
        (alphafold3, "AlphaFold3", True),
        (chai_web, "Chai-1", True),
        (boltz2, "Boltz", True),
        (alphapulldown, "AlphaFold2", True),
        (massivefold, "MassiveFold", False),
        (massivefold_af3, "AlphaFold3", False),
        (afsample, "AlphaFold2", False),
    ],
)
def test_many_seeds_are_one_server_in_one_order(tmp_path, layout, server, has_pae):
    reading = read_paths([write(tmp_path, run(layout))])
    assert "refused" not in statuses(reading).values()
    models = sorted(reading.models, key=lambda model: model.prediction.order)
    assert [(one.prediction.server, one.prediction.order) for one in models] == [
        (server, n) for n in (1, 2, 3, 4)
    ]
    for model, score in zip(models, (0.8, 0.7, 0.6, 0.5), strict=True):
        assert (model.reported.ranking_score, model.reported.iptm) == (score, score / 2)
        assert np.allclose(model.pae, matrix(score)) if has_pae else model.pae is None


def test_openfold3_names_its_chain_pairs(tmp_path):
    (model,) = read_paths([write(tmp_path, openfold3(1, 0, 0.5))]).models
    np.testing.assert_array_equal(model.reported.chain_pair_iptm, [[np.nan, 0.25], [0.25, np.nan]])


@pytest.mark.parametrize(
    ("layout", "folder", "server"),
    [
        (rf3, "second/", "RF3"),
        (like_alphafold3, "rf3_out/", "RF3"),
        (like_alphafold3, "second/", "AlphaFold3"),
        (alphafold3, "rf3/", "AlphaFold3"),  # of release factor 3
    ],
)
def test_something_must_tell_rf3_from_alphafold3(layout, folder, server):
    assert [one.server for one in find(run(layout, folder)).predictions] == [server] * 4


@pytest.mark.parametrize(
    ("final", "snapshot"),
    [
        ("job_unrelaxed_rank_001_alphafold2_ptm_model_1_seed_000", "{}.r{}"),
        ("job_unrelaxed_alphafold2_ptm_model_1_seed_000", "{}.r{}"),
        ("mine", "{}_recycle_{}"),
        ("mine_seed1", "{}.step{}"),
    ],
)
def test_snapshots_cast_no_vote(final, snapshot):
    snapshots = {f"{snapshot.format(final, stage)}.pdb": pdb(chain(seed=stage)) for stage in (1, 2, 3)}
    found = find(snapshots | {f"{final}.pdb": pdb(chain())})
    assert [one.name for one in found.predictions] == [final]
    assert statuses(found) == dict.fromkeys(snapshots, "set aside")


NEWFOLD = Predictor(
    "NewFold",
    [
        ModelLayout(
            "draw-{seed}/{job}.{sample}",
            scores=[
                ScoreLayout("../{job}.marks.tsv", "table", entry="{seed} {sample}", ranking_score="merit"),
                ScoreLayout("{job}.{sample}.marks.json", iptm="interface"),
            ],
            pae="{job}.{sample}.errors.npy",
        )
    ],
)


def newfold(seed, sample, score):
    rows = "".join(f"{one[0]}\t{one[1]}\t{merit}\n" for one, merit in SCORES.items())
    return {
        f"draw-{seed}/job.{sample}.cif": dimer(seed, sample),
        f"draw-{seed}/job.{sample}.marks.json": json.dumps({"interface": score / 2}),
        f"draw-{seed}/job.{sample}.errors.npy": packed(np.save, matrix(score)),
        "job.marks.tsv": f"seed\tsample\tmerit\n{rows}",
    }


def test_a_plugin_adds_a_layout(tmp_path):
    folder = write(tmp_path, run(newfold))
    assert {model.prediction.self_score for model in metaserver.load_pool(folder).models} == {None}
    pool = metaserver.load_pool(folder, plugins=NEWFOLD)
    best = next(model for model in pool.models if model.prediction.order == 1)
    assert (best.prediction.server, best.prediction.path) == ("NewFold", "draw-2/job.0.cif")
    assert (best.reported.ranking_score, best.reported.iptm, best.pae.mean()) == (0.8, 0.4, 8)
    assert is_score_file("x/job.0.marks.json")
    known = pickle.loads(pickle.dumps(pool.pool.engine.registry.known_predictors))
    assert known.by_name["NewFold"] == NEWFOLD


def test_is_score_file_tells_by_name():
    names = ["a/ranking_debug.json", "x_summary_confidences.json.gz", "pae.rank_0.npy", "cscore"]
    assert all(map(is_score_file, names))
    assert not any(map(is_score_file, ["config.json", "x_model.cif", "result_model_1.pkl"]))


@pytest.mark.parametrize(
    ("declaration", "reason"),
    [
        ('ModelLayout("{a}{b}{c}")', "at most 2 fields"),
        ('ModelLayout("{job}", pae="{other}.npy")', "{other} is not in the model's name"),
        ('ModelLayout("{job.__class__}")', "a field is a word"),
        ("print", "must be a ModelLayout"),
    ],
)
def test_a_faulty_declaration_costs_only_its_plugin(tmp_path, declaration, reason):
    plugin = "from metaserver.hookspecs import *\n@hookimpl\ndef register_predictors(register):\n"
    registry = Registry(write(tmp_path, {"new.py": f"{plugin}    register(Predictor('N', [{declaration}]))"}))
    assert "Boltz" in registry.known_predictors.by_name
    assert reason in registry.failures["new.py"]


def with_table(text):
    return find({"seed-1_sample-0/model.cif": dimer(1, 0), "ranking_scores.csv": text})


@pytest.mark.parametrize(
    "text",
    [
        "Seed;Sample;Ranking Score\r1;0;0.75\r;;\r",
        "seed, sample, ranking_score\n1.0, 0.0, 0.75\n",
        "\ufeffseed\tsample\tranking_score\r\n1\t0\t0.75",
    ],
)
def test_a_table_may_have_been_through_a_spreadsheet(text):
    assert with_table(text).predictions[0].self_score == 0.75


def test_a_table_without_its_scores_is_refused_with_the_cause():
    (receipt,) = with_table("seed,sample\n1,0\n").receipts
    assert (receipt.status, "no column ranking_score" in receipt.detail) == ("refused", True)
