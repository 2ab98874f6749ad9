"""Time dockq and lddt-atoms on all pairs of H1140, beside dockq-rs and Biotite, on one thread.

    python -m benchmarks.atoms [--models N]

Times are CPU time. Our pair is both directions, and a peer's is one. Peers get parsed models; the whole
command reads N perturbed copies of the files and prints the matrix.
"""

import argparse
import os
import sys
import tempfile
import tracemalloc
from collections.abc import Sequence
from pathlib import Path

import gemmi
import numpy as np

from benchmarks.peers import run
from benchmarks.timing import microseconds
from metaserver.hookspecs import Model, PairBatch, Similarity, Target
from metaserver.structures.reading import read_paths
from metaserver_plugins.similarity.distances import AtomLddt
from metaserver_plugins.similarity.interfaces import ContactScores, Dockq
from tests.support.outside import unpacked

PEER_MODELS = 15


def all_pairs(target: Target, atoms: np.ndarray) -> PairBatch:
    ca = atoms[:, target.atoms.names == "CA"]
    first, second = np.tril_indices(len(atoms), -1)
    return PairBatch(target=target, ca=ca, cb=ca, first=first, second=second, needed={"atoms": atoms})


def time_plugin(similarity: Similarity, batch: PairBatch, runs: int = 3) -> float:
    return microseconds(lambda: similarity.compare(batch), len(batch.first), runs)


def time_dockq_rs(files: Sequence[Path], chains: Sequence[str]) -> float:
    os.environ["RAYON_NUM_THREADS"] = "1"
    import dockq_rs

    models = [dockq_rs.load_PDB(str(file)) for file in files[:PEER_MODELS]]
    pairs = [(one, other) for index, one in enumerate(models) for other in models[:index]]
    mapping = dict(zip(chains, chains, strict=True))
    return microseconds(
        lambda: [dockq_rs.run_on_all_native_interfaces(*pair, chain_map=mapping) for pair in pairs],
        len(pairs),
        2,
    )


def time_biotite(target: Target, models: Sequence[Model]) -> float:
    """One reference against a stack of models."""
    from biotite import structure

    has = ~np.isnan(models[0].atoms[:, 0])
    stack = np.array([model.atoms[has] for model in models[:PEER_MODELS]])
    reference = structure.AtomArray(has.sum())
    reference.coord, reference.res_id = stack[0], target.atoms.residues[has]
    return microseconds(lambda: structure.lddt(reference, stack), len(stack), 2)


def write_copies(files: Sequence[Path], folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for index in range(count):
        structure = gemmi.read_structure(str(files[index % len(files)]))
        shift = gemmi.Transform(gemmi.Mat33(), gemmi.Vec3(*random.normal(0, 0.5, 3)))
        structure[0][1].whole().transform_pos_and_adp(shift)
        structure.write_minimal_pdb(str(folder / f"model{index}.pdb"))


def time_command(folder: Path, similarity: str, count: int) -> float:
    command = [
        sys.executable,
        "-m",
        "metaserver",
        "matrix",
        folder,
        "--similarity",
        similarity,
        "--threads",
        "1",
    ]
    return run(command).cpu_seconds * 1e6 / (count * (count - 1) / 2)


def peak_megabytes(similarity: Similarity, batch: PairBatch) -> float:
    """Numba allocates through Python, so its arrays are traced too."""
    tracemalloc.start()
    similarity.compare(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report_growth(target: Target, atoms: np.ndarray) -> None:
    print("All pairs of 8 models that are copies of the dimer side by side: ms a pair, and peak memory")
    places = 70 * np.indices((4, 4, 4), np.float32).reshape(3, -1).T
    for copies in 4, 15, 30:
        large = Target("large", target.subunits * copies)
        batch = all_pairs(large, np.concatenate([atoms[:8] + place for place in places[:copies]], axis=1))
        line = f"  {large.length:6} residues"
        for similarity in Dockq(), ContactScores(), AtomLddt():
            milliseconds, peak = time_plugin(similarity, batch, 1) / 1000, peak_megabytes(similarity, batch)
            line += f"   {similarity.name} {milliseconds:5.1f} ms {peak:4.1f} MB"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--models", type=int, default=500, help="for the whole command")
    count = parser.parse_args().models
    files = sorted(unpacked("data/complexes/H1140.tar.xz").glob("*/models/*"))
    reading = read_paths(files)
    target, models = reading.target, reading.models
    batch = all_pairs(target, np.array([model.atoms for model in models]))
    print(f"All pairs of {len(models)} models of {len(target.atoms)} atoms, µs a pair")
    print(f"  ics and ips {time_plugin(ContactScores(), batch):.1f}")
    with tempfile.TemporaryDirectory() as folder:
        write_copies(files, Path(folder), count)
        for similarity, peer, time_peer in [
            (Dockq(), "dockq-rs", lambda: time_dockq_rs(files, models[0].chain_ids)),
            (AtomLddt(), "Biotite", lambda: time_biotite(target, models)),
        ]:
            ours, theirs = time_plugin(similarity, batch), time_peer()
            whole = time_command(Path(folder), similarity.name, count)
            print(f"  {similarity.name} {ours:.1f}, {peer} {theirs:.0f}: {theirs / ours:.0f} times as long")
            print(f"    the whole command on {count} models {whole:.1f}: {theirs / whole:.0f} times")
    report_growth(target, batch.atoms)


if __name__ == "__main__":
    main()
