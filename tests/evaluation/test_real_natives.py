"""Real crystals, against the DockQ program's scores and published labels."""

import csv
import re
from contextlib import closing
from pathlib import Path

import pytest
from pytest import approx

import metaserver
from metaserver.local_engine import as_config, local_engine
from tests.structures.files import find
from tests.support.outside import unpacked


@pytest.fixture(scope="module")
def engine():
    with closing((engine := local_engine(as_config(None))).runner):
        yield engine


def test_6bj9_s_dimers_score_as_the_dockq_program_says_of_its_assembly(engine):
    folder = unpacked("data/other/predictor-outputs.tar.xz") / "predictor-outputs"
    found = metaserver.compare([folder / "chai1/6BJ9"], folder / "native_6BJ9.cif", engine=engine)
    assert [each.scores["dockq"] for each in found] == approx([0.93, 0.93], abs=0.005)
    assert {each.assembly for each in found} == {"biological assembly 1"}


# In 8AHT the copy that fits best is in no declared assembly.
@pytest.mark.parametrize("entry", ["7ACV", "7ADT", "7FDM", "7TA3", "7XFR", "8AHT", "8I3G", "8UC6"])
def test_crystals_with_further_copies_give_the_published_dockq(entry, engine):
    folder = unpacked("data/suites/disordered-partners.tar.xz") / entry
    with (folder / "labels.tsv").open() as table:
        labels = {row["model"]: float(row["DockQ"]) for row in csv.DictReader(table, delimiter="\t")}
    found = metaserver.compare([folder / "models"], folder / "crystal.pdb", engine=engine)
    assert {Path(each.model).stem: each.scores["dockq"] for each in found} == approx(labels, abs=0.005)


def test_casp_s_natives_are_set_aside_without_header_or_name_and_the_models_are_not():
    folder = unpacked("data/casp15-four-predictors.tar.xz") / "casp15-four-predictors"

    def is_set_aside(path):
        atoms = b"".join(re.findall(rb"(?m)^(?:ATOM|TER).*\n", path.read_bytes()))
        return not find({"structure.pdb": atoms}).predictions

    assert [is_set_aside(path) for path in folder.glob("*/native.pdb")] == [True] * 13
    assert [is_set_aside(path) for path in folder.glob("*/models/*")] == [False] * 184
