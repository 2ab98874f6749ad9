"""The Python API's way in."""

import pytest

from metaserver import load_pool
from metaserver.errors import InputError
from metaserver.testing.pools import simulated_pool

POOL = simulated_pool(models=3, residues=40)


def test_a_fasta_file_gives_the_target_that_its_text_does(tmp_path):
    folder, fasta = POOL.write(tmp_path / "models"), tmp_path / "longer.fasta"
    text = f">target\r\n{POOL.target.sequence}HHHHHH\r\n"
    fasta.write_text(text, encoding="utf-8-sig")
    from_file = load_pool(folder, sequence=fasta).target
    assert from_file == load_pool(folder, sequence=text).target
    assert (from_file.id, from_file.length) == (load_pool(folder).target.id, 46)


def test_a_stoichiometry_needs_a_sequence(tmp_path):
    with pytest.raises(InputError, match="needs the sequence"):
        load_pool(POOL.write(tmp_path), stoichiometry="A2")
