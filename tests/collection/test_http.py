import asyncio
import time
from contextlib import aclosing, suppress
from email.utils import formatdate

import pytest
from aiohttp import web

from metaserver.collection.connection import PluginConnection
from metaserver.collection.partner_tools import PartnerHttp
from metaserver.config.mail import MailSection
from metaserver.config.partners import PartnerSection, enabled_partners
from metaserver.hookspecs import CredentialsRefused, JobRejected, PartnerSettings, TryLater
from metaserver.net.http import retry_after
from metaserver.registry import Registry
from tests.support.collecting import host_of, website

KEY = {"X-Key": "open-sesame"}


def client(own, **settings):
    http = PartnerHttp(PartnerSettings(**settings))
    http.own([own])
    return aclosing(http)


@pytest.fixture
async def sites():
    """A partner's site that answers as the query says, another site, and what each was sent."""
    seen = []

    async def handle(request):
        seen.append((request.host, request.method, request.headers.get("X-Key"), await request.text()))
        headers = {"Location": request.query["to"]} if "to" in request.query else {}
        response = web.Response(
            status=int(request.query.get("status", 200)), headers=headers, body=b"x" * 2000
        )
        if "chunked" in request.query:
            response.enable_chunked_encoding()
        return response

    async with website(handle) as own, website(handle) as other:
        yield own, other, seen


async def test_neither_a_link_nor_a_redirect_reaches_a_host_that_is_not_allowed(sites):
    own, other, seen = sites
    async with client(own) as http:
        for url, query in [(other, None), (own, {"status": "302", "to": other})]:
            with pytest.raises(JobRejected, match="allowed_hosts"):
                await http.request("GET", url, query=query)
    assert [host for host, *_ in seen] == [host_of(own)]


async def test_credentials_and_submissions_stay_with_the_partner(sites):
    own, other, seen = sites
    async with client(own, allowed_hosts=[host_of(other)]) as http:
        await http.request("POST", own, query={"status": "303", "to": other}, headers=KEY, body="MKV")
        await http.request("GET", other, headers=KEY)
        with pytest.raises(JobRejected, match="sent on"):
            await http.request("POST", own, query={"status": "307", "to": other}, headers=KEY, body="MKV")
        with pytest.raises(JobRejected, match="401"):  # not a verdict on the partner's credentials
            await http.request("GET", other, query={"status": "401"})
    assert seen[0] == (host_of(own), "POST", "open-sesame", "MKV")
    assert {tuple(rest) for host, *rest in seen if host == host_of(other)} == {("GET", None, "")}


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://api.example.org/x", True),
        ("https://API.example.org:443/x", True),
        ("http://api.example.org/x", False),
        ("https://api.example.org:8443/x", False),
        ("https://api.example.org.example.com/x", False),
        ("https://api.example.org@example.com/x", False),
        ("https://a.b.example.net/x", True),
        ("https://a.example.net:22/x", False),
        ("https://notexample.net/x", False),
        ("ftp://a.example.net/x", False),
        ("http://[/x", False),
        ("/relative", False),
    ],
)
def test_which_addresses_are_allowed(url, allowed):
    http = PartnerHttp(PartnerSettings(allowed_hosts=["*.example.net"]))
    http.own(["https://api.example.org/v1"])
    assert http.allows(url) == allowed


@pytest.mark.parametrize(
    ("status", "failure"),
    [(401, CredentialsRefused), (404, JobRejected), (422, JobRejected), (429, TryLater), (504, TryLater)],
)
async def test_failures_differ(sites, status, failure):
    async with client(sites[0]) as http:
        with pytest.raises(failure, match=str(status)):
            await http.request("GET", sites[0], query={"status": str(status)})


@pytest.mark.parametrize("query", [{}, {"chunked": ""}])
async def test_downloads_are_capped(sites, query):
    async with client(sites[0], max_download_mb=0.001) as http:
        with pytest.raises(JobRejected, match="max_download_mb"):
            await http.request("GET", sites[0], query=query)


async def test_requests_keep_to_the_rate(sites):
    started = time.monotonic()
    async with client(sites[0], requests_per_minute=600) as http:
        for _ in range(4):
            await http.request("GET", sites[0])
    assert time.monotonic() - started >= 0.3


def test_retry_after_is_seconds_or_a_date():
    assert retry_after("120") == 120
    assert retry_after(formatdate(time.time() + 3600, usegmt=True)) == pytest.approx(3600, abs=60)
    assert retry_after("soon") is retry_after("") is None


def test_a_ticket_is_stored_without_its_secret_and_comes_back_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "ticket-key-789")
    section = PartnerSection(kind="http", url="https://example.org", token={"env": "LAB_KEY"})
    setup = enabled_partners({"lab": section}, MailSection(), Registry())["lab"]
    connection, ticket = PluginConnection(setup, tmp_path, None), {"link": "/model?key=ticket-key-789"}
    assert "ticket-key-789" not in connection.packed(ticket)
    assert connection.unpacked(connection.packed(ticket)) == ticket


async def test_a_reply_that_trickles_is_given_up():
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(b".")
                await asyncio.sleep(0.01)
        return response

    async with website(trickle) as url, client(url, call_timeout=0.2) as http:
        with pytest.raises(TryLater, match="didn't finish"):
            await http.request("GET", url)
