"""Batches of pairs for a similarity."""

from dataclasses import replace

import numpy as np

from metaserver.hookspecs import PairBatch, Target
from metaserver.scoring.stack import Stack
from metaserver.structures.target import Labels, Subunit
from tests.support.natives import read_pair


def batch(models, first=(0,), second=(1,), **options):
    ca = np.asarray(models, np.float32)
    target = Target("T", (Subunit("A" * ca.shape[1], 1),))
    first, second = np.array(first, np.intp), np.array(second, np.intp)
    return PairBatch(target=target, ca=ca, cb=ca, first=first, second=second, **options)


def batch_against_native(model_path, native_path):
    """One pair of files with their atoms, as `metaserver compare` has it. Chains get the native's names."""
    target, model, native = read_pair(model_path, native_path)
    stack, pair = Stack.of(target, [model, native], {"atoms"}), (np.array([0]), np.array([1]))
    names = tuple(native.chain_ids[chain] for chain in stack.chain_mappings(*pair, against_native=True)[0])
    (batch,) = stack.batches(*pair, against_native=True)
    return replace(batch, target=replace(target, labels=Labels(names, ())))
