"""Behind a real nginx. The shipped site file, with TLS, has its own test among the deployment's."""

from types import SimpleNamespace

from metaserver.web.credentials import WRONG_TOKENS_PER_MINUTE
from tests.support.daemon import Daemon
from tests.support.mail import free_port
from tests.support.nginx import running_nginx
from tests.support.visits import sign_in, visit

SITE = """server {{
    listen 127.0.0.1:{port};
    location /meta/ {{
        proxy_pass {daemon}/;
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        proxy_set_header X-Forwarded-Proto https;
    }}
}}"""


def test_a_trusted_proxy_tells_the_client_and_earns_it_nothing(tmp_path):
    config = '[server]\nurl = "https://meta.example/meta"\ntrusted_proxies = ["127.0.0.1"]'
    port = free_port()
    site = SimpleNamespace(url=f"http://127.0.0.1:{port}/meta")
    with (
        Daemon(tmp_path, config) as daemon,
        running_nginx(tmp_path, SITE.format(port=port, daemon=daemon.url), port),
    ):
        assert visit(site, "/api/targets").status == 401

        for guess in range(WRONG_TOKENS_PER_MINUTE + 1):
            reply = sign_in(site, str(guess), {"X-Forwarded-For": f"192.0.2.{guess}"}, source="127.0.0.2")
        assert reply.status == 429
        assert sign_in(daemon, headers={"X-Forwarded-For": "192.0.2.99"}, source="127.0.0.2").status == 429

        reply = sign_in(site, source="127.0.0.3")
        assert reply.headers["Location"] == "/meta/"
        assert "Secure" in reply.headers["Set-Cookie"] and "Path=/meta" in reply.headers["Set-Cookie"]
        for origin, status in (("https://meta.example", 200), ("http://meta.example", 403)):
            assert visit(site, "/api/reload", reply.cookie | {"Origin": origin}, "POST").status == status
