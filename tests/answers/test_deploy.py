import re
import shlex
import socket
import ssl
import subprocess
import sys
import textwrap
from pathlib import Path

import aiohttp
import click

from metaserver.cli import metaserver
from tests.support.answering import POOL, QUERY, SIGNED
from tests.support.certificates import certify
from tests.support.daemon import TOKEN, Daemon
from tests.support.mail import free_port
from tests.support.nginx import running_nginx
from tests.support.organisers import DOMAIN
from tests.support.outside import program

DEPLOY = Path(__file__).parents[2] / "deploy"
INSTALLED = "/opt/metaserver/bin/metaserver"
SECRET = "the-secret-query-path"


def test_the_units_pass_systemds_own_check(tmp_path):
    here = str(Path(sys.executable).with_name("metaserver"))
    for unit in DEPLOY.glob("metaserver*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace(INSTALLED, here))
    command = [program("systemd-analyze"), "verify", *tmp_path.iterdir()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "metaserver" not in result.stderr + result.stdout


def test_the_units_run_commands_with_options_that_exist():
    lines = [
        re.search(f"ExecStart={INSTALLED} (.*)", unit.read_text())[1] for unit in DEPLOY.glob("*.service")
    ]
    assert len(lines) == 2
    for name, *arguments in map(shlex.split, lines):
        command = metaserver.get_command(click.Context(metaserver), name)
        options = {option for parameter in command.params for option in parameter.opts}
        assert {argument for argument in arguments if argument.startswith("-")} <= options


def on_loopback(text, folder, port, daemon_port):
    for shipped, local in {
        "listen 80": f"listen 127.0.0.1:{free_port()}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:8080": f"127.0.0.1:{daemon_port}",
        "/etc/letsencrypt/live/example.org": str(folder),
        "/var/log/nginx": str(folder),
        "example.org": f"localhost:{port}",
    }.items():
        text = text.replace(shipped, local)
    return text


async def test_nginx_serves_pages_live_updates_and_queries_under_a_sub_path(tmp_path):
    port, daemon_port = free_port(), free_port()
    site = on_loopback((DEPLOY / "nginx.conf").read_text(), tmp_path, port, daemon_port)
    advised = textwrap.dedent("\n".join(re.findall(r"(?m)^#(   .*)", site)))
    config = f"""{advised}
        [queries]
        secret = {{ env = "QUERY_SECRET" }}
        allowed_addresses = ["127.0.0.2"]
        [answers.casp]
        reply_addresses = ["{DOMAIN}"]"""
    tls = ssl.create_default_context(cafile=certify(tmp_path)[0])
    base = f"https://localhost:{port}/metaserver"
    with (
        running_nginx(tmp_path, site, port),
        Daemon(tmp_path / "daemon", config, environment={"QUERY_SECRET": SECRET}, port=daemon_port) as daemon,
    ):

        def client(address):
            connector = aiohttp.TCPConnector(ssl=tls, family=socket.AF_INET, local_addr=(address, 0))
            return aiohttp.ClientSession(connector=connector)

        async with client("127.0.0.2") as casp, client("127.0.0.3") as reader:
            long_query, forged = QUERY | {"NOTE": "x" * 20_000}, {"X-Forwarded-For": "127.0.0.2"}
            assert (await reader.get(f"{base}/query/{SECRET}", params=QUERY, headers=forged)).status == 404
            assert (await casp.get(f"{base}/query/{SECRET}", params=long_query)).status == 200
            assert (await casp.get(f"{base}/api/status")).status == 401

            assert (await reader.get(f"{base}/?token={TOKEN}")).status == 200
            for path in ("/outbox", "/targets/T1"):
                page = await (await reader.get(base + path)).text()
                links = re.findall(r'(?:href|src|action|data-events)="(/[^"]*)"', page)
                assert links and all(link.startswith("/metaserver/") for link in links)

            events = re.search(r'data-events="/metaserver([^"]*)"', page)[1]
            async with reader.get(base + events, headers=SIGNED) as stream:
                before = await stream.content.readuntil(b"}\n\n")
                daemon.upload("T1", POOL.files)
                assert await stream.content.readuntil(b"}\n\n") not in (b"", before)
    logged = (tmp_path / "metaserver.log").read_text()
    assert "/metaserver/query/- 200" in logged and TOKEN not in logged and SECRET not in logged
