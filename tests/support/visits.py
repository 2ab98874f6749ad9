"""Single HTTP requests with every header in view, as a browser or a script would send them."""

import http.client
import re
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode, urlsplit

from metaserver.web.app import make_app
from tests.support.daemon import TOKEN

BEARER = {"Authorization": f"Bearer {TOKEN}"}
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


@dataclass
class Reply:
    status: int
    headers: Message
    text: str

    @property
    def cookie(self):
        return {"Cookie": self.headers["Set-Cookie"].partition(";")[0]}


def all_routes():
    """Each route's method, path and handler. The paths name target T1, and 1 for all else."""
    for route in make_app(None, None, None, TOKEN).router.routes():
        for method in ("GET", "POST") if route.method == "*" else (route.method,):
            yield method, re.sub(r"{\w+}", "1", route.resource.canonical.replace("{id}", "T1")), route.handler


def visit(site, path, headers=None, method="GET", body=None, source="127.0.0.1"):
    """Follows no redirect. `source` is the loopback address to call from."""
    address = urlsplit(site.url)
    connection = http.client.HTTPConnection(address.hostname, address.port, 120, (source, 0))
    try:
        connection.request(method, address.path + path, body, headers or {})
        reply = connection.getresponse()
        is_endless = reply.headers.get_content_type() == "text/event-stream"
        return Reply(reply.status, reply.headers, "" if is_endless else reply.read().decode(errors="replace"))
    finally:
        connection.close()


def sign_in(site, token=TOKEN, headers=None, destination="/", **options):
    form = urlencode({"token": token, "next": destination})
    headers = {"Content-Type": "application/x-www-form-urlencoded"} | OWN_PAGE | (headers or {})
    return visit(site, "/sign-in", headers, "POST", form, **options)
