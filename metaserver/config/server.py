"""The `[server]` section."""

from __future__ import annotations

from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, PositiveFloat, PositiveInt

from metaserver.config.section import Section
from metaserver.contract.fields import WebAddress


class ServerConfig(Section):
    host: str = Field("127.0.0.1", description="The address to listen on. A change needs a restart.")
    port: int = Field(
        8080,
        ge=0,
        le=65535,
        description="The port to listen on; 0 picks a free one. A change needs a restart.",
    )
    url: WebAddress | None = Field(
        None,
        description="The site's public address, which may have a path. Without the token, the daemon "
        "answers only to this name, its own, `localhost` and IP addresses.",
    )
    public: bool = Field(False, description="Let anyone read the rankings. Changes still need the token.")
    trusted_proxies: tuple[IPvAnyNetwork, ...] = Field(
        (),
        description="The proxies whose X-Forwarded-For and X-Forwarded-Proto are believed. Behind any "
        "other, all visitors share one address and its rate limits.",
    )
    max_upload_mb: PositiveFloat = Field(
        4096, description="The largest upload. One of over 16 MiB waits on the data folder's disk."
    )
    anonymous_upload_mb: PositiveFloat = Field(
        32,
        description="The largest upload from a visitor to a public site. Unpacked, it may hold eight "
        "times as much, in 200 files.",
    )
    anonymous_scorings_per_minute: PositiveInt = Field(
        10,
        description="How many uploads and new ranges, interfaces or samples one visitor's address "
        "(or IPv6 /64) may have scored.",
    )

    @property
    def path_prefix(self) -> str:
        """What the proxy strips from each path, and so what every link must start with."""
        return urlsplit(self.url or "").path.rstrip("/")
