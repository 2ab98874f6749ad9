"""A real nginx on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from tests.support.daemon import eventually
from tests.support.outside import program

CONFIG = """daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp; access_log off;
    {site}
}}"""


@contextmanager
def running_nginx(folder, site, port):
    """`site` is a `server` block that listens on `port`."""
    (folder / "nginx.conf").write_text(CONFIG.format(site=site))

    def listens():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
        try:
            eventually(listens)
            yield
        finally:
            server.terminate()
