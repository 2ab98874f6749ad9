"""Each predictor's folder, laid out as its documentation describes it."""

import io
import json
import pickle

import numpy as np
import pytest

from metaserver.structures.reading import read_paths
from tests.structures.files import (
    OTHER_SEQUENCE,
    chain,
    changed,
    find,
    hetero,
    mmcif,
    pdb,
    statuses,
    ts,
    write,
)
from tests.support.archives import zipped


def model(seed, form=pdb):
    return form(chain(seed=seed))


def summary(found):
    return {
        one.path: (one.server, one.order, one.self_score, one.interface_score) for one in found.predictions
    }


def duplicates(found):
    return {path for path, status in statuses(found).items() if status == "duplicate"}


def npz(**arrays):
    packed = io.BytesIO()
    np.savez(packed, **{name: np.array([value]) for name, value in arrays.items()})
    return packed.getvalue()


ALPHAFOLD2 = {
    "ranked_0.pdb": model(0),
    "ranked_0.cif": model(0, mmcif),
    "ranked_1.pdb": model(1),
    "relaxed_model_2_pred_0.pdb": model(0),
    "unrelaxed_model_2_pred_0.pdb": model(2),
    "unrelaxed_model_1_pred_0.pdb": model(1),
}


def test_alphafold2():
    scores = {"model_1_pred_0": 70.5, "model_2_pred_0": 80.5}
    ranking = json.dumps({"order": ["model_2_pred_0", "model_1_pred_0"], "plddts": scores})
    found = find(ALPHAFOLD2 | {"ranking_debug.json": ranking})
    assert summary(found) == {
        "ranked_0.cif": ("AlphaFold2", 1, 80.5, None),
        "ranked_1.pdb": ("AlphaFold2", 2, 70.5, None),
    }
    assert len(duplicates(found)) == 4


def test_alphafold2_without_its_ranking():
    assert set(summary(find(ALPHAFOLD2))) == {"ranked_0.cif", "ranked_1.pdb"}
    only_best = {path: text for path, text in ALPHAFOLD2.items() if path != "ranked_1.pdb"}
    assert set(summary(find(only_best))) == {"ranked_0.cif", "unrelaxed_model_1_pred_0.pdb"}


@pytest.mark.parametrize("has_long_names", [False, True])
def test_alphafold3(has_long_names):
    samples = [f"seed-1_sample-{index}" for index in range(2)]
    stems = [f"job/{sample}/" + f"job_{sample}_" * has_long_names for sample in samples]
    table = "seed,sample,ranking_score\n1,0,0.801\n1,1,0.804\n"
    found = find(
        {
            "job/job_model.cif": model(1, mmcif),
            f"job/{'job_' * has_long_names}ranking_scores.csv": table,
            **{f"{stem}model.cif": model(seed, mmcif) for seed, stem in enumerate(stems)},
            **{f"{stem}summary_confidences.json": '{"ranking_score": 0.8, "iptm": 0.7}' for stem in stems},
        }
    )
    assert summary(found) == {
        f"{stems[0]}model.cif": ("AlphaFold3", 2, 0.801, 0.7),
        f"{stems[1]}model.cif": ("AlphaFold3", 1, 0.804, 0.7),
    }
    assert duplicates(found) == {"job/job_model.cif"}


def test_alphafold_server_zip_beside_its_unpacked_copy():
    job = {
        "fold_x_model_0.cif": model(0, mmcif),
        "fold_x_summary_confidences_0.json": '{"ranking_score": 0.6, "iptm": null}',
        "templates/fold_x_template_hit_0_chains_a.cif": model(1, mmcif),
        "__MACOSX/._fold_x_model_0.cif": b"\0\5\26\7",
    }
    assert summary(find({"x.zip": zipped(job)})) == {
        "x.zip/fold_x_model_0.cif": ("AlphaFold-Server", 1, 0.6, None)
    }
    assert duplicates(find({"x.zip": zipped(job)} | job)) == {"x.zip/fold_x_model_0.cif"}


def test_colabfold():
    first, second = (f"rank_00{rank}_alphafold2_multimer_v3_model_{rank}_seed_000" for rank in (1, 2))
    found = find(
        {
            f"job_unrelaxed_{first}.pdb": model(0),
            f"job_relaxed_{first}.pdb": model(1),
            f"job_unrelaxed_{second}.pdb": model(2),
            f"job_scores_{first}.json": '{"plddt": [50, 60], "ptm": 1.0, "iptm": 0.5}',
            f"job_scores_{second}.json": '{"plddt": [50, 60], "pae": [[0]], "ptm": 0.5}',
        }
    )
    assert summary(found) == {
        f"job_relaxed_{first}.pdb": ("ColabFold", 1, pytest.approx(0.6), 0.5),
        f"job_unrelaxed_{second}.pdb": ("ColabFold", 2, 55, None),
    }


def test_boltz():
    found = find(
        {
            "predictions/in/in_model_0.cif": model(0, mmcif),
            "predictions/in/confidence_in_model_0.json": '{"confidence_score": 0.9, "iptm": 0.8}',
            "predictions/in/in_model_1.cif": model(1, mmcif),
        }
    )
    assert list(summary(found).values()) == [("Boltz", 1, 0.9, 0.8), ("Boltz", 2, None, None)]


def test_chai_is_ordered_by_its_scores():
    files = {}
    for trunk, score in enumerate((-99.5, 0.75)):
        files[f"trunk_{trunk}/pred.model_idx_0.cif"] = model(trunk, mmcif)
        files[f"trunk_{trunk}/scores.model_idx_0.npz"] = npz(aggregate_score=score, iptm=0.5)
    assert list(summary(find(files)).values()) == [("Chai-1", 2, -99.5, 0.5), ("Chai-1", 1, 0.75, 0.5)]


def test_itasser():
    scores = "Model#  C-score  TM-score\n model1   1.66  0.95+-0.05\n model2  -3.32\n"
    found = find({"cscore": scores, "model1.pdb": model(0), "model2.pdb": model(1), "combo1.pdb": model(2)})
    assert list(summary(found).values()) == [("I-TASSER", 1, 1.66, None), ("I-TASSER", 2, -3.32, None)]
    assert found.predictions[0].confidence_unit == "angstrom"


@pytest.mark.parametrize(
    ("header", "server", "score"),
    [
        ("TITLE     ESMFOLD V1 PREDICTION FOR INPUT\n", "ESMFold", None),
        ("EXPDTA    THEORETICAL MODEL (SWISS-MODEL SERVER)\nREMARK   3  GMQE    0.86\n", "SWISS-MODEL", 0.86),
        ("PFRMAT TS\nAUTHOR BAKER-ROBETTA\n", "Robetta", None),
    ],
)
def test_header_names_the_predictor(header, server, score):
    assert summary(find({"x/a.pdb": header + model(0)})) == {"x/a.pdb": (server, None, score, None)}


def test_scores_inside_the_file():
    esmfold = "TITLE     ESMFOLD V1\n" + pdb(changed(chain(), b_factor=lambda row: 0.5 + 0.4 * (row % 2)))
    casp = ts(chain()).replace("PARENT", "SCORE 0.62\nPARENT")
    assert [one.self_score for one in find({"a.pdb": esmfold, "b_TS1": casp}).predictions] == [70, 0.62]


def test_robetta_s_small_errors_are_not_taken_for_plddt(tmp_path):
    text = ts(changed(chain(), b_factor=lambda row: 0.5 + 0.4 * (row % 2)))
    write(tmp_path, {"robetta_models_1.pdb": text.replace("0000-0000-0000", "BAKER-ROBETTA")})
    confidence = read_paths([tmp_path]).models[0].confidence
    assert confidence[0] > confidence[1] > 70


def test_experimental_structures_and_natives_are_set_aside():
    files = {
        "1abc.pdb": "EXPDTA    X-RAY DIFFRACTION\n" + model(0),
        "2abc.cif": mmcif(chain(), header="_exptl.method 'ELECTRON MICROSCOPY'\n"),
        "3abc.cif": mmcif(chain(), header="loop_\n_exptl.method\n_exptl.entry_id\n'SOLUTION NMR' 3ABC\n"),
        "Native_1.pdb": model(0),
    }
    leftovers = {"a.ts": ts(chain()), "NativeFold_TS1": model(0)}
    found = find(files | {name: "EXPDTA    X-RAY DIFFRACTION\n" + text for name, text in leftovers.items()})
    assert statuses(found) == dict.fromkeys(files, "set aside")
    assert len(found.predictions) == 2


def test_native_without_a_header_needs_both_the_name_and_the_b_factors():
    crystal = pdb(changed(chain(), b_factor=lambda row: 20 + row % 12))
    predicted = pdb(changed(chain(), b_factor=lambda row: 95 - (row - 30) ** 2 / 50))
    natives = {"T0860o.pdb": crystal, "target.pdb": crystal}
    models = {"T0861.pdb": predicted, "T0862.pdb": model(0), "mine.pdb": crystal, "server/T0860.pdb": crystal}
    assert statuses(find(natives | models)) == dict.fromkeys(natives, "set aside")
    assert statuses(find(natives, server="mine")) == {}


def test_docked_models_that_keep_their_template_s_b_factors_are_models():
    """Of a crystal's file there may be a copy or two, but not a series."""
    template = changed(chain(), b_factor=lambda row: 30 + (row - 30) ** 2 / 20)

    def docked(count):
        water = hetero("HOH", "W", 1, "O")
        poses = (chain(OTHER_SEQUENCE, "B", start=(300, 40 * pose, 0)) for pose in range(count))
        return {
            f"complex.{row}.pdb": pdb(template, changed(one, b_factor=60), [water])
            for row, one in enumerate(poses)
        }

    assert statuses(find(docked(2))) == dict.fromkeys(docked(2), "set aside")
    assert len(find(docked(3)).predictions) == 3


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    files = {
        "result_model_1.pkl": pickle.dumps(Trap()),
        "scores.model_idx_0.npz": npz(aggregate_score=Trap()),
    }
    found = find(files | {"pred.model_idx_0.cif": model(0, mmcif)})
    assert not (tmp_path / "sprung").exists()
    assert statuses(found) == {"result_model_1.pkl": "set aside", "scores.model_idx_0.npz": "refused"}
    assert list(summary(found).values()) == [("Chai-1", None, None, None)]
