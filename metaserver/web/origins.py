"""Where a request comes from: which client, by which name for this server, and from whose page."""

from __future__ import annotations

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from metaserver.config.server import ServerConfig
from metaserver.web.keys import SEASON


def server_config(request: web.Request) -> ServerConfig:
    return request.app[SEASON].config.server


def as_address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@web.middleware
async def use_forwarded_client(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Make `request.remote` and `request.secure` the real client's, as far as trusted proxies tell."""
    proxies = server_config(request).trusted_proxies

    def is_proxy(hop: str) -> bool:
        address = as_address(hop)
        return address is not None and any(address in network for network in proxies)

    if not is_proxy(request.remote or ""):
        return await handler(request)
    # Each proxy appends its caller, so all that stands left of the first stranger is that stranger's word.
    hops = ",".join(request.headers.getall("X-Forwarded-For", [request.remote or ""])).split(",")
    client = next((hop for hop in reversed(hops) if not is_proxy(hop)), hops[0])
    scheme = "https" if request.headers.get("X-Forwarded-Proto") == "https" else "http"
    return await handler(request.clone(remote=client.strip(), scheme=scheme))


def came_by_tls(request: web.Request) -> bool:
    configured = urlsplit(server_config(request).url or "")
    return request.secure or (configured.scheme == "https" and configured.hostname == _host_name(request))


def require_known_host(request: web.Request) -> None:
    """A stranger can point a name of their own at this server, and so make their page its origin."""
    server, name = server_config(request), _host_name(request)
    ours = {
        "localhost",
        socket.gethostname().lower(),
        server.host.lower(),
        urlsplit(server.url or "").hostname,
    }
    if name not in ours and not as_address(name):
        raise web.HTTPForbidden(text=f"this server is not known as {name!r}; if it should be, set server.url")


def require_own_page(request: web.Request, may_be_a_script: bool) -> None:
    """Browsers say whose page sent a request, and no page can make them lie."""
    if site := request.headers.get("Sec-Fetch-Site"):
        is_ours = site in ("same-origin", "none")
    elif origin := request.headers.get("Origin"):  # the only sign that is sent over plain HTTP
        configured = urlsplit(server_config(request).url or "")
        is_ours = origin.lower() in (
            f"{request.scheme}://{request.host}".lower(),
            f"{configured.scheme}://{configured.netloc}".lower(),
        )
    else:
        is_ours = may_be_a_script
    if not is_ours:
        raise web.HTTPForbidden(text="this request did not come from one of this site's own pages")


def _host_name(request: web.Request) -> str:
    try:
        return urlsplit(f"//{request.host}").hostname or ""
    except ValueError:
        return ""
