"""A compressed season on loopback, with the daemon killed once and restarted once along the way.

Queries come by GET, POST and mail, and every tenth target also gets a QA query. Half of the partners are
prompt. The others work by mail, or are slow, rate-limited, down, pending for ever or sending rubbish.

python -m benchmarks.season [--targets N] [--partners N] [--gap SECONDS] [--window SECONDS]
"""

import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import click

from tests.support.compressed_season import CompressedSeason, Plan, Usage


@click.command()
@click.option("--targets", type=click.IntRange(20, 9000), default=100)
@click.option("--partners", type=click.IntRange(9), default=30)
@click.option("--gap", default=0.75, help="Seconds between releases.")
@click.option("--window", default=24.0, help="Seconds from a query to its deadline.")
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder to keep the data and the log in.")
def main(keep: Path | None, **plan: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        season = CompressedSeason(keep or Path(scratch), Plan(**plan))
        outcome = asyncio.run(season.run())
    spare = outcome.spare_seconds
    print("Partners:", ", ".join(f"{count} {kind}" for kind, count in Counter(season.kinds.values()).items()))
    print(f"Models: {outcome.offered.total()} offered, {outcome.stored.total()} stored")
    print(
        f"Answers on time: {sum(seconds >= 0 for seconds in spare.values())} of {len(spare)}, in "
        f"{sum(map(len, outcome.arrivals.values()))} mails that parse, {outcome.repeated_mails} sent twice"
    )
    print(f"Seconds to spare: least {min(spare.values()):.1f}, median {median(spare.values()):.1f}")
    print_usage(outcome.usage)
    for fault, cases in outcome.faults().items():
        print(f"FAULT: {len(cases)} {fault}, such as {cases[0]}")
    sys.exit(bool(outcome.faults()))


def print_usage(usage: list[Usage]) -> None:
    """Of the daemon's own process, since its last restart."""
    *running, end = usage
    size = -(-len(running) // 5)
    parts = {
        f"up to {part[-1].released}": part
        for part in (running[start : start + size] for start in range(0, len(running), size))
    }
    print(f"{'Targets':>12}  Memory, MB  Descriptors")
    for name, part in (parts | {"all closed": [end]}).items():
        memory = median(each.memory_mb for each in part)
        descriptors = median(each.descriptors for each in part)
        print(f"{name:>12}  {memory:10.0f}  {descriptors:11.0f}")


if __name__ == "__main__":
    main()
