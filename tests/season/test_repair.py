"""Damage to one model's rows costs at most that model."""

import pytest

from metaserver.structures.target import Subunit
from tests.reliability.test_damage import edit
from tests.season.test_arrivals import PAIRS, SIGNED, Stored, summary
from tests.structures.files import SEQUENCE, chain, mmcif, pdb

TEXT = "UPDATE texts SET zstd = x'00' WHERE prediction = 2"
COORDINATES = "UPDATE models SET residues = x'00' WHERE prediction = 2"
FILES = {f"lab/try_{seed}.pdb": pdb(chain(seed=seed)) for seed in range(3)}


def damaged(target, *statements):
    target.stored.file.database.close()
    for statement in statements:
        edit(statement)(target.path)
    target.reopen()


def described(target):
    predictions = (model.prediction for model in target.voters.values())
    return [(one.name, one.number, one.server, one.order, one.self_score) for one in predictions]


def last_receipt(target, path):
    return next(receipt for _, receipt in target.stored.file.receipts() if receipt.path == path)


@pytest.mark.parametrize("server", [None, "partner"])
@pytest.mark.parametrize("value", ["'[1]'", "''", "CAST(x'7bff' AS TEXT)", "json_set(details, '$.facts', 1)"])
def test_damaged_details_are_rebuilt_from_the_files(tmp_path, caplog, value, server):
    target = Stored(tmp_path)
    for seed, score in enumerate([0.3, 0.9, 0.5]):
        folder, text = f"job/seed-{seed}_sample-0", mmcif(chain(seed=seed), header=SIGNED)
        target.send(
            {f"{folder}/model.cif": text, f"{folder}/summary_confidences.json": summary(score)}, server
        )
    target.pool.fill(PAIRS)
    before, path = described(target), "job/seed-1_sample-0/model.cif"
    damaged(
        target,
        f"UPDATE predictions SET details = {value} WHERE id = 2",
        "UPDATE score_files SET scores = '{'",
    )
    assert described(target) == before and before[1][3:] == (1, 0.9) and not target.pool.pending(PAIRS)
    assert f"T1: {path}: its stored details were damaged" in caplog.text
    details = [receipt.detail for _, receipt in target.stored.file.receipts() if receipt.path == path]
    assert any("damaged" in each for each in details) and not any("replaces" in each for each in details)


def test_a_replaced_model_stays_replaced_when_its_details_are_damaged(tmp_path):
    target = Stored(tmp_path)
    for seed in range(2):
        target.send({"model.pdb": pdb(chain(seed=seed))}, "partner", None)
    damaged(target, "UPDATE predictions SET details = '' WHERE id = 1")
    assert [target.pool.models[each].prediction.number for each in target.pool.names] == [2]


def test_a_model_without_text_or_coordinates_is_dropped_and_can_be_sent_again(tmp_path):
    target = Stored(tmp_path)
    target.send(FILES)
    damaged(target, TEXT, COORDINATES)
    assert sorted(target.voters) == ["lab/try_0.pdb", "lab/try_2.pdb"]
    receipt = last_receipt(target, "lab/try_1.pdb")
    assert receipt.status == "refused" and "send it again" in receipt.detail
    target.send(FILES)
    assert {path: model.prediction.read().decode() for path, model in target.voters.items()} == FILES


def test_a_damaged_text_does_not_keep_the_sequence_from_being_corrected(tmp_path):
    target = Stored(tmp_path)
    target.send(FILES)
    damaged(target, TEXT)
    longer = (Subunit(SEQUENCE + "GG", 1),)
    target.stored.redeclare(target.stored.record.model_copy(update={"subunits": longer}))
    assert (
        sorted(target.voters) == ["lab/try_0.pdb", "lab/try_2.pdb"] and target.pool.target.subunits == longer
    )
    target.send(FILES)
    assert {path: model.prediction.read().decode() for path, model in target.voters.items()} == FILES
