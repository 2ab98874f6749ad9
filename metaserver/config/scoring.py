"""The `[scoring]` section."""

from __future__ import annotations

from pydantic import Field, PositiveFloat, PositiveInt

from metaserver.config.section import Section


class ScoringConfig(Section):
    method: str = Field("weighted", description="The method that orders a ranking unless another is chosen.")
    columns: tuple[str, ...] = Field(
        ("refall", "3j1a", "pcons", "selcon-band"),
        description="Built-in methods shown beside it. Methods from added plugins are always shown.",
    )
    default_servers: tuple[str, ...] = Field(
        (), description="The jury of `3j1a` and `3jaa`; empty means all."
    )
    families: dict[str, tuple[str, ...]] = Field(
        {}, description="Family name -> servers that run much the same method and share one vote."
    )
    threads: PositiveInt | None = Field(None, description="Cores to score on; all by default.")
    cluster: str | None = Field(None, description="A Dask scheduler's address, to score large pools there.")
    plugin_timeout: PositiveFloat = Field(
        60, description="Seconds that one call of an added plugin may take."
    )
    plugin_memory_mb: PositiveInt = Field(4096, description="Memory that one call of a plugin may take.")
