"""The peak memory of ranking models that each have a large PAE file: python -m benchmarks.pae_memory"""

import json
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.commands import time_rank
from benchmarks.perturbed import write_perturbed_pool

MODELS, RESIDUES = 175, 2150
SHIFT = 20  # Å along each axis: the copies, which are read as eight chains, touch their neighbours
MEAN_PAE = """
import numpy as np

from metaserver.hookspecs import Quality, RankByQuality, hookimpl

class MeanPae(Quality):
    name, needs = "mean-pae", {"pae"}

    def judge(self, model, target):
        return 1 - np.nanmean(model.pae) / 32

@hookimpl
def register_qualities(register):
    register(MeanPae())

@hookimpl
def register_methods(register):
    register(RankByQuality("mean-pae"))
"""


def write_job(folder: Path) -> float:
    """As AlphaFold Server lays it out, with one PAE under all the names. Returns that file's megabytes."""
    random, full_data = np.random.default_rng(0), folder / "full_data"
    matrices = {"contact_probs": random.random((RESIDUES,) * 2), "pae": 30 * random.random((RESIDUES,) * 2)}
    full_data.write_text(
        json.dumps({name: each.round(1).tolist() for name, each in matrices.items()}, separators=",:")
    )
    (job := folder / "job").mkdir()
    for number, file in enumerate(
        write_perturbed_pool(folder / "models", MODELS, RESIDUES, shift=SHIFT).rglob("*.pdb")
    ):
        file.rename(job / f"fold_job_model_{number}.pdb")
        os.link(full_data, job / f"fold_job_full_data_{number}.json")
    return full_data.stat().st_size / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as writer:
        # In another process, since a child's peak starts from its parent's.
        megabytes = writer.submit(write_job, Path(name)).result()
        print(f"{MODELS} models of {RESIDUES} residues, each with a PAE file of {megabytes:.0f} MB")
        (plugins := Path(name, "plugins")).mkdir()
        (plugins / "mean_pae.py").write_text(MEAN_PAE)
        for label, options in (
            ("default", []),
            ("every PAE read", ["--plugins", plugins, "--method=mean-pae"]),
        ):
            timing = time_rank(Path(name, "job"), *options)
            print(f"{label:16}{timing.seconds:6.1f} s{1000 * timing.peak_gigabytes:6.0f} MB")


if __name__ == "__main__":
    main()
