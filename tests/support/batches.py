"""Batches of pairs for a similarity, from bare coordinates."""

import numpy as np

from metaserver.hookspecs import PairBatch, Target
from metaserver.structures.target import Subunit


def batch(models, first=(0,), second=(1,), **options):
    ca = np.asarray(models, np.float32)
    target = Target("T", (Subunit("A" * ca.shape[1], 1),))
    first, second = np.array(first, np.intp), np.array(second, np.intp)
    return PairBatch(target=target, ca=ca, cb=ca, first=first, second=second, **options)
