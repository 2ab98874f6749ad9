"""The `[server]` section."""

from __future__ import annotations

from urllib.parse import urlsplit

from pydantic import Field, IPvAnyNetwork, PositiveFloat, PositiveInt

from metaserver.config.section import Section
from metaserver.contract.fields import WebAddress


class ServerConfig(Section):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on; 0 picks a free one.")
    url: WebAddress | None = Field(None, description="Where readers reach it by name; it may have a path.")
    public: bool = Field(False, description="Let anyone read the pages and the API. Changes need the token.")
    trusted_proxies: tuple[IPvAnyNetwork, ...] = Field(
        (), description="Whose X-Forwarded-For and X-Forwarded-Proto are believed."
    )
    max_upload_mb: PositiveFloat = Field(4096, description="The size of one upload.")
    anonymous_upload_mb: PositiveFloat = Field(32, description="The same for visitors to a public site.")
    anonymous_scorings_per_minute: PositiveInt = Field(
        10, description="Uploads and new residue ranges that one visitor's address may have scored."
    )

    @property
    def path_prefix(self) -> str:
        """What the proxy strips from each path, and so what every link must start with."""
        return urlsplit(self.url or "").path.rstrip("/")
