"""Single HTTP requests with every header in view, as a browser or a script would send them."""

import http.client
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode, urlsplit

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
