import shutil

import pytest
from pytest import approx

from metaserver.config.root import load_config
from metaserver.errors import InputError
from metaserver.scoring.calibration.target_groups import TargetGroup, group_targets
from metaserver.scoring.calibration.track_records import Result, store_results
from metaserver.scoring.context import load_context
from tests.support.seasons import evaluate, run, write_target

LYSOZYME = "KVFGRCELAAAMKRHGLDNYRGYSLGNWVCAAKFESNFNTQATNRNTDGSTDYGILQINSRWWCNDGRTPGSRNLCNIPC"
UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
MUTANT = LYSOZYME.replace("WWC", "WAC")
TABLE = """target,model,GDT_TS
T0001,good_TS1,90
T0001,good_TS2,70
T0001,poor_TS1,40
T0002-D1,good_TS1,60
T0002-D1,poor_TS1,40
"""


def records(target="", sequence=""):
    return load_context(load_config(), target, sequence).track_records


def test_there_are_none_until_a_table_is_imported(tmp_path):
    assert records() == {}
    (tmp_path / "results.csv").write_text(TABLE)
    for _ in range(2):  # a second import replaces the first
        listing = run("records", "results.csv").stdout
    # The gaps are 0.1 and 0, then 0.5 and 0.2. Two targets at their mean, 0.2, are added to each server.
    assert records() == approx({"good": 0.5 / 4, "poor": 1.1 / 4})
    assert listing.split()[4:] == ["good", "2", "0.1250", "gdt-ts", "poor", "2", "0.2750", "gdt-ts"]
    assert records("t0002s1") == approx({"good": 0.7 / 3, "poor": 1.1 / 3})


def test_records_come_from_any_measure_and_a_complex_prefers_dockq(tmp_path):
    def imported(measure, best, other, targets):
        rows = [
            f"{measure}{number},{best}_TS1,0.9\n{measure}{number},{other}_TS1,0.5\n"
            for number in range(targets)
        ]
        (tmp_path / "results.csv").write_text(f"target,model,{measure}\n" + "".join(rows))
        run("records", "results.csv")

    def best(is_complex):
        found = load_context(load_config(), "new", UBIQUITIN, is_complex).track_records
        return min(found, key=found.get)

    imported("LDDT", "folder", "docker", 8)
    assert (best(False), best(True)) == ("folder", "folder")
    imported("DockQ", "docker", "folder", 5)
    assert (best(False), best(True)) == ("folder", "docker")


def test_a_table_that_names_no_target_is_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("model,GDT_TS\na,1\n")
    with pytest.raises(InputError, match="add a column named target"):
        run("records", "labels.csv")


def test_neither_a_target_nor_its_variant_feeds_its_ranking():
    gaps = {"a": 0, "b": 0.5}
    store_results(load_config().data, {"wild": Result(sequence=LYSOZYME, gaps=gaps)})
    assert records("wild") == records("mutant", "MHHHHHH" + MUTANT) == {}
    assert records("other", UBIQUITIN).keys() == gaps.keys()


def test_a_table_with_sequences_leaves_out_variants_too(tmp_path):
    (tmp_path / "results.csv").write_text(f"target,model,GDT_TS,sequence\nwild,a,90,{LYSOZYME}\nwild,b,40,\n")
    run("records", "results.csv")
    assert records("mutant", MUTANT) == {}
    assert records("other", UBIQUITIN).keys() == {"a", "b"}


def test_molecules_are_joined_by_id_or_by_sequence():
    named = [
        ("T1109", LYSOZYME),
        ("T1111", UBIQUITIN),
        ("T1110", MUTANT),
        ("T1110v2", ""),
        ("x", ""),
        ("y", ""),
    ]
    labels = group_targets([TargetGroup(*each) for each in named])
    assert labels[0] == labels[2] == labels[3]
    assert len(set(labels)) == 4


def test_evaluate_learns_from_other_molecules_and_only_when_asked(tmp_path):
    def pearson(*options):
        evaluation = evaluate(tmp_path / "season", "--method", "weighted", *options)
        return evaluation["targets"]["T1"]["methods"]["weighted"]["pearson"]

    labels = {"alpha_TS1": 10, "beta_TS1": 20, "gamma_TS1": 30, "delta_TS1": 95}
    write_target(tmp_path / "season/T1", native=False, labels=labels, models=4)
    plain = pearson()
    write_target(tmp_path / "season/T2", native=False, labels=labels, models=4, seed=1)
    assert pearson("--track-records") == plain  # T2 is the same molecule
    for model in (tmp_path / "season/T2/models").iterdir():
        model.write_text(
            model.read_text()
            .replace("ALA", "TRP")
            .replace("LEU", "MET")
            .replace("VAL", "THR")
            .replace("ASP", "ASN")
        )
    assert pearson("--track-records") > plain == pearson()

    shutil.rmtree(tmp_path / "season/T2")
    store_results(load_config().data, {"T9": Result(gaps={"alpha": 0.9, "delta": 0})})
    assert pearson("--track-records") > plain == pearson()
