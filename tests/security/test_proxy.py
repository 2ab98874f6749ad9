"""Behind a real nginx. The shipped site file, with TLS, has its own test among the deployment's."""

import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from metaserver.web.credentials import WRONG_TOKENS_PER_MINUTE
from tests.support.daemon import Daemon, eventually
from tests.support.mail import free_port
from tests.support.outside import program
from tests.support.visits import sign_in, visit

NGINX = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp; access_log off;
    server {{
        listen 127.0.0.1:{port};
        location /meta/ {{
            proxy_pass {daemon}/;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_set_header X-Forwarded-Proto https;
        }}
    }}
}}"""


@contextmanager
def nginx(folder, daemon):
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, daemon=daemon.url))

    def listens():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            eventually(listens)
            yield SimpleNamespace(url=f"http://127.0.0.1:{port}/meta")
        finally:
            server.terminate()


def test_a_trusted_proxy_tells_the_client_and_earns_it_nothing(tmp_path):
    config = '[server]\nurl = "https://meta.example/meta"\ntrusted_proxies = ["127.0.0.1"]'
    with Daemon(tmp_path, config) as daemon, nginx(tmp_path, daemon) as site:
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
