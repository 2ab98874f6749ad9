"""The daemon's two clocks. Tests replace `time` here, and so move both."""

from __future__ import annotations

import time
from datetime import UTC, datetime


def now() -> datetime:
    """For deadlines and records. It jumps when the machine's clock is set."""
    return datetime.fromtimestamp(time.time(), UTC)


def monotonic() -> float:
    """For intervals, in seconds."""
    return time.monotonic()
