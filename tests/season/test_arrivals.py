"""Files that reach a stored target one request at a time."""

import json
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from metaserver.errors import StoreError
from metaserver.registry import Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Needs
from metaserver.scoring.quality_scores import QualitySpec
from metaserver.scoring.runners import Threads
from metaserver.season.stored_pool import StoredPool
from metaserver.store.records import TargetRecord
from metaserver.store.scores import ScoreStore
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import RawFile
from metaserver.structures.io.pdb_text import PdbText
from metaserver.structures.prediction import FileFacts
from metaserver.structures.predictors.attribution import Attributor, attribute
from metaserver.structures.reading import find_predictions, read_paths
from metaserver.structures.target import Subunit
from tests.structures.files import OTHER_SEQUENCE, SEQUENCE, TARGET, chain, changed, mmcif, pdb, write
from tests.support.archives import as_bytes, zipped
from tests.support.daemon import Daemon, eventually

ENGINE = Engine(Registry(), Threads(1))
PAIRS = Needs(("rmsd",))
SIGNED = "_pdbx_data_usage.url https://github.com/google-deepmind/alphafold3\n"


class Stored:
    def __init__(self, folder, subunits=TARGET.subunits):
        self.path = folder / "T1.db"
        TargetFile.create(self.path, TargetRecord(id="T1", subunits=subunits))
        self.reopen()

    def reopen(self):
        self.stored = StoredPool(TargetFile(self.path), ENGINE)

    def send(self, files, server=None, upload="add"):
        raw = [RawFile(path, as_bytes(content)) for path, content in files.items()]
        return self.stored.receive(find_predictions(raw, server), upload)

    @property
    def pool(self):
        return self.stored.pool

    @property
    def voters(self):
        return {self.pool.models[each].prediction.path: self.pool.models[each] for each in self.pool.names}


@pytest.fixture
def target(tmp_path):
    return Stored(tmp_path)


@pytest.fixture
def parses(monkeypatch):
    calls, parse = [], PdbText._parse
    monkeypatch.setattr(PdbText, "_parse", lambda *arguments: calls.append(1) or parse(*arguments))
    return calls


def summary(score):
    return json.dumps({"ranking_score": score, "ptm": 0.5, "iptm": 0.25})


def full_data(value):
    return json.dumps({"pae": np.full((60, 60), value).tolist()})


@pytest.mark.parametrize("subunits", [TARGET.subunits, ()], ids=["declared", "inferred"])
def test_each_upload_is_parsed_once(tmp_path, parses, subunits):
    target = Stored(tmp_path, subunits)
    for seed in range(40):
        target.send({f"s{seed}_TS1": pdb(chain(seed=seed)[seed % 5 :])})
    assert (len(parses), len(target.voters), target.pool.target) == (40, 40, TARGET)


def test_an_inferred_target_grows_as_it_would_from_a_folder(tmp_path):
    target = Stored(tmp_path, ())
    files = {f"s{seed}_TS1": pdb(chain(seed=seed)[part]) for seed, part in enumerate(np.s_[10:50, 5:45, 12:])}
    for path, text in files.items():
        target.send({path: text})
        target.reopen()
    assert target.pool.target.subunits == read_paths([write(tmp_path / "all", files)]).target.subunits
    assert (target.pool.target.sequence, len(target.voters)) == (SEQUENCE[5:], 3)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize(("model_folder", "score_folder"), [("run/", "run/"), ("run/", ""), ("", "run/")])
def test_score_files_join_their_model_in_any_order(target, order, model_folder, score_folder):
    files = [
        {f"{model_folder}fold_j_model_0.cif": mmcif(chain())},
        {f"{score_folder}fold_j_summary_confidences_0.json": summary(0.75)},
        {f"{score_folder}fold_j_full_data_0.json": full_data(3)},
    ]
    target.send({"other_TS1": pdb(chain(seed=1))})
    for index in order:
        (receipt,) = target.send(files[index])
        if index:
            assert ("joined to no model" in receipt.detail) == (order.index(index) < order.index(0))
            assert target.pool.pending(PAIRS) == 0 or order.index(index) < order.index(0)
        target.pool.fill(PAIRS)
    for _ in ("in memory", "from the file"):
        model = target.voters[f"{model_folder}fold_j_model_0.cif"]
        assert (model.reported.ranking_score, model.reported.ptm, model.pae.mean()) == (0.75, 0.5, 3)
        assert (len(target.pool.models), target.pool.pending(PAIRS)) == (2, 0)
        target.reopen()


def test_a_bare_score_file_that_could_be_either_models_joins_neither(target):
    target.send({f"seed-1_sample-{each}/model.cif": mmcif(chain(seed=each)) for each in range(2)})
    (receipt,) = target.send({"summary_confidences.json": summary(0.5)})
    assert "joined to no model" in receipt.detail
    assert {model.prediction.self_score for model in target.voters.values()} == {None}


def test_a_late_score_file_tells_the_server_and_the_meaning_of_the_b_column(target):
    target.send({"j_model_0.pdb": pdb(changed(chain(), b_factor=lambda row: 5 + row % 7))})
    assert target.voters["j_model_0.pdb"].prediction.server != "Boltz"
    target.send({"confidence_j_model_0.json": json.dumps({"confidence_score": 0.1})})
    target.reopen()
    model = target.voters["j_model_0.pdb"]
    assert (model.prediction.server, model.confidence[:2].tolist()) == ("Boltz", [5, 6])


@pytest.mark.parametrize("copy_first", [True, False])
@pytest.mark.parametrize("copy", ["job/job_model.cif", "job_model.cif"])
@pytest.mark.parametrize("sample", ["job/seed-1_sample-{}/model.cif", "job_seed-1_sample-{}_model.cif"])
def test_a_copy_of_the_best_sample_stops_voting(target, copy_first, copy, sample):
    samples = [(sample.format(each), mmcif(chain(seed=each))) for each in range(2)]
    again = [(copy, mmcif(chain(seed=1), header=SIGNED))]
    for path, text in again + samples if copy_first else samples + again:
        target.send({path: text})
    assert set(target.voters) == {path for path, _ in samples}
    target.reopen()
    assert set(target.voters) == {path for path, _ in samples}


def test_uploads_of_one_name_are_all_kept_with_their_own_scores(target):
    runs = [
        {"fold_j_model_0.cif": mmcif(chain(seed=run)), "fold_j_summary_confidences_0.json": summary(run)}
        for run in range(5)
    ]
    for files in runs:
        target.send(files)
    assert sorted(model.prediction.self_score for model in target.voters.values()) == [0, 1, 2, 3, 4]
    assert "accepted" not in {receipt.status for files in runs for receipt in target.send(files)}
    assert len(target.stored.predictions) == len(target.stored.score_files) == 5


def test_a_model_replaces_another_only_if_it_may(target):
    target.send({"model.pdb": pdb(chain())})
    (receipt,) = target.send({"model.pdb": "REMARK saved again\n" + pdb(chain())})
    assert receipt.status == "duplicate"
    (receipt,) = target.send({"model.pdb": pdb(chain(seed=1))}, upload="replace")
    assert receipt.status == "accepted" and "replaces the earlier model" in receipt.detail
    assert [model.prediction.number for model in target.voters.values()] == [2]
    (receipt,) = target.send({"model.pdb": pdb(chain(OTHER_SEQUENCE))}, upload="replace")
    assert receipt.status == "refused"
    assert [model.prediction.number for model in target.voters.values()] == [2]


def test_a_partner_revises_its_own_model_but_not_a_users(target):
    target.send({"model.pdb": pdb(chain())})
    for seed in (1, 2):
        target.send({"model.pdb": pdb(chain(seed=seed))}, upload=None)
    assert sorted(model.prediction.number for model in target.voters.values()) == [1, 3]


@pytest.mark.parametrize("upload", ["add", "replace", None])
@pytest.mark.parametrize("path", ["a/model.pdb", "renamed/model.pdb"])
def test_an_excluded_model_stays_excluded_when_it_comes_again(target, upload, path):
    target.send({"a/model.pdb": pdb(chain()), "b/other.pdb": pdb(chain(seed=1))})
    target.stored.exclude(1, True)
    target.send({path: "REMARK one more\n" + pdb(chain())}, upload=upload)
    assert list(target.voters) == ["b/other.pdb"]
    target.reopen()
    assert list(target.voters) == ["b/other.pdb"]


def test_the_same_models_under_another_folder_or_zip_vote_once(target):
    files = {f"{name}.pdb": pdb(chain(seed=seed)) for seed, name in enumerate(["best", "x_TS1"])}
    target.send({f"run/{path}": text for path, text in files.items()})
    for again in ({f"copy/{path}": text for path, text in files.items()}, {"run (1).zip": zipped(files)}):
        assert [receipt.duplicate_of for receipt in target.send(again)] == ["run/best.pdb", "run/x_TS1.pdb"]
    assert len(target.pool.models) == 2


def test_a_crowd_of_another_protein_does_not_take_a_target_over(tmp_path):
    others = {f"other{seed}_TS1": pdb(chain(OTHER_SEQUENCE, seed=seed)) for seed in range(5)}
    with Daemon(tmp_path) as daemon:
        write(daemon.data / "inbox" / "T1", {"own_TS1": pdb(chain())})
        eventually(lambda: daemon.request("/api/targets/T1")[0] == 200)
        daemon.ranking("T1", models=1)
        for files in (others, others | {"other.fasta": f">other\n{OTHER_SEQUENCE}\n"}):
            raw = [RawFile(path, text.encode()) for path, text in files.items()]
            assert daemon.post_files("/api/targets/T1/models", raw)[0] == 422
        assert [each["model"] for each in daemon.ranking("T1", models=1)["models"]] == ["own_TS1"]
        daemon.add_target("T1", OTHER_SEQUENCE)  # the operator may still say that the crowd is right
        daemon.ranking("T1", models=5)


def test_a_complex_whose_other_chain_follows_keeps_the_first_model(tmp_path):
    target, partner = Stored(tmp_path, ()), lambda seed: chain(OTHER_SEQUENCE, "B", seed, (0, 20, 0))
    target.send({"alone_TS1": pdb(chain())})
    target.send({f"pair{seed}_TS1": pdb(chain(seed=seed), partner(seed)) for seed in (1, 2)})
    assert target.pool.target.subunits == (Subunit(SEQUENCE, 1), Subunit(OTHER_SEQUENCE, 1))
    target.send({f"partner{seed}_TS1": pdb(partner(seed)) for seed in range(3, 13)})
    assert len(target.voters) == 13


def test_the_api_keeps_namesakes_takes_score_files_and_replaces_when_asked(tmp_path):
    def send(path, text, query=""):
        return daemon.post_files(f"/api/targets/T1/models{query}", [RawFile(path, text.encode())])[0]

    with Daemon(tmp_path) as daemon:
        daemon.add_target("T1", SEQUENCE.lower())
        assert [send("ranked_0.pdb", pdb(chain(seed=seed))) for seed in range(3)] == [200] * 3
        assert send("ranking_debug.json", json.dumps({"order": ["m"], "plddts": {"m": 80}})) == 200
        assert send("ranked_0.pdb", pdb(chain(seed=3)), "?replace=true") == 200
        models = daemon.ranking("T1", models=3)["models"]
        assert {each["number"]: each["self_score"] for each in models} == {2: None, 3: None, 4: 80}
    assert TargetFile(daemon.data / "targets" / "T1.db").record().given_sequence == SEQUENCE.lower()


def test_a_sibling_regroups_the_earlier_seeds_and_no_pair_is_computed_again(target):
    target.send({"other_TS1": pdb(chain(seed=9))})
    for seed in range(3):
        target.send({f"mine_seed{seed}/m.pdb": pdb(chain(seed=seed))})
        assert len(target.pool.ready(PAIRS)) == (seed + 1 if seed else 0)
        target.pool.fill(PAIRS)
    for _ in ("in memory", "from the file"):
        assert [model.prediction.server for model in target.pool.models] == ["other", "mine", "mine", "mine"]
        assert target.pool.models[1].prediction.grouped_by == "numbered siblings"
        assert target.pool.pending(PAIRS) == 0
        target.reopen()


def sample(seed, score):
    folder = f"job/seed-{seed}_sample-0"
    return {
        f"{folder}/model.cif": mmcif(chain(seed=seed)),
        f"{folder}/summary_confidences.json": summary(score),
    }


def test_a_better_seed_shifts_the_order_and_no_other_model_is_judged_again(target):
    needs = Needs(qualities=(QualitySpec("ptm"),))
    for seed in range(3):
        target.send(sample(seed, seed / 10))
        assert target.pool.pending(needs) == 1
        target.pool.fill(needs)
    for _ in ("in memory", "from the file"):
        assert [model.prediction.order for model in target.pool.models] == [3, 2, 1]
        assert target.pool.pending(needs) == 0
        target.reopen()


def test_the_pool_keeps_up_with_the_file_if_the_disk_fills_just_after_an_arrival(target, monkeypatch):
    def forget(store, *arguments, original=ScoreStore.forget):
        if not store.database._connection.conn.in_transaction:
            raise StoreError("the disk is full")
        original(store, *arguments)

    (model, text), scores = sample(0, 0.5).items()
    target.send({model: text})
    monkeypatch.setattr(ScoreStore, "forget", forget)
    target.send(dict([scores]) | sample(1, 0.25))
    for _ in ("in memory", "from the file"):
        assert [model.prediction.self_score for model in target.pool.models] == [0.5, 0.25]
        target.reopen()


def test_uploads_of_one_name_are_not_parsed_against_each_other(target, parses):
    for seed in range(10):
        target.send({"model.pdb": pdb(chain(seed=seed))})
    assert len(parses) == len(target.voters) == 10


def test_a_sample_is_excluded_if_its_copy_was(target):
    target.send({"job/job_model.cif": mmcif(chain(seed=0), header=SIGNED)})
    target.stored.exclude(1, True)
    target.send(sample(0, 0.5) | sample(1, 0.25))
    assert list(target.voters) == ["job/seed-1_sample-0/model.cif"]
    target.stored.exclude(2, False)
    target.send(sample(2, 0.1))
    assert len(target.voters) == 3


@pytest.mark.parametrize(("first", "second", "voters"), [("a", None, 1), (None, "a", 1), ("a", "b", 2)])
def test_a_file_votes_twice_only_for_two_named_servers(target, first, second, voters):
    target.send({"run/best.pdb": pdb(chain())}, first)
    target.send({"renamed/best.pdb": pdb(chain())}, second)
    assert len(target.voters) == voters


def as_after_format_1(target):
    """Leave of each prediction what the SQL migration does."""
    file = target.stored.file
    file.update_predictions(
        replace(one, facts=FileFacts(file=one.path, sender=one.server))
        for one in target.stored.predictions.values()
    )
    file.save_reader_version("1")
    target.reopen()


@pytest.mark.parametrize("server", ["AlphaFold3", "job"], ids=["known then", "known only now"])
@pytest.mark.parametrize("folder", ["", "renamed/"])
def test_a_folder_of_format_1_gains_its_scores_and_no_votes_when_it_comes_again(target, server, folder):
    files = sample(0, 0.5) | sample(1, 0.25)
    models = {path: text for path, text in files.items() if path.endswith(".cif")}
    target.send(models, server, upload=None)
    as_after_format_1(target)
    files["job/job_model.cif"] = mmcif(chain(seed=0), header=SIGNED)
    target.send({folder + path: text for path, text in files.items()}, upload=None)
    found = {path: (one.prediction.server, one.reported.ranking_score) for path, one in target.voters.items()}
    assert found == dict(zip(models, [(server, 0.5), (server, 0.25)], strict=True))

    target.send({"job/seed-1_sample-0/model.cif": mmcif(chain(seed=5))}, upload=None)
    assert target.voters["job/seed-1_sample-0/model.cif"].prediction.server == server


def test_partners_models_of_format_1_stay_apart_from_namesakes(target):
    for seed, server in enumerate(["Boltz", "Chai-1"]):
        target.send({"model.pdb": pdb(chain(seed=seed))}, server, upload=None)
    target.send({"best.pdb": pdb(chain(seed=2))}, "alpha", upload=None)
    as_after_format_1(target)
    target.send({"model.pdb": pdb(chain(seed=3)), "best.pdb": pdb(chain(seed=4))}, upload=None)
    assert len(target.pool.names) == 5


def test_a_refused_model_has_its_pae_once_the_target_has_grown_to_fit_it(tmp_path):
    target, partner = Stored(tmp_path, ()), lambda seed: chain(SEQUENCE, "B", seed, (0, 20, 0))
    target.send({"alone_TS1": pdb(chain(OTHER_SEQUENCE))})
    target.send({"fold_j_model_0.cif": mmcif(partner(0)), "fold_j_full_data_0.json": full_data(3)})
    assert len(target.voters) == 1
    target.send({f"pair{seed}_TS1": pdb(chain(OTHER_SEQUENCE, seed=seed), partner(seed)) for seed in (1, 2)})
    assert np.nanmean(target.voters["fold_j_model_0.cif"].pae) == 3


def test_a_partners_score_file_does_not_replace_that_of_a_users_model(target):
    model, scores = "fold_j_model_0.cif", "fold_j_summary_confidences_0.json"
    target.send({model: mmcif(chain()), scores: summary(0.25)})
    target.send({model: mmcif(chain(seed=1))}, upload=None)
    for score in (0.5, 0.75):
        target.send({scores: summary(score)}, upload=None)
        assert [one.prediction.self_score for one in target.pool.models] == [0.25, score]


def test_attributing_a_growing_pool_gives_what_attributing_it_afresh_does():
    """Files of several layouts come in a random order, so that scores, copies and ranks come late."""
    files = {}
    for index, (seed, sample) in enumerate(product(range(3), range(2))):
        text, stem = mmcif(chain(seed=index), header=SIGNED), f"job/seed-{seed}_sample-{sample}/"
        files |= {f"{stem}model.cif": text, f"{stem}summary_confidences.json": summary(index * 3 % 7 / 10)}
        files |= {f"fold_t_model_{index}.cif": mmcif(chain(seed=10 + index))}
        files |= {f"apart/fold_t_summary_confidences_{index}.json": summary(index / 10)}
        files |= {f"lab{sample}/try_{seed}.pdb": pdb(chain(seed=20 + index))}
        files |= {f"myfold_seed{index}.pdb": pdb(chain(seed=30 + index))}
    files |= {"job/job_model.cif": text, "again/myfold_seed0.pdb": files["myfold_seed0.pdb"]}
    arrivals = [find_predictions([RawFile(path, as_bytes(text))]) for path, text in files.items()]
    predictors = ENGINE.registry.known_predictors
    for seed in range(5):
        attributor, predictions, score_files = Attributor(predictors), [], []
        for index in np.random.default_rng(seed).permutation(len(arrivals)):
            predictions, score_files = (
                predictions + arrivals[index].predictions,
                score_files + arrivals[index].score_files,
            )
            afresh = attribute(predictions, score_files, predictors)
            predictions = attributor.attribute(predictions, score_files)
            assert predictions == afresh
        assert sum(bool(one.unused) for one in predictions) == 2
        assert sum(one.self_score is not None for one in predictions) >= 12


def test_the_ranks_that_a_new_seed_shifts_are_stored(target):
    for seed, score in enumerate([0.5, 0.3, 0.4, 0.9, 0.6]):
        folder = f"job/seed-{seed}_sample-0"
        target.send(
            {
                f"{folder}/model.cif": mmcif(chain(seed=seed), header=SIGNED),
                f"{folder}/summary_confidences.json": summary(score),
            }
        )
    for _ in ("in memory", "from the file"):
        assert [model.prediction.order for model in target.pool.models] == [3, 5, 4, 1, 2]
        target.reopen()
