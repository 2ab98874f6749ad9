"""Nothing private from the config reaches a visitor, on any route."""

import pytest
import tomli_w

from metaserver.store.layout import target_path
from metaserver.store.records import TargetRecord
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import RawFile
from metaserver.testing.pools import simulated_pool
from tests.support.daemon import TOKEN, Daemon, eventually
from tests.support.mail import free_port
from tests.support.visits import BEARER, OWN_PAGE, all_routes, visit

POOL = simulated_pool(models=4, residues=40)
AUTHOR = "4711-0815-9042"
SECRETS = {name: f"{name.lower()}-is-private-to-us" for name in ("PARTNER_KEY", "QUERY_KEY", "MAIL_KEY")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Every service that it depends on is down, so each has an error to tell."""
    ports = {name: free_port() for name in ("partner", "smtp", "imap", "list", "pdb", "hook")}
    url = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
    login = {"host": "127.0.0.1", "security": "none", "user": "mail-user", "password": {"env": "MAIL_KEY"}}
    config = {
        "server": {"public": True, "anonymous_scorings_per_minute": 100},
        "partners": {"far": {"kind": "swiss-model", "url": url["partner"], "token": {"env": "PARTNER_KEY"}}},
        "mail": {"address": "us@lab.example"}
        | {each: login | {"port": ports[each]} for each in ("smtp", "imap")},
        "targets": {"casp": {"round": 17, "url": url["list"]}},
        "queries": {"secret": {"env": "QUERY_KEY"}, "senders": ["asker@casp.example"]},
        "answers": {"send": "mail", "author": AUTHOR, "casp": {"reply_addresses": ["models@casp.example"]}},
        "alerts": {"mail_to": ["boss@lab.example"], "webhook": {"env": "HOOK"}},
        "evaluation": {"pdb_url": url["pdb"]},
    }
    environment = SECRETS | {"HOOK": f"{url['hook']}/hook-key"}
    daemon = Daemon(tmp_path_factory.mktemp("public"), tomli_w.dumps(config), environment=environment)
    daemon.private = [
        *(TOKEN, AUTHOR, *SECRETS.values(), "hook-key", "mail-user", "lab.example", "casp.example"),
        *("127.0.0.1", str(daemon.folder)),
    ]
    (daemon.data / "targets").mkdir(parents=True)
    record = TargetRecord(id="T2", subunits=POOL.target.subunits, pdb_codes=("1abc",))
    TargetFile.create(target_path(daemon.data, "T2"), record)
    echo = f"AUTHOR {AUTHOR}\nREMARK for Us+job7@lab.example\n".encode()
    with daemon:
        daemon.upload("T2", POOL.files)
        daemon.add_target("T1", POOL.sequence)
        daemon.upload("T1", [RawFile(file.path, echo + file.content) for file in POOL.files])
        query = {"target": "T1", "sequence": POOL.sequence, "reply_to": "models@casp.example"}
        assert daemon.request("/api/queries", query)[0] == 200
        daemon.ranking("T1", models=4)
        eventually(lambda: "127.0.0.1" in str(daemon.get("/api/partners")))
        eventually(lambda: "127.0.0.1" in str(daemon.get("/api/targets/T1")["jobs"]))
        eventually(lambda: "127.0.0.1" in str(daemon.get("/api/evaluation")["skipped"]))
        labels = RawFile("labels.csv", b"model,GDT_TS\nalpha_TS1,80")
        assert daemon.post_files("/api/targets/T1/truth", [labels])[0] == 200
        yield daemon


def private_words(site, headers):
    """By route. Each is asked as a script and as a browser would ask it."""
    found = {}
    for method, path, _ in all_routes():
        for accept in ("*/*", "text/html") if method == "GET" or not headers else ():
            reply = visit(site, path, headers | OWN_PAGE | {"Accept": accept}, method)
            assert reply.status != 500, path
            text = f"{reply.headers}{reply.text}".lower()
            if words := [word for word in site.private if word.lower() in text]:
                found[path] = words
    return found


def test_no_route_shows_a_visitor_a_secret_or_an_address(site):
    assert private_words(site, {}) == {}
    assert "AUTHOR 0000-0000-0000" in visit(site, "/api/targets/T1/ts").text
    assert "sign in to see the reason" in visit(site, "/partners").text


def test_the_operator_sees_the_code_and_the_errors_but_no_secret(site):
    found = private_words(site, BEARER)
    assert AUTHOR in found["/api/targets/T1/ts"] and AUTHOR in found["/api/targets/T1/qa"]
    assert "lab.example" in found["/api/targets/T1/models/1/file"]
    assert all(
        "127.0.0.1" in found[path] for path in ("/partners", "/targets/T1", "/evaluation", "/api/status")
    )
    assert not {TOKEN, "hook-key", *SECRETS.values()} & {word for words in found.values() for word in words}
