import re

import pytest

from metaserver.web.credentials import WRONG_TOKENS_PER_MINUTE
from tests.support.daemon import TOKEN, Daemon, eventually
from tests.support.visits import BEARER, OWN_PAGE, all_routes, sign_in, visit

RANKING = "/api/targets/T1/ranking"
OPEN_TO_ALL = ("/healthz", "/static/", "/sign-in", "/sign-out", "/query")
FOREIGN = [
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
    {"Origin": "http://elsewhere.example"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
]


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("private")) as daemon:
        daemon.add_target("T1", "ACDEFGHIKLMNPQRSTVWY")
        yield daemon


@pytest.fixture(scope="module")
def public(tmp_path_factory):
    config = '[server]\npublic = true\nurl = "https://meta.example"\nanonymous_scorings_per_minute = 3'
    with Daemon(tmp_path_factory.mktemp("public"), config) as daemon:
        daemon.add_target("T1", "ACDEFGHIKLMNPQRSTVWY")
        yield daemon


def guarded_routes():
    return [route for route in all_routes() if not route[1].startswith(OPEN_TO_ALL)]


def changing_routes():
    routes = [
        (method, path)
        for method, path, handler in guarded_routes()
        if method not in ("GET", "HEAD") and not hasattr(handler, "changes_nothing")
    ]
    assert ("POST", "/api/targets/T1/models") in routes
    return routes


def test_every_route_needs_the_token(private):
    for method, path, _ in guarded_routes():
        for headers in (OWN_PAGE, {"Authorization": "Bearer wrong"}, {"X-Forwarded-For": "127.0.0.1"}):
            assert visit(private, path, headers, method).status == 401, (method, path)
    assert visit(private, "/healthz").status == 200
    assert visit(private, "/query?TARGET=T2&SEQUENCE=ACDEFGHIKL").status in (401, 403, 404)


def test_a_public_site_is_read_by_all_and_changed_by_none(public):
    assert visit(public, RANKING).status == 200
    for method, path in changing_routes():
        assert visit(public, path, OWN_PAGE, method).status == 401, (method, path)


def test_a_cookie_changes_nothing_from_another_site(private):
    cookie = sign_in(private).cookie
    for method, path in changing_routes():
        for sender in [*FOREIGN, {}]:
            assert visit(private, path, cookie | sender, method).status == 403, (method, path, sender)
    for sender in (OWN_PAGE, {"Origin": private.url}):
        body = '{"id": "T1", "sequence": "ACDEFGHIKLMNPQRSTVWY"}'
        assert visit(private, "/api/targets", cookie | sender, "POST", body).status == 200


def test_browsers_get_the_form_and_scripts_get_json(private):
    assert 'name="token"' in visit(private, "/targets/T1", {"Accept": "text/html"}).text
    assert private.request(RANKING, token=None) == (401, {"error": "this needs the token"})


def test_signing_in_and_out(private):
    assert "Set-Cookie" not in sign_in(private, "wrong").headers
    assert sign_in(private, headers=FOREIGN[0]).status == 403
    reply = sign_in(private, f" {TOKEN}\n", destination="/targets/T1?method=refall")
    assert (reply.status, reply.headers["Location"]) == (303, "/targets/T1?method=refall")
    cookie = reply.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=Lax" in cookie
    assert TOKEN not in cookie and "Secure" not in cookie
    assert visit(private, RANKING, reply.cookie).status == 200
    leaving = visit(private, "/sign-out", reply.cookie | OWN_PAGE, "POST")
    assert "Max-Age=0" in leaving.headers["Set-Cookie"]
    assert visit(private, RANKING, leaving.cookie).status == 401


def test_an_altered_cookie_opens_nothing(private):
    name, value = sign_in(private).cookie["Cookie"].split("=")
    stored = [file.stem for file in (private.data / "sign-ins").iterdir()]
    for forged in (f"9{value}", *stored, TOKEN, "é.é", ".", ""):
        assert visit(private, RANKING, {"Cookie": f"{name}={forged}"}).status == 401


@pytest.mark.parametrize("elsewhere", ["//a.example", "/\\a.example", "https://a.example", "/\t/a.example"])
def test_signing_in_leads_to_no_other_site(private, elsewhere):
    assert sign_in(private, destination=elsewhere).headers["Location"] == "/"


def test_the_first_link_signs_in_until_the_token_changes(tmp_path):
    with Daemon(tmp_path, environment={"METASERVER_TOKEN": ""}) as daemon:
        link = eventually(lambda: re.search(r"/\?token=\S+", daemon.log))[0]
        reply = visit(daemon, link)
        assert (reply.status, reply.headers["Location"]) == (303, "/")
        assert (daemon.data / "token").stat().st_mode & 0o077 == 0
        for guess in range(WRONG_TOKENS_PER_MINUTE + 1):
            refusal = visit(daemon, f"/?token={guess}")
        assert (refusal.status, visit(daemon, link).status) == (429, 303)

        daemon.stop()
        assert visit(daemon.start(), RANKING, reply.cookie).status == 404
        assert daemon.log.count(link) == 1
        daemon.stop()
        (daemon.data / "token").unlink()
        assert visit(daemon.start(), RANKING, reply.cookie).status == 401


def test_guessing_a_short_token_is_stopped_for_that_address_alone(private):
    guesser = {"source": "127.0.0.7"}
    for guess in range(WRONG_TOKENS_PER_MINUTE):
        assert sign_in(private, str(guess), {"X-Forwarded-For": f"192.0.2.{guess}"}, **guesser).status == 401
    refusal = visit(private, RANKING, BEARER, **guesser)
    assert refusal.status == 429 and 0 < int(refusal.headers["Retry-After"]) <= 60
    assert sign_in(private, **guesser).status == 429
    assert sign_in(private).status == 303


def test_a_foreign_host_name_is_refused_unless_the_token_comes_with_it(public):
    assert "server.url" in visit(public, RANKING, {"Host": "rebound.example"}).text
    assert sign_in(public, headers={"Host": "rebound.example"}).status == 403
    assert visit(public, RANKING, {"Host": "rebound.example"} | BEARER).status == 200
    for host in ("meta.example", "localhost:9", "192.0.2.1:8080", "[::1]:8080"):
        assert visit(public, RANKING, {"Host": host}).status == 200
    assert "Secure" in sign_in(public, headers={"Host": "meta.example"}).headers["Set-Cookie"]


def test_visitors_have_few_new_ranges_scored(public):
    def status(stop, headers=None):
        return visit(public, f"{RANKING}?range=1-{stop}", headers, source="127.0.0.8").status

    assert [status(stop) for stop in (11, 12, 13, 14, 11)] == [200, 200, 200, 429, 200]
    assert status(14, BEARER) == 200
    for query in ("interface=A:B", "sample=2"):
        assert visit(public, f"{RANKING}?{query}", source="127.0.0.8").status == 429


def test_the_demo_needs_no_token_but_refuses_other_sites(tmp_path):
    with Daemon(tmp_path, arguments=["--demo"]) as demo:
        body = '{"id": "T1", "sequence": "ACDEFGHIKLMNPQRSTVWY"}'
        for sender in [*FOREIGN, {"Host": "rebound.example"} | OWN_PAGE]:
            assert visit(demo, "/api/targets", sender, "POST", body).status == 403
        assert visit(demo, "/api/targets", {}, "POST", body).status == 201


@pytest.mark.parametrize("path", [RANKING, "/sign-in", "/static/base.css", "/nowhere"])
def test_every_reply_has_the_policy(private, path):
    headers = visit(private, path).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["X-Content-Type-Options"] == "nosniff"
