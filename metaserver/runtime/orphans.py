"""Keeps the daemon's child processes from outliving it."""

from __future__ import annotations

import fcntl
import os
import signal
import sys


def kill_when_closed(pipe: int, process: int) -> None:
    """Have Linux kill a process, or the group `-process`, when the parent's end of a pipe closes.

    It works even if a plugin's C code never lets a thread run.
    """
    if sys.platform == "linux":
        fcntl.fcntl(pipe, fcntl.F_SETOWN, process)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
