"""Built-in similarities: each module here lists its own in `SIMILARITIES`."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules

from metaserver.hookspecs import Similarity, hookimpl


@hookimpl
def register_similarities(register: Callable[[Similarity], None]) -> None:
    for module in iter_modules(__path__):
        for similarity in import_module(f"{__name__}.{module.name}").SIMILARITIES:
            register(similarity)
