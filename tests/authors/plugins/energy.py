"""A wrapper of a slow outside program, which $ENERGY_PROGRAM names."""

import os
import subprocess
import tempfile
from math import inf

from metaserver.hookspecs import Measure, Quality, RankByQuality, all_atoms, hookimpl


class Energy(Quality):
    """What the program prints for a model."""

    name, needs = "energy", {"atoms"}
    measures = (Measure("energy", "In the program's units", low=-inf, high=inf, higher_is_better=False),)

    def judge(self, model, target):
        with tempfile.NamedTemporaryFile(suffix=".pdb") as file:
            all_atoms(model, target).write_pdb(file.name)
            return float(subprocess.check_output([os.environ["ENERGY_PROGRAM"], file.name]))


register_qualities = hookimpl(lambda register: register(Energy()))
register_methods = hookimpl(lambda register: register(RankByQuality("energy")))
