import http.client
from urllib.parse import urlsplit

from metaserver.structures.files import RawFile
from tests.support.archives import tar
from tests.support.collecting import POOL
from tests.support.daemon import Daemon, eventually
from tests.support.visits import BEARER

LARGE = bytes(24 << 20)


def test_a_large_upload_waits_on_disk_and_leaves_nothing_there(tmp_path):
    daemon = Daemon(tmp_path)
    waiting = daemon.data / ".uploads"
    (waiting / "from-a-crash").mkdir(parents=True)
    with daemon:
        assert not waiting.exists()
        daemon.add_target("T1", POOL.sequence)

        connection = http.client.HTTPConnection(urlsplit(daemon.url).netloc, timeout=60)
        head = b'--x\r\nContent-Disposition: form-data; name="file"; filename="cut.tar"\r\n\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": 2 * len(LARGE)}
        connection.request("POST", "/api/targets/T1/models", head + LARGE, BEARER | headers)
        eventually(lambda: list(waiting.glob("*/*")))
        connection.close()
        eventually(lambda: not list(waiting.iterdir()))

        archive = RawFile("run.tar", tar({"features.pkl": LARGE, "model.pdb": POOL.files[0].content}, ""))
        assert sorted(each["status"] for each in daemon.upload("T1", [archive])) == ["accepted", "set aside"]
        eventually(lambda: not list(waiting.iterdir()))
        assert daemon.get("/api/targets/T1/models/1/file") == POOL.files[0].content
    assert "Traceback" not in daemon.log
