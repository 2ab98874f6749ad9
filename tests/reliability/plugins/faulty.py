"""A similarity, a quality score and a method for each fault in $FAULTS, each with a column of its own."""

import ctypes
import os
import sys
import time

import numpy as np

from metaserver.hookspecs import Consensus, Measure, Quality, Similarity, Verdict, hookimpl

FAULTS = {
    "raises": lambda: 1 / 0,
    "hangs": lambda: time.sleep(600),
    "segfaults": lambda: ctypes.string_at(0),
    "eats": lambda: [np.ones(40_000_000), time.sleep(600)],
    "exits": lambda: sys.exit(3),
    "vanishes": lambda: os._exit(3),
    "nan": lambda: np.nan,
    "shape": lambda: [0.5, 0.5],
}
FAULTS = {name: FAULTS[name] for name in os.environ["FAULTS"].split()}


def faulty_values(fault, count):
    return np.array([FAULTS[fault]()] * count)


class FaultySimilarity(Similarity):
    def __init__(self, fault):
        self.name, self.fault = f"similarity-{fault}", fault
        self.measures = [Measure(self.name, "")]

    def compare(self, batch):
        return {self.name: faulty_values(self.fault, len(batch.first))}


class FaultyQuality(Quality):
    description = ""

    def __init__(self, fault):
        self.name, self.fault = f"quality-{fault}", fault

    def judge(self, model, target):
        return FAULTS[self.fault]()


class Column(Consensus):
    description = ""

    def __init__(self, kind, fault):
        self.name, self.kind, self.fault = f"{kind}-{fault}", kind, fault

    def similarities(self, parameters, target):
        return [self.name] * (self.kind == "similarity")

    def qualities(self, parameters, target):
        return [self.name] * (self.kind == "quality")

    def score(self, evidence, parameters):
        count = len(evidence.names)
        return Verdict(faulty_values(self.fault, count) if self.kind == "method" else np.ones(count))


@hookimpl
def register_similarities(register):
    for fault in FAULTS:
        register(FaultySimilarity(fault))


@hookimpl
def register_qualities(register):
    for fault in FAULTS:
        register(FaultyQuality(fault))


@hookimpl
def register_methods(register):
    for kind in ("similarity", "quality", "method"):
        for fault in FAULTS:
            register(Column(kind, fault))
