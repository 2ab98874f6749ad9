"""Reading in other processes gives what reading in one does."""

import gzip
import pickle
import subprocess
import sys

import pytest

from metaserver import local_reading
from metaserver.errors import InputError
from metaserver.structures import batches
from metaserver.structures.io.limits import Limits
from metaserver.structures.io.spool import Spool
from metaserver.structures.reading import read_paths
from tests.structures.files import SEQUENCE, chain, pdb, ts, write
from tests.support.archives import tar, zipped


def model(seed):
    return pdb(chain(seed=seed)).encode()


@pytest.fixture
def folder(tmp_path):
    job = {"job_model_0.cif": model(4), "job_summary_confidences_0.json": '{"ranking_score": 0.8}'}
    files = {
        "plain.pdb": model(0),
        "packed.pdb.gz": gzip.compress(model(1)),
        "blocks.pdb": ts(chain(seed=2), chain(seed=3)),
        "job.tar.gz": tar(job),
        "two.zip": zipped({"a/x.pdb": model(5), "b/x.pdb": model(6), "notes.txt": "none"}),
        "empty.zip": zipped({}),
        "many.tar.gz": tar({f"{number}.pdb": model(7 + number) for number in range(5)}),
        "cut.pdb.gz": gzip.compress(model(12))[:-40],
        "target.fasta": f">T\n{SEQUENCE}\n",
        "nothing.pdb": "",
    }
    return write(tmp_path / "pool", files)


def through_pickles(calls):
    return (pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(call))())) for call in calls)


def summary(reading):
    predictions = [one.prediction for one in reading.models]
    return (
        reading.target,
        reading.receipts,
        [(one.path, one.server, one.facts, one.reported, one.read()) for one in predictions],
        [file.read() for one in predictions for file in one.score_files],
        [one.ca.tobytes() for one in reading.models],
    )


@pytest.mark.parametrize("batch_bytes", [0, 1 << 20], ids=["member by member", "file by file"])
def test_batches_give_the_same_models_and_receipts(folder, monkeypatch, batch_bytes):
    monkeypatch.setattr(batches, "_BATCH_BYTES", batch_bytes)
    alone = read_paths([folder], limits=Limits(members=4))
    shared = read_paths([folder], limits=Limits(members=4), processes=lambda _: through_pickles)
    assert summary(shared) == summary(alone)
    refused = [one.path for one in shared.receipts if one.status == "refused"]
    assert (len(shared.models), refused) == (7, ["cut.pdb.gz", "empty.zip", "many.tar.gz", "nothing.pdb"])


def test_no_text_is_kept_that_its_file_can_give_again(tmp_path, monkeypatch):
    monkeypatch.delattr(Spool, "_write")
    monkeypatch.setattr("metaserver.structures.io.spool._BYTES_IN_MEMORY", 0)
    files = {
        "a.pdb.gz": gzip.compress(model(0)),
        "b.tar": gzip.decompress(tar({"b.pdb": model(1)})),
        "c.zip": zipped({"c.pdb": model(2), "d.pdb.gz": gzip.compress(model(3))}),
    }
    models = read_paths([write(tmp_path, files)]).models
    assert [one.prediction.read() for one in models] == list(map(model, range(4)))
    (tmp_path / "c.zip").write_bytes(b"")
    with pytest.raises(InputError, match=r"c\.zip/c\.pdb: damaged"):
        models[2].prediction.read()


def test_one_thread_or_a_small_pool_stays_in_one_process():
    assert local_reading._processes(1, 1 << 40) is None
    assert local_reading._processes(8, 50 << 20) is None
    assert local_reading._processes(2, 1 << 30)


def test_a_script_needs_no_guard(folder, tmp_path):
    (script := tmp_path / "script.py").write_text(f"""
import os, pathlib, metaserver, metaserver.local_reading, metaserver.structures.single_files as single
metaserver.local_reading._BYTES_PER_PROCESS = single._FILES_AT_ONCE = 1
folder = pathlib.Path({str(folder)!r})
for threads in (1, 2):
    before = os.times().children_user
    pool = metaserver.load_pool(folder, threads=threads)
    files = [folder / "packed.pdb.gz", folder / "nothing.pdb", folder / "blocks.pdb"]
    found = metaserver.compare(files, folder / "plain.pdb", engine=pool.pool.engine, skipped=print)
    print(pool.table(pool.rank()), found)
    print(os.times().children_user > before)
""")
    lines = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    *alone, had_children, skipped, results, has_children = lines.splitlines()
    assert (alone, had_children, has_children) == ([skipped, results], "False", "True")
