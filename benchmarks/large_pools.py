"""The default `rank` of thousands of complexes: its cost beside gemmi's parse, and how near exact it is.

python -m benchmarks.large_pools speed       (5 GB of disk)
python -m benchmarks.large_pools accuracy
"""

import argparse
import json
import re
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gemmi
import numpy as np
from scipy.stats import spearmanr

from benchmarks.commands import time_rank
from benchmarks.perturbed import SHARED, labels_in, parents_in, write_perturbed_pool, write_samples

ANTIBODIES = SHARED / "suites" / "antibody-antigen.tar.xz"
DIMERS = SHARED / "complexes" / "H1140.tar.xz"
RESIDUES = 914  # of T234
SEED = 7  # the sampling was tuned on seed 0


def bare_parse(folder: Path) -> float:
    """CPU seconds."""
    start = time.process_time()
    for file in folder.rglob("*.pdb"):
        gemmi.read_structure(str(file))
    return time.process_time() - start


def as_colabfold(samples: Path, folder: Path) -> Path:
    """The same models, each with a link to one score file, whose PAE repeats a real one up to their size."""
    with tarfile.open(ANTIBODIES) as tar:
        scores = json.load(tar.extractfile(next(each for each in tar if "_scores_rank_" in each.name)))
    rows = np.arange(RESIDUES) % len(scores["pae"])
    scores["plddt"] = np.array(scores["plddt"])[rows].tolist()
    scores["pae"] = np.array(scores["pae"])[np.ix_(rows, rows)].tolist()
    folder.mkdir()
    (score_file := folder.with_suffix(".json")).write_text(json.dumps(scores))
    for index, file in enumerate(sorted(samples.iterdir())):
        name = f"rank_{index + 1:03}_alphafold2_multimer_v3_model_{index % 5 + 1}_seed_{index // 5:03}"
        (folder / f"job_unrelaxed_{name}.pdb").hardlink_to(file)
        (folder / f"job_scores_{name}.json").hardlink_to(score_file)
    return folder


def speed(scratch: Path) -> None:
    parents = list(parents_in(ANTIBODIES, "T234/models/").values())
    for models in (2000, 8000):
        samples = write_samples(scratch / str(models), parents, models, SEED)
        report_speed(f"{models:,} x {RESIDUES}", samples)
        report_speed("The same with PAE", as_colabfold(samples, scratch / f"colabfold{models}"))


def report_speed(label: str, folder: Path) -> None:
    parse, two, one = bare_parse(folder), time_rank(folder), time_rank(folder, threads=1)
    print(
        f"{label}, sample of {_sample_size(two.notes)}: gemmi {parse:.1f} s. "
        f"Two threads: {two.seconds:.1f} s, {two.cpu_seconds / parse:.1f} times gemmi's CPU, "
        f"{two.peak_gigabytes:.2f} GB. One: {one.seconds / two.seconds:.2f} times as long, "
        f"{one.cpu_seconds / parse:.1f} times gemmi's CPU, {one.peak_gigabytes:.2f} GB",
        flush=True,
    )


def few_good_ones(folder: Path) -> None:
    """1,995 bent from T231's 50 worst models by DockQ, and 5 of another source from its 8 best."""
    parents, dockq = parents_in(ANTIBODIES, "T231/models/S"), labels_in(ANTIBODIES, "T231/labels.tsv")
    in_order = [parents[name] for name in sorted(parents, key=dockq.__getitem__)]
    write_samples(folder / "many", in_order[:50], 1995, SEED)
    write_samples(folder / "few", in_order[-8:], 5, SEED)


def scattered_poses(folder: Path) -> None:
    """The hardest kind to sample, since few models are like any other."""
    random, parents = np.random.default_rng(SEED), list(parents_in(DIMERS, "/models/").values())
    poses = [parents[choice].docked(random) for choice in random.integers(len(parents), size=2000)]
    write_samples(folder, poses, 2000, SEED)


def samples_of(archive: Path, member: str, models: int) -> Callable[[Path], object]:
    return lambda folder: write_samples(folder, list(parents_in(archive, member).values()), models, SEED)


POOLS = {
    "T234, 2,000 of four chains": samples_of(ANTIBODIES, "T234/models/", 2000),
    "T231, 5 good ones in 2,000": few_good_ones,
    "H1140, 2,000 dimers": samples_of(DIMERS, "/models/", 2000),
    "H1140, 2,000 docked at random": scattered_poses,
    "T1119o, 1,000 homotrimers": samples_of(SHARED / "complexes" / "T1119o.tar.xz", "/models/", 1000),
    "T0951, 2,000 chains from 40 servers": lambda folder: write_perturbed_pool(folder, 2000, seed=SEED),
}


def accuracy(scratch: Path) -> None:
    for number, (name, write) in enumerate(POOLS.items()):
        write(folder := scratch / str(number))
        sampled, exact = time_rank(folder), time_rank(folder, "--exact")
        twins = {row["model"]: row for row in exact.rows}
        pairs = [(row, twins[row["model"]]) for row in sampled.rows]
        scores = np.array([[float(row["weighted"]) for row in pair] for pair in pairs])
        best = scores[:, 1].max()
        line = (
            f"{name}: sample of {_sample_size(sampled.notes)}, Spearman {spearmanr(scores).statistic:.4f}; "
            f"the leader's exact score is {best - scores[0, 1]:.4f} below the best, and its own is "
            f"{scores[0, 0] - best:+.4f} off; {sampled.seconds:.1f} s against {exact.seconds:.1f} s"
        )
        if "probability" in sampled.rows[0]:
            errors = np.array(
                [float(one["probability"]) - float(other["probability"]) for one, other in pairs]
            )
            line += f"; probabilities are off by {abs(errors).mean():.3f}, at most {abs(errors).max():.3f}"
        print(line, flush=True)


def _sample_size(notes: str) -> str:
    return re.search(r"Sampled: (\d+)", notes)[1]


def main() -> None:
    parts = {"speed": speed, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as scratch:
        part(Path(scratch))


if __name__ == "__main__":
    main()
