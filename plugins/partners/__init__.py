"""The built-in kinds of partner."""

from __future__ import annotations

from collections.abc import Callable

from metaserver.hookspecs import Partner, hookimpl


@hookimpl
def register_partners(register: Callable[[type[Partner]], None]) -> None:
    # Imported here, so that commands which only rank don't pay for them.
    from .beacons import Beacons
    from .casp_archive import CaspArchive
    from .classic import ClassicServer
    from .command import LocalCommand
    from .inbox import Inbox
    from .presets import PRESETS
    from .service import Service

    for kind in (Inbox, Service, *PRESETS, Beacons, CaspArchive, ClassicServer, LocalCommand):
        register(kind)
