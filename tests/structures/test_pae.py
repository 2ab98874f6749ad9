import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_array_max_ulp

from metaserver.errors import InputError
from metaserver.structures.predictors.pae import read_pae
from metaserver.structures.predictors.score_files import ScoreFile

NUMBERS = st.one_of(st.integers(0, 31), st.floats(-1e20, 1e20), st.floats(0, 32).map(lambda x: round(x, 2)))


def read(text):
    return read_pae(ScoreFile("scores.json", {}, text.encode))


def rows_of(size):
    return st.lists(st.lists(NUMBERS, min_size=size, max_size=size), min_size=size, max_size=size)


@settings(deadline=None)
@given(
    st.integers(1, 4).flatmap(rows_of),
    st.sampled_from([None, 0, 2, "\t"]),
    st.sampled_from([(",", ":"), (", ", ": "), (" ,\r\n", " : ")]),
)
def test_the_matrix_is_the_one_that_a_json_library_reads(rows, indent, separators):
    text = json.dumps({"before": [[7]], "pae": rows, "after": [8]}, indent=indent, separators=separators)
    assert_array_max_ulp(read(text), np.array(json.loads(text)["pae"], np.float32), 1)


def test_every_value_of_two_decimals_is_exact():
    values = np.arange(57 * 57).reshape(57, 57) / 100
    assert_array_equal(read(json.dumps({"pae": values.tolist()})), values.astype(np.float32))


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_repeated_values_of_any_length_are_those_that_were_written(indent):
    few = [0, 1, 11, 0.1, 1.1, 1.11, 11.11, -1.11, 111.111, 1111.111, 1.1111111]
    rows = np.random.default_rng(0).choice(np.array(few, object), (40, 40)).tolist()
    assert_array_equal(read(json.dumps({"pae": rows}, indent=indent)), np.array(rows, np.float32))


def test_a_comma_or_bracket_that_is_lost_among_repeated_values_is_noticed():
    text = json.dumps({"pae": [[1.5] * 9] * 9})
    for place in (place for place in range(text.index("[[") + 2, len(text)) if text[place] in ",[]"):
        with pytest.raises(InputError):
            read(text[:place] + text[place + 1 :])


def test_a_file_cut_anywhere_in_its_matrix_is_damaged():
    text = '{"plddt": [90], "pae": [[0.25, 1E+1], [-3, 4.5e-1]]'
    assert read(text).tolist() == [[0.25, 10], [-3, np.float32(0.45)]]
    for end in range(text.index('"pae"'), len(text)):
        with pytest.raises(InputError, match="damaged or cut off"):
            read(text[:end])


@pytest.mark.parametrize(
    "matrix",
    [
        "[[]]",
        "[[1, 2]]",
        "[[1], [2]]",
        "[[1, 2], [3]]",
        "[[1, 2], [3, 4, 5]]",
        "[[1, 2], [3, 4], [5, 6]]",
        "[[1, 2], [3 4]]",
        "[[1, 2], 3, 4]",
        "[[1, null], [3, 4]]",
        "[[1, NaN], [3, 4]]",
        '[[1, "2"], [3, 4]]',
        "[[1, 1e999], [3, 4]]",
        f"[[{'1,' * 200_000}1]]",
    ],
    ids=lambda matrix: matrix[:30],
)
def test_anything_but_a_square_of_numbers_is_refused(matrix):
    with pytest.raises(InputError):
        read(f'{{"pae": {matrix}, "plddt": [1, 2]}}')
