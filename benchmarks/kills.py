"""Kills the daemon while it takes uploads, polls, scores and mails: python -m benchmarks.kills [KILLS]

It stops at the first lost or doubled model, broken database, orphaned worker, missing mail or changed score.
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.support.kills import MOMENTS, POLLED, UPLOADED, scores_after

KILLS_PER_SEASON = 10


def main(kills: int) -> None:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        undisturbed = scores_after(Path(scratch) / "undisturbed", KILLS_PER_SEASON)
        for seed, done in enumerate(range(0, kills, KILLS_PER_SEASON)):
            targets = min(KILLS_PER_SEASON, kills - done)
            for target, scores in scores_after(Path(scratch) / str(seed), targets, seed).items():
                assert scores == undisturbed[target], f"season {seed}: the scores of {target} differ"
            print(f"{done + targets} kills after {time.monotonic() - started:.0f} s", file=sys.stderr)
    print(
        f"{kills} kills while {', '.join(MOMENTS)}: none of {kills * (UPLOADED + POLLED):,} models was lost"
    )
    print("or doubled, every database was intact, and all scores equal an undisturbed run's.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else KILLS_PER_SEASON)
