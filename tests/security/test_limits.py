import gzip
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import pytest

from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import TOKEN, Daemon
from tests.support.visits import BEARER, visit

POOL = simulated_pool(models=4, residues=40)
MEBIBYTE = 1 << 20
MODELS, SCORE = "/api/targets/SIM1/models", "/api/targets/SIM1/score"
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="m.pdb"\r\n\r\n'
CONFIG = (
    "[server]\npublic = true\nmax_upload_mb = 8\nanonymous_upload_mb = 1\nanonymous_scorings_per_minute = 5"
)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Once it is warm, it may grow by a fraction of what these tests offer it."""
    with Daemon(tmp_path_factory.mktemp("limits"), CONFIG) as daemon:
        daemon.add_target("SIM1", POOL.sequence)
        daemon.upload("SIM1", POOL.files)
        daemon.ranking("SIM1", models=4)
        daemon.get("/targets/SIM1")
        process = psutil.Process(daemon.process.pid)
        if hasattr(process, "rlimit"):
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 256 * MEBIBYTE,) * 2)
        yield daemon
        daemon.ranking("SIM1")
        assert "Traceback" not in daemon.log


def status_of_unfinished(daemon, header, body=b""):
    """The status of an upload whose end is never sent."""
    address = urlsplit(daemon.url)
    lines = [f"POST {MODELS} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {TOKEN}", header]
    head = "\r\n".join([*lines, f"Content-Type: {MULTIPART['Content-Type']}", "", ""])
    with socket.create_connection((address.hostname, address.port), 60) as connection:
        with suppress(ConnectionError):
            connection.sendall(head.encode() + body)
        return int(connection.recv(100).split()[1])


def test_an_upload_is_refused_before_its_end(daemon):
    assert status_of_unfinished(daemon, f"Content-Length: {1 << 40}") == 413
    for start in (PART, PART.replace(b'"file"', b'"other"')):
        endless = b"ffffffff\r\n" + start + bytes(9 * MEBIBYTE)
        assert status_of_unfinished(daemon, "Transfer-Encoding: chunked", endless) == 413


def test_compression_gets_nothing_past_the_limits(daemon):
    gibibyte = gzip.compress(bytes(4 * MEBIBYTE)) * 256
    headers = BEARER | MULTIPART | {"Content-Encoding": "gzip"}
    reply = visit(daemon, MODELS, headers, "POST", gzip.compress(PART) + gibibyte)
    assert reply.status == 413 and "max_upload_mb" in reply.text
    status, body = daemon.post_files(SCORE, [RawFile("m.pdb.gz", gibibyte[: len(gibibyte) // 2])], token=None)
    assert status == 422 and "MiB" in body["error"]


def test_forms_and_json_are_small(daemon):
    assert visit(daemon, "/sign-in", {}, "POST", bytes(5 * MEBIBYTE)).status == 413
    assert visit(daemon, "/api/targets", BEARER, "POST", bytes(5 * MEBIBYTE)).status == 413


@pytest.mark.parametrize("body", [b"", PART + b"ATOM", b"--b\r\nno header\r\n\r\n", b"--b--\r\n"])
def test_a_broken_upload_is_a_clear_refusal(daemon, body):
    assert visit(daemon, MODELS, BEARER | MULTIPART, "POST", body).status == 400


def test_a_file_name_that_is_not_utf8_is_taken(daemon):
    body = PART.replace(b"m.pdb", b"mod\xe8le.pdb") + POOL.files[0].content + b"\r\n--b--\r\n"
    assert '"accepted"' in visit(daemon, MODELS, BEARER | MULTIPART, "POST", body).text


def test_visitors_have_smaller_uploads_and_few_of_them(daemon):
    def score(content, headers=None, source="127.0.0.9"):
        body = PART + content + b"\r\n--b--\r\n"
        return visit(daemon, SCORE, MULTIPART | (headers or {}), "POST", body, source).status

    model = POOL.files[0].content
    large = (b"REMARK".ljust(80) + b"\n") * 20_000 + model
    assert [score(large), *(score(model) for _ in range(5))] == [413, 200, 200, 200, 200, 429]
    assert score(large, BEARER) == score(model, source="127.0.0.10") == 200
