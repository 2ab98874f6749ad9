"""Built-in quality plugins."""

from collections.abc import Callable

from metaserver.hookspecs import Quality, hookimpl

from .geometry import Geometry


@hookimpl
def register_qualities(register: Callable[[Quality], None]) -> None:
    register(Geometry())
