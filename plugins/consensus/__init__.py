"""Built-in consensus methods: each module here lists its own in `METHODS`."""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules

from metaserver.hookspecs import Consensus, hookimpl


@hookimpl
def register_methods(register: Callable[[Consensus], None]) -> None:
    for module in iter_modules(__path__):
        for method in import_module(f"{__name__}.{module.name}").METHODS:
            register(method)
