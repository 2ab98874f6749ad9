"""Archives stay in their place and within the limits."""

import gzip
import io
import os
import stat
import tarfile
import tracemalloc
import zipfile

import pytest
import zstandard

from metaserver.structures.io.limits import MEBIBYTE, Limits
from metaserver.structures.reading import read_paths
from tests.structures.files import chain, find, pdb, statuses, ts, write
from tests.support.archives import tar, zipped

TEXT = pdb(chain())
PAIR = {"a.pdb": TEXT, "b.pdb": pdb(chain(seed=1))}


@pytest.mark.parametrize(
    "archive", [*(tar(PAIR, kind) for kind in ("", "gz", "bz2", "xz")), zipped(PAIR)], ids=len
)
def test_archives_are_known_by_content_and_may_be_nested(archive):
    nested = zipped({"middle": tar({"inner": archive})})
    for files, folder in (({"download": archive}, "download"), ({"outer": nested}, "outer/middle/inner")):
        assert [one.path for one in find(files).predictions] == [f"{folder}/{name}" for name in PAIR]


def test_member_names_stay_inside_and_printable(tmp_path):
    write(
        tmp_path,
        {"in/pool.tar": tar({"../../a.pdb": TEXT, "/tmp/b.pdb": TEXT, "c\n\x1b\udcff.pdb": TEXT}, "")},
    )
    reading = read_paths([tmp_path / "in/pool.tar"])
    assert set(statuses(reading)) == {"a.pdb", "tmp/b.pdb", "c\ufffd\ufffd\ufffd.pdb"}
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "pool.tar"]


def test_archived_links_are_not_followed(tmp_path):
    outside = str(write(tmp_path, {"outside.pdb": TEXT}) / "outside.pdb")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, kind in {
            "soft": tarfile.SYMTYPE,
            "hard": tarfile.LNKTYPE,
            "pipe": tarfile.FIFOTYPE,
        }.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, outside
            archive.addfile(member)
    link = zipfile.ZipInfo("soft")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    found = find({"a.tar": packed.getvalue(), "b.zip": zipped({link: outside})})
    assert statuses(found) == dict.fromkeys(
        ["a.tar/soft", "a.tar/hard", "a.tar/pipe", "b.zip/soft"], "set aside"
    )


def test_folder_with_a_loop_a_pipe_and_a_broken_link(tmp_path):
    write(tmp_path, {"a.pdb": TEXT})
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "broken.pdb").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.pdb")
    assert statuses(read_paths([tmp_path])) == {"a.pdb": "accepted", "broken.pdb": "refused"}


def test_cut_off_archive_keeps_its_whole_members():
    found = find({"pool.tar": tar(PAIR, "")[: len(TEXT) * 3 // 2]})
    assert [one.name for one in found.predictions] == ["a"]
    assert set(statuses(found).values()) == {"refused"}


def test_archive_with_a_wrong_checksum_is_refused_whole():
    archive = bytearray(gzip.compress(tar(PAIR, ""), compresslevel=0))
    archive[archive.index(b"ATOM") + 36] ^= 1
    found = find({"pool.tgz": bytes(archive)})
    assert (found.predictions, statuses(found)) == ([], {"pool.tgz": "refused"})


PAST_A_LIMIT = {
    "file": (TEXT, Limits(file_bytes=1000), "1,000 bytes"),
    "gzipped file": (gzip.compress(TEXT.encode()), Limits(file_bytes=10_000), "10,000 bytes"),
    "unpacked tar": (tar(PAIR), Limits(unpacked_bytes=30_000), "30,000 bytes"),
    "unpacked zip": (zipped(PAIR), Limits(unpacked_bytes=30_000), "30,000 bytes"),
    "members": (tar(PAIR), Limits(members=1), "1 files"),
    "blocks": (ts(chain(), chain()), Limits(members=1), "1 models"),
    "nesting": (zipped({"inner.zip": zipped(PAIR)}), Limits(nesting=1), "nested"),
    "gzip in gzip": (gzip.compress(gzip.compress(TEXT.encode())), Limits(nesting=1), "nested"),
    "residues": (TEXT, Limits(residues=59), "59 residues"),
    "tar header": (tar({"a" * 2 * MEBIBYTE: TEXT}), Limits(), "tar header"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_whole(limit):
    content, limits, reason = PAST_A_LIMIT[limit]
    found = find({"input": content}, limits=limits)
    assert (found.predictions, statuses(found)) == ([], {"input": "refused"})
    assert reason in found.receipts[0].detail


def test_bomb_is_refused_in_little_memory_under_the_default_limits():
    bomb = gzip.compress(b"ATOM" * (4 * MEBIBYTE)) * 64  # a gibibyte
    tracemalloc.start()
    try:
        (receipt,) = find({"bomb.pdb.gz": bomb}).receipts
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (receipt.status, "limit" in receipt.detail) == ("refused", True)
    assert peak < 300 * MEBIBYTE


def test_zstd_is_read_wherever_gzip_is():
    packed, text = zstandard.ZstdCompressor(write_checksum=True).compress, TEXT.encode()
    files = {
        "a/m.pdb.zst": packed(text),
        "b/frames.zst": packed(text[:5000]) + packed(text[5000:]),
        "c/pair.tar.zst": packed(tar(PAIR, "")),
    }
    found = find(files).predictions
    assert [(one.name, one.read()) for one in found[:3]] == [("m", text), ("frames", text), ("a", text)]
    bad = {
        "cut.pdb.zst": packed(text)[:-200],
        "damaged.pdb.zst": packed(text)[:-1] + bytes([packed(text)[-1] ^ 1]),
        "bomb.zst": packed(b" " * (80 * MEBIBYTE)),
    }
    assert statuses(find(bad)) == dict.fromkeys(bad, "refused")
