"""Pools in memory, and the command line as a process."""

import csv
import io
import subprocess
import sys
from collections import Counter

from metaserver.registry import Registry
from metaserver.scoring.calls import compare_pairs
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.method_spec import resolve_method
from metaserver.scoring.pool import Pool
from metaserver.scoring.ranking import rank
from metaserver.scoring.runners import Threads
from metaserver.structures.reading import find_predictions, map_predictions
from metaserver.testing.pools import simulated_pool

REGISTRY = Registry()


class CountingThreads(Threads):
    """Counts the pairs that each similarity plugin is given."""

    def __init__(self, threads=2):
        super().__init__(threads)
        self.pairs = Counter()

    def submit(self, task):
        if task.plugin == "chain matching":
            self.pairs[task.plugin] += len(task.call.args[0])
        elif getattr(task.call, "func", None) is compare_pairs:
            self.pairs[task.plugin] += len(task.call.args[3])
        return super().submit(task)


def simulated_models(**options):
    """The target and its models."""
    simulated = simulated_pool(**options)
    reading = map_predictions(find_predictions(simulated.files).predictions, simulated.target)
    return reading.target, reading.models


def pool_of(target, models, threads=2, store=None):
    return Pool(target, models, Engine(REGISTRY, CountingThreads(threads)), store)


def spec_of(pool, method="refall", **parameters):
    return resolve_method(REGISTRY, RankingContext(), pool.target, method, parameters)


def ranked(pool, method="refall", **parameters):
    return rank(pool, spec_of(pool, method, **parameters))


def scores(ranking):
    return [(entry.name, entry.score) for entry in ranking.entries]


def command(*arguments, cwd=None, check=True):
    arguments = [sys.executable, "-m", "metaserver", *map(str, arguments)]
    result = subprocess.run(arguments, capture_output=True, text=True, cwd=cwd)
    assert not check or result.returncode == 0, result.stderr
    return result


def tsv_rows(text):
    return list(csv.DictReader(io.StringIO(text), delimiter="\t"))
