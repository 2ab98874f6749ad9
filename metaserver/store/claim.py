"""One data folder has one daemon."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from metaserver.errors import InputError


@contextmanager
def claimed(data: Path) -> Iterator[None]:
    """The system drops the lock when the process dies, so a crash leaves none behind."""
    lock = FileLock(data / "daemon.lock", thread_local=False)
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"{data} is in use by another metaserver") from error
    except OSError as error:
        raise InputError(f"{data}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
