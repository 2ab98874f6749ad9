"""Built-in quality plugins."""

from collections.abc import Callable

from metaserver.hookspecs import Quality, hookimpl

from .clashes import Clashes
from .geometry import Geometry
from .interfaces import InterfacePlddt, PaeScores
from .reported import Reported


@hookimpl
def register_qualities(register: Callable[[Quality], None]) -> None:
    for quality in (Geometry(), Reported(), PaeScores(), InterfacePlddt(), Clashes()):
        register(quality)
