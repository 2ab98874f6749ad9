"""Scores from the DockQ program. It needs NumPy 1, so it has a Python environment of its own."""

import json
import subprocess
from pathlib import Path

from tests.support.outside import program

SCRIPT = """
import functools, json, sys
from DockQ.DockQ import load_PDB, run_on_all_native_interfaces

by_number = sys.argv[1] == "True"
load = functools.cache(load_PDB)
results = []
for model, native, chains in json.load(sys.stdin):
    found, _ = run_on_all_native_interfaces(load(model), load(native), chain_map=chains, no_align=by_number)
    keys = "DockQ", "fnat", "iRMSD", "LRMSD", "F1"
    results.append({pair: {key: float(scores[key]) for key in keys} for pair, scores in found.items()})
json.dump(results, sys.stdout)
"""


def compare(jobs, by_number=False):
    """For each (model's path, native's path, {native's chain: model's chain}), its interfaces' scores.

    An interface is named by the native's two chains, in the mapping's order. Residues are matched by
    the program's own alignment, or `by_number`.
    """
    python = Path(program("DockQ")).resolve().with_name("python")
    output = subprocess.check_output(
        [python, "-I", "-c", SCRIPT, str(by_number)], input=json.dumps(jobs, default=str), text=True
    )
    return json.loads(output)
