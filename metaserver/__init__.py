"""A protein structure prediction meta-server. In a notebook, start with `load_pool`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metaserver.local_pool import load_pool
    from metaserver.scoring.analysis.clusters import cluster, diverse
    from metaserver.scoring.local import estimated_error, local_confidence, member_agreement

__all__ = ["cluster", "diverse", "estimated_error", "load_pool", "local_confidence", "member_agreement"]
_HOMES = ("metaserver.local_pool", "metaserver.scoring.analysis.clusters", "metaserver.scoring.local")


def __getattr__(name: str) -> Any:
    """Import on first use, so that `metaserver --help` stays quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return next(getattr(home, name) for home in map(import_module, _HOMES) if hasattr(home, name))
