"""Small seasons for the evaluation's tests: as folders, and as outcomes made of plain numbers."""

import json

import numpy as np
from click.testing import CliRunner

from metaserver.cli import metaserver
from metaserver.evaluation.outcome import Outcome
from metaserver.testing.pools import simulated_pool

PLUGIN = """
import numpy as np
from metaserver.hookspecs import Consensus, Verdict, hookimpl

class BetaFirst(Consensus):
    name, description = "beta-first", "Trusts one server."
    def score(self, evidence, parameters):
        return Verdict((evidence.servers == "beta") / evidence.orders)

class Broken(BetaFirst):
    name = "broken"
    def score(self, evidence, parameters):
        raise ValueError("no")

class Undecided(BetaFirst):
    name = "undecided"
    def similarities(self, parameters, target):
        return ["no-such-measure"]

@hookimpl
def register_methods(register):
    register(BetaFirst())
    register(Broken())
    register(Undecided())
"""


def run(*arguments):
    return CliRunner().invoke(metaserver, list(map(str, arguments)), catch_exceptions=False)


def evaluate(season, *options):
    return json.loads(run("evaluate", season, "--format", "json", *options).stdout)


def write_target(folder, *, native=True, labels=None, seed=0, **shape):
    """`labels` maps names to GDT_TS."""
    pool = simulated_pool(**{"models": 8, "residues": 80, **shape}, seed=seed)
    pool.write(folder / "models")
    if native:
        (folder / "native.pdb").write_bytes(pool.native.content)
    if labels:
        (folder / "labels.tsv").write_text(table(labels))
    return pool


def table(labels):
    return "model\tGDT_TS\n" + "".join(f"{name}\t{value}\n" for name, value in labels.items())


def outcome(target, truth, scores, servers=None, **fields):
    count = len(next(iter(truth.values())))
    defaults = {"sequence": "", "orders": range(count), "own_scores": np.full(count, np.nan)}
    return Outcome(
        target=target,
        models=[f"m{row}" for row in range(count)],
        servers=servers or [f"s{row}" for row in range(count)],
        truth=truth,
        sources=dict.fromkeys(truth, "native"),
        scores=scores,
        parameters={method: {} for method in scores},
        **defaults | fields,
    )
