"""Sure domains with an unsure placement."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import metaserver
from metaserver.scoring.natives import fit_native
from metaserver.scoring.region import parse_region
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.natives import Native
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.structures.target import Target
from tests.support.hinges import HALF, hinged_files
from tests.support.outside import unpacked
from tests.support.pae import with_pae
from tests.support.pools import command, pool_of, ranked, simulated_models

SWINGING, STILL = [0, 30, 60, -30, 15, 45, -15, -45], [0] * 8


def domains_of(files):
    reading = map_predictions(find_predictions(files).predictions, Target("T"))
    return metaserver.domains(ranked(pool_of(reading.target, reading.models), "weighted")), reading.target


def assert_are_the_halves(ranges, target):
    assert len(ranges) == 2
    for half, text in enumerate(ranges):
        residues = parse_region(text, target).residues
        assert (residues // HALF == half).all() and len(residues) > 0.85 * HALF


def test_a_hinge_gives_two_domains_and_the_same_chain_held_still_none():
    found, target = domains_of(hinged_files(SWINGING))
    assert_are_the_halves([domain.range for domain in found], target)
    assert domains_of(hinged_files(STILL))[0] == []


@pytest.mark.parametrize(("between", "count"), [(25, 2), (4, 0)])
def test_the_pae_shows_a_hinge_that_agreeing_samples_hide(between, count):
    halves = np.arange(2 * HALF) // HALF
    pae = np.where(halves[:, None] == halves, 2, between)
    samples = [
        each for rank, file in enumerate(hinged_files([0, 0]), 1) for each in with_pae(file, rank, pae)
    ]
    assert len(domains_of(samples)[0]) == count


@pytest.mark.parametrize("noise", [0, 1, 6])
@pytest.mark.parametrize("has_plddt", [True, False])
def test_one_domain_is_not_split_however_poor_its_models(noise, has_plddt):
    target, models = simulated_models(models=12, servers=4)
    random = np.random.default_rng(0)
    models = [
        replace(
            each,
            ca=each.ca + random.normal(0, noise, each.ca.shape).astype(np.float32),
            confidence=each.confidence if has_plddt else None,
        )
        for each in models
    ]
    assert metaserver.domains(ranked(pool_of(target, models), "weighted")) == []


def test_rank_offers_ranges_in_the_files_own_numbers(tmp_path):
    for file in hinged_files(SWINGING, chain="H", first=201):
        (tmp_path / file.path).write_bytes(file.content)
    first, second = json.loads(command("rank", tmp_path, "--format", "json").stdout)["domains"]
    assert_are_the_halves([first["range"], second["range"]], metaserver.load_pool(tmp_path).target)
    assert first["range"].startswith("20") and first["chain"] == "H"
    on_second = command("rank", tmp_path, "--range", second["range"])
    assert re.search(r"placement is unsure: 20\d-2\d\d \(expected lDDT 0\.\d\d\); 29\d-3", on_second.stderr)


def test_a_transporters_domains_are_those_that_move_between_its_two_structures():
    home = unpacked("data/other/two-states-ASCT2.tar.xz") / "ASCT2"
    states = [home / f"native_{code}.pdb" for code in ("6rvx", "7bcq")]
    local = metaserver.load_pool(home / "models")
    found = metaserver.domains(local.rank())
    one, other = (
        fit_native(
            local.pool.engine, Native(RawFile(path.name, path.read_bytes())), local.target, local.models[:1]
        )
        .parts[0]
        .ca
        for path in states
    )

    def rmsd(ranges):
        rows = parse_region(",".join(ranges), local.target).residues
        rows = rows[~np.isnan(one + other)[rows, 0]]
        centred = (each[rows] - each[rows].mean(axis=0) for each in (one, other))
        return Rotation.align_vectors(*centred)[1] / len(rows) ** 0.5

    ranges = [domain.range for domain in found]
    assert len(found) == 2 and sum(domain.residues for domain in found) > 400
    assert max(rmsd([each]) for each in ranges) < 3 and rmsd(ranges) > 10
