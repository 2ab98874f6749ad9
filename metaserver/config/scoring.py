"""The `[scoring]` section."""

from __future__ import annotations

from pydantic import Field, PositiveFloat, PositiveInt

from metaserver.config.section import Section


class ScoringConfig(Section):
    method: str = Field("weighted", description="The method that orders a ranking unless another is chosen.")
    columns: tuple[str, ...] = Field(
        ("refall", "3j1a", "pcons", "selcon-band"),
        description="Built-in methods shown beside it, for up to 1,500 models, since they need all pairs. "
        "Methods from added plugins are always shown.",
    )
    default_servers: tuple[str, ...] = Field(
        (), description="The jury of `3j1a` and `3jaa`; empty means all."
    )
    families: dict[str, tuple[str, ...]] = Field(
        {},
        description='Servers that share one vote, such as `{ ours = ["alpha", "beta"] }`. It overrules '
        "what the files tell.",
    )
    threads: PositiveInt | None = Field(
        None, description="Cores to score on; all by default. A change needs a restart."
    )
    cluster: str | None = Field(
        None,
        description="A Dask scheduler's address, to score large pools there. Its workers need the same "
        "plugins. A change needs a restart.",
    )
    plugin_timeout: PositiveFloat = Field(
        60,
        description="The time that one call of an added plugin may take in the daemon. For a quality "
        "score, that is one model. A change needs a restart.",
    )
    plugin_memory_mb: PositiveInt = Field(
        4096,
        description="The memory that one such call may take, without any programs that it starts. A "
        "change needs a restart.",
    )
