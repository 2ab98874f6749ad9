"""CPU time, which other work on the machine disturbs less than it does the clock."""

import time
from collections.abc import Callable


def microseconds(work: Callable[[], object], pairs: int, runs: int = 5) -> float:
    """Per pair. The best run counts, which leaves out compiling."""
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds) / pairs * 1e6
