"""Checks all that one plugin module registers."""

from __future__ import annotations

from collections import defaultdict
from types import ModuleType
from typing import Any

import pluggy

from metaserver import hookspecs
from metaserver.testing.checks.consensus import check_consensus
from metaserver.testing.checks.partner import check_declarations
from metaserver.testing.checks.quality import check_quality
from metaserver.testing.checks.rules import Speed, Trial
from metaserver.testing.checks.similarity import check_similarity


def check_plugin(module: ModuleType) -> list[Speed]:
    """Run each kind's check on what the module's hooks register. Of a partner, only the class is checked.

    The scoring checks try whole and partial models, ones without confidence, a peptide, a dimer and, where it
    applies, an RNA duplex. They check shape, range, order, determinism and unchanged inputs. They also call
    from four threads, which can show a race but not rule one out.
    """
    registered = _registered_by(module)
    similarities, qualities = registered["register_similarities"], registered["register_qualities"]
    for kind in registered["register_partners"]:
        check_declarations(kind)
    return [
        *map(check_similarity, similarities),
        *map(check_quality, qualities),
        *(
            check_consensus(method, uses=similarities + qualities + registered["register_methods"])
            for method in registered["register_methods"]
        ),
    ]


def _registered_by(module: ModuleType) -> dict[str, list[Any]]:
    trial = Trial(module.__name__, "its hooks")
    hooks = [name for name in vars(hookspecs) if name.startswith("register_")]
    advice = f"Put `@hookimpl` on one of {', '.join(hooks)}, and call its argument `register`."
    manager = pluggy.PluginManager("metaserver")
    manager.add_hookspecs(hookspecs)
    registered: dict[str, list[Any]] = defaultdict(list)
    with trial.calling(advice):
        manager.register(module)
        manager.check_pending()
        for hook in hooks:
            getattr(manager.hook, hook)(register=registered[hook].append)
    trial.require(any(registered.values()), "declarations", f"it registers nothing. {advice}")
    return registered
