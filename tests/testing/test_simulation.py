import gemmi
import numpy as np
import pytest

from metaserver.demo import simulated_partners
from metaserver.testing.pools import simulated_pool
from tests.support.collecting import collecting


def atoms(file, name):
    return np.array([residue[name][0].pos.tolist() for residue in gemmi.read_pdb_string(file.content)[0][0]])


def rmsd(first, second):
    return gemmi.superpose_positions(
        *([gemmi.Position(*xyz) for xyz in atoms(file, "CA")] for file in (first, second))
    ).rmsd


@pytest.mark.parametrize(("residues", "copies"), [(3, 1), (174, 2), (600, 1)])
def test_models_have_the_asked_size_and_a_proteins_bond_lengths(residues, copies):
    pool = simulated_pool(4, 4, residues, copies)
    for file in pool.files:
        assert [len(chain) for chain in gemmi.read_pdb_string(file.content)[0]] == [residues] * copies
        assert b"REMARK SIMULATED" in file.content
        nitrogen, alpha, carbon = (atoms(file, name) for name in ("N", "CA", "C"))
        assert np.linalg.norm(alpha - nitrogen, axis=1) == pytest.approx(1.46, abs=0.1)
        assert np.linalg.norm(carbon[:-1] - nitrogen[1:], axis=1) == pytest.approx(1.33, abs=0.2)


def test_servers_differ_in_skill_and_the_seed_decides():
    pool = simulated_pool(20, 4)
    errors = np.reshape([rmsd(file, pool.native) for file in pool.files], (5, 4)).mean(axis=0)
    assert list(errors) == sorted(errors)
    assert pool == simulated_pool(20, 4) != simulated_pool(20, 4, seed=1)


async def test_the_demos_models_all_arrive_through_the_http_plugin(tmp_path):
    async with simulated_partners(speed=50) as demo, collecting(tmp_path, **demo.partners) as run:
        for record in demo.targets:
            await run.season.add_target(record)
        for record in demo.targets:
            servers = {prediction.server for prediction in await run.holds(30, record.id)}
            assert servers == set(demo.partners)
    assert all(name.startswith("simulated-") for name in demo.partners)
