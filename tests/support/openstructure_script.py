"""Run by the system's Python, which has OpenStructure 2.3: pairs of paths in, QS-scores out, as JSON."""

import functools
import json
import sys
import time

import ost
from ost import conop, io
from ost.mol.alg import qsscoring


@functools.cache
def entity(path):
    """Kept, so that OpenStructure too reads each model and finds its contacts only once."""
    return qsscoring.QSscoreEntity(io.LoadPDB(path, fault_tolerant=True))


def compare(first, second):
    models = entity(first), entity(second)
    started = time.perf_counter()
    try:
        scorer = qsscoring.QSscorer(*models)
        return {
            "qs_score": scorer.global_score,
            "mapping": scorer.chain_mapping,
            "seconds": time.perf_counter() - started,
        }
    except qsscoring.QSscoreError:
        return None


if __name__ == "__main__":
    ost.PushVerbosityLevel(-1)
    conop.SetDefaultLib(conop.CompoundLib.Load(sys.argv[1]))
    json.dump([compare(*pair) for pair in json.load(sys.stdin)], sys.stdout)
