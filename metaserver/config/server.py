"""The `[server]` section."""

from __future__ import annotations

from urllib.parse import urlsplit

from pydantic import Field

from metaserver.config.section import Section


class ServerConfig(Section):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on; 0 picks a free one.")
    url: str | None = Field(None, description="Where readers reach it through a proxy; it may have a path.")
    public: bool = Field(False, description="Let anyone read the pages and the API. Changes need the token.")

    @property
    def path_prefix(self) -> str:
        """What the proxy strips from each path, and so what every link must start with."""
        return urlsplit(self.url or "").path.rstrip("/")
