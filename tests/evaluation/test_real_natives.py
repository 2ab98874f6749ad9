"""Real crystals, against the DockQ program's scores and published labels."""

import csv
import re
from contextlib import closing
from itertools import permutations
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from pytest import approx

import metaserver
from metaserver.local_engine import as_config, local_engine
from metaserver.structures.mapping.atoms import all_atoms
from metaserver.structures.reading import read_paths
from tests.structures.files import find
from tests.support import dockq_program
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


def test_the_dockq_programs_example_of_merged_chains(engine):
    model, native = (
        unpacked("data/complexes/small.tar.xz") / f"dockq_pairs/{name}.pdb" for name in ("model", "native")
    )
    ((expected,),) = map(dict.values, dockq_program.compare([(model, native, {"A": "A", "B": "B"})]))
    assert metaserver.compare(model, native, engine=engine).scores["dockq"] == approx(
        expected["DockQ"], abs=0.005
    )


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


def test_equal_chains_are_mapped_as_the_dockq_program_maps_them(engine, tmp_path):
    """Trimers of different groups stand in for natives. Most disagree, which is where mappings differ."""
    groups = ["003", "035", "119", "185", "239", "278", "367", "444", "494"]
    folder = unpacked("data/complexes/T1119o.tar.xz") / "T1119o/models"
    reading = read_paths([folder / f"T1119TS{group}_1o" for group in groups])
    paths = [tmp_path / f"{model.prediction.name}.pdb" for model in reading.models]
    for model, path in zip(reading.models, paths, strict=True):
        all_atoms(model, reading.target).write_minimal_pdb(str(path))
    mappings = [dict(zip("ABC", order, strict=True)) for order in permutations("ABC")]
    for reference in paths[:2]:
        found = metaserver.compare(paths[2:], reference, engine=engine)
        results = dockq_program.compare([(path, reference, one) for path in paths[2:] for one in mappings])
        means = [fmean(scores["DockQ"] for scores in interfaces.values()) for interfaces in results]
        best = np.reshape(means, (-1, len(mappings))).max(axis=1)
        assert [each.scores["dockq"] for each in found] == approx(best, abs=0.001)
