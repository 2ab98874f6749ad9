"""Whole pools: their target, and their models' names and servers."""

import gzip
import pickle

import pytest
from numpy.testing import assert_array_equal

from metaserver.errors import InputError
from metaserver.structures.files import RawFile
from metaserver.structures.io import spool
from metaserver.structures.mapping.infer_target import infer_copies
from metaserver.structures.predictors.naming import unique_names
from metaserver.structures.reading import find_predictions, map_predictions, read_paths
from metaserver.structures.target import Subunit, Target
from tests.structures.files import (
    OTHER_SEQUENCE,
    SEQUENCE,
    TARGET,
    chain,
    changed,
    find,
    pdb,
    statuses,
    ts,
    write,
)
from tests.support.archives import tar

CLEAN, OTHER = chain(), chain(OTHER_SEQUENCE, "B", start=(0, 20, 0))
TEXT = pdb(CLEAN)


def read_pool(folder, *models, **others):
    files = {f"model{index}.pdb": text for index, text in enumerate(models)}
    return read_paths([write(folder, files | {f"{name}.fasta": text for name, text in others.items()})])


def identities(predictions):
    names = unique_names(predictions)
    return {name: (one.server, one.order) for name, one in zip(names, predictions, strict=True)}


DERIVED = {
    "overlapping parts": [CLEAN[:45], CLEAN[10:], CLEAN[5:20] + CLEAN[28:50]],
    "mostly partial": [CLEAN[10:], CLEAN[10:], CLEAN[10:], CLEAN],
    "a tag in one of two": [CLEAN, chain("MGSSHHHHHHSSG" + SEQUENCE)],
    "a tag in place of the first residues": [CLEAN, chain("MHHHHHH" + SEQUENCE[3:])],
    "a capped chain": [CLEAN, CLEAN + changed(CLEAN[-1:], name="NME", number=61, record="HETATM")],
    "a mutant and UNK": [changed(CLEAN, {3, 40}, name="TRP"), changed(CLEAN, {7}, name="UNK"), CLEAN],
    "a stray": [CLEAN, CLEAN, OTHER],
    "one complex among monomers": [CLEAN, CLEAN, CLEAN + OTHER],
}


@pytest.mark.parametrize("pool", DERIVED)
def test_sequence_is_derived_from_the_pool(tmp_path, pool):
    assert read_pool(tmp_path, *map(pdb, DERIVED[pool])).target == Target(tmp_path.name, TARGET.subunits)


def test_stoichiometry_is_the_majority_s(tmp_path):
    full = pdb(OTHER, CLEAN, chain(id="C", seed=1))
    reading = read_pool(tmp_path, full, full, pdb(CLEAN, OTHER), TEXT)
    assert reading.target.subunits == (Subunit(SEQUENCE, 2), Subunit(OTHER_SEQUENCE, 1))
    assert [model.copies for model in reading.models] == [(2, 1), (2, 1), (1, 1), (1, 0)]


def test_homomer_written_as_one_chain_is_split(tmp_path):
    fused = changed(CLEAN + chain(seed=1), number=lambda row: row + 1 + 200 * (row >= 60))
    assert read_pool(tmp_path, pdb(fused), pdb(CLEAN, chain(id="B", seed=1))).target.subunits == (
        Subunit(SEQUENCE, 2),
    )


@pytest.mark.parametrize("variant", [SEQUENCE[:20] + "W" + SEQUENCE[21:], SEQUENCE[:20] + SEQUENCE[28:]])
def test_variant_is_a_subunit_only_if_most_models_hold_it(tmp_path, variant):
    mixed, homomer = (pdb(CLEAN, chain(second, "B", seed=1)) for second in (variant, SEQUENCE))
    assert set(read_pool(tmp_path, mixed, mixed, homomer).target.subunits) == {
        Subunit(SEQUENCE, 1),
        Subunit(variant, 1),
    }
    assert read_pool(tmp_path, mixed, homomer, homomer).target.subunits == (Subunit(SEQUENCE, 2),)


def test_given_copies_are_kept_and_absent_chains_do_not_vote():
    target = Target("H1", (Subunit("AAAA", 3), Subunit("CCCC"), Subunit("DDDD")))
    assert infer_copies(target, [(1, 0, 0), (1, 0, 0), (1, 2, 0)]).stoichiometry == "A3B2C1"


def test_several_proteins_are_listed(tmp_path):
    with pytest.raises(
        InputError, match=r"2 different proteins.*MKTAY.*model0\.pdb and 2 more.*GSDPW.*model3"
    ):
        read_pool(tmp_path, TEXT, TEXT, TEXT, pdb(OTHER), pdb(OTHER), sequence=SEQUENCE)
    assert len(read_paths([tmp_path], TARGET).models) == 3


def test_the_daemon_gets_receipts_rather_than_an_error():
    reading = map_predictions(find({"a.pdb": TEXT, "b.pdb": pdb(OTHER)}).predictions, Target("T1"))
    assert reading.models == []
    assert ["2 different proteins" in receipt.detail for receipt in reading.receipts] == [True, True]


def test_fasta_is_used_only_if_it_fits_the_models(tmp_path):
    assert read_pool(tmp_path, pdb(CLEAN[10:]), unrelated=OTHER_SEQUENCE).target.sequence == SEQUENCE[10:]
    assert read_pool(tmp_path, sequence=f">T1\n{SEQUENCE}").target.sequence == SEQUENCE
    assert find({"a.pdb": TEXT, "s.fasta": SEQUENCE}).sequences == (Subunit(SEQUENCE),)


def test_target_line_gives_the_id(tmp_path):
    assert read_pool(tmp_path, ts(CLEAN, target="T0999")).target.id == "T0999"
    assert read_paths([tmp_path], Target("", TARGET.subunits)).target.id == "T0999"


def test_one_sequence_has_the_pool_s_copies_unless_it_is_part_of_a_heteromer():
    dimer, target = [CLEAN, chain(id="C", seed=1)], Target("T1", (Subunit(SEQUENCE),))
    for chains, stoichiometry in ((dimer, "A2"), ([*dimer, OTHER], "A1")):
        predictions = find({"a.pdb": pdb(*chains)}).predictions
        assert map_predictions(predictions, target).target.stoichiometry == stoichiometry


POOL = {
    "Zhang-Server_TS2": ("Zhang-Server_TS2", "Zhang-Server", 2),
    "any/H1202TS014_3": ("H1202TS014_3", "014", 3),
    "T1201TS014_1o.pdb.gz": ("T1201TS014_1o", "014", 1),
    "alpha/run1/model.pdb": ("alpha/run1/model", "alpha", None),
    "beta/model.PDB": ("beta/model", "beta", None),
    "models/v1.2.ent": ("v1.2", "v1.2", None),
    "twin.pdb": ("twin.pdb", "twin", None),
    "twin.cif": ("twin.cif", "twin", None),
}


@pytest.mark.parametrize("form", ["folder", "files", "archive", "wrapped archive"])
def test_names_and_servers(tmp_path, form):
    wrapper = "pool/" * (form == "wrapped archive")
    files = {wrapper + path: pdb(chain(seed=seed)) for seed, path in enumerate(POOL)}
    if "archive" in form:
        paths = [write(tmp_path, {"all.tgz": tar(files)}) / "all.tgz"]
    else:
        write(tmp_path, files)
        paths = [tmp_path] if form == "folder" else [tmp_path / path for path in [*files, *files]]
    found = identities([model.prediction for model in read_paths(paths).models])
    assert {name.removeprefix(wrapper): value for name, value in found.items()} == {
        name: (server, order) for name, server, order in POOL.values()
    }


def test_equal_paths_gain_the_server_in_any_order():
    predictions = [find({"model.pdb": TEXT}, server=server).predictions[0] for server in "ab"]
    assert unique_names(predictions) == ["a/model", "b/model"] == unique_names(predictions[::-1])[::-1]


def test_two_uploads_of_one_name_are_both_kept_unless_equal():
    found = find_predictions([RawFile("m.pdb", text.encode()) for text in (TEXT, pdb(chain(seed=1)), TEXT)])
    assert len({prediction.path for prediction in found.predictions}) == 2
    assert {prediction.server for prediction in found.predictions} == {"m"}
    assert statuses(found) == {"m.pdb": "duplicate"}


@pytest.mark.parametrize("held_bytes", [0, 1 << 20])
def test_text_comes_back_as_received(monkeypatch, held_bytes):
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", held_bytes)
    content = b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode()
    found = find({"a.pdb": content, "b.pdb.gz": gzip.compress(content), "c.tgz": tar({"c.pdb": content})})
    assert [prediction.read() for prediction in found.predictions] == [content] * 3
    model = map_predictions(found.predictions, TARGET).models[-1]
    assert pickle.loads(pickle.dumps(model.with_only({"atoms"}))).prediction.read() == content


def test_two_stages_give_what_one_does(tmp_path):
    files = {"a_TS1": ts(CLEAN[4:]), "b.pdb": ts(CLEAN, chain(seed=1)), "c.pdb": ""}
    counts = []
    direct = read_paths([write(tmp_path, files)], progress=counts.append)
    predictions = find(files).predictions
    staged = map_predictions(predictions, Target("T1"))
    assert (staged.target, sum(counts)) == (direct.target, 3)
    assert [model.prediction for model in staged.models] == predictions
    assert [model.prediction for model in direct.models] == predictions
    assert_array_equal([model.ca for model in staged.models], [model.ca for model in direct.models])


def test_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        read_paths([tmp_path / "absent"])
