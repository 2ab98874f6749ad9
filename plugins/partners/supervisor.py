"""Runs a command apart from the daemon, so that it outlives a restart, and writes down how it ended.

Usage: supervisor.py PROGRAM ARGUMENT..., in the job's folder. It returns once the command is on its way.
"""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

LOCK = "running.lock"  # held while the command runs; it holds the number of the process group
STATUS = "exit-status"
LOG = "command.log"


def supervise(command: list[str]) -> None:
    with Path(LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        lock.truncate(0)
        print(os.getpgrp(), file=lock, flush=True)
        if os.fork():
            return
        try:
            status = subprocess.run(command, check=False, pass_fds=[lock.fileno()]).returncode
        except OSError as error:
            print(error, flush=True)
            status = 127
        Path(f"{STATUS}.tmp").write_text(str(status))
        Path(f"{STATUS}.tmp").rename(STATUS)


if __name__ == "__main__":
    supervise(sys.argv[1:])
