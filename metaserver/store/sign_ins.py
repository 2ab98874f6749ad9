"""The browsers that are signed in: an empty file each, named `<digest>.<expiry>`.

They are not in the catalogue, so that signing out works on a full disk and no restore brings one back.
"""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from pathlib import Path

from metaserver.errors import StoreError
from metaserver.store.layout import SIGN_INS, flush


class SignIns:
    def __init__(self, data: Path) -> None:
        self._folder = data / SIGN_INS
        names = (file.name.partition(".") for file in self._folder.glob("*.*"))
        self._expiries = {digest: int(expiry) for digest, _, expiry in names if expiry.isdecimal()}
        self._lock = threading.RLock()

    def seconds_left(self, digest: str) -> float:
        return max(0, self._expiries.get(digest, 0) - time.time())

    def add(self, digest: str, expiry: int) -> None:
        with self._lock:
            self._expiries[digest] = expiry
            with suppress(OSError, StoreError):  # without its file, it lasts until the next start
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._file(digest).touch()
                for expired in [each for each in self._expiries if not self.seconds_left(each)]:
                    self.remove(expired)

    def remove(self, digest: str) -> None:
        with self._lock:
            if digest not in self._expiries:
                return
            try:
                with suppress(FileNotFoundError):
                    self._file(digest).unlink()
                    flush(self._folder)
            except OSError as error:
                raise StoreError(
                    f"the sign-in can't be ended ({error.strerror}); change the token"
                ) from error
            del self._expiries[digest]

    def _file(self, digest: str) -> Path:
        return self._folder / f"{digest}.{self._expiries[digest]}"
