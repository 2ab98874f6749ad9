import http.client
import time
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support.browser import chromium, expect, tab
from tests.support.daemon import Daemon
from tests.support.visits import OWN_PAGE, sign_in, visit


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path) as running:
        running.add_target("UNPUBLISHED", "ACDEFGHIKLMNPQRSTVWY")
        yield running


def event_stream(daemon, cookie):
    connection = http.client.HTTPConnection(urlsplit(daemon.url).netloc, timeout=60)
    connection.request("GET", "/api/events", headers=cookie)
    reply = connection.getresponse()
    assert reply.readline().startswith(b"data:") and reply.readline() == b"\n"
    return closing(connection), reply


def test_signing_out_ends_that_cookie_and_its_stream_for_good(daemon):
    leaving, staying = sign_in(daemon).cookie, sign_in(daemon).cookie
    (first, ended), (second, going_on) = event_stream(daemon, leaving), event_stream(daemon, staying)
    with first, second:
        assert visit(daemon, "/sign-out", leaving | OWN_PAGE, "POST").status == 303
        daemon.add_target("T2", "ACDEFGHIKL")
        assert any(b"T2" in going_on.readline() for _ in range(6))
        with pytest.raises(http.client.IncompleteRead) as rest:
            ended.read()
        assert b"T2" not in rest.value.partial
    for _ in range(2):
        assert [visit(daemon, "/api/targets", cookie).status for cookie in (leaving, staying)] == [401, 200]
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()


def test_a_sign_in_expires(daemon):
    cookie = sign_in(daemon).cookie
    daemon.stop()
    (file,) = (daemon.data / "sign-ins").iterdir()
    assert int(file.suffix[1:]) == pytest.approx(time.time() + 30 * 86_400, abs=600)
    file.rename(file.with_suffix(f".{int(time.time()) - 1}"))
    assert visit(daemon.start(), "/api/targets", cookie).status == 401


def test_back_shows_no_private_page_after_signing_out(daemon):
    with chromium() as browser, tab(browser, daemon.url, tolerated=["401", "net::ERR"]) as page:
        expect(page.get_by_role("link", name="UNPUBLISHED")).to_be_visible()
        page.goto(f"{daemon.url}/partners")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("[name=token]")).to_be_visible()
        for _ in range(2):
            page.go_back()
            assert page.locator("[name=token]").count() == 1 and "UNPUBLISHED" not in page.content()
