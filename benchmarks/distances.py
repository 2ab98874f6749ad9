"""Time lddt, q-score and rmsd on all pairs of a pool, beside Biotite and mdtraj, on one thread.

    python -m benchmarks.distances [PATH...]

Only complete models are used, since mdtraj takes no others. Times are CPU time, the best of a few runs.
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.timing import microseconds
from metaserver.hookspecs import Floats, PairBatch, Similarity, Target
from metaserver.structures.reading import read_paths
from metaserver.structures.target import Subunit
from metaserver.testing.backbones import backbone
from metaserver_plugins.similarity.distances import Lddt, QScore
from metaserver_plugins.similarity.rmsd import Rmsd

T0644 = Path(__file__).resolve().parents[2] / "shared/data/casp/T0644/models.tar.gz"
TILE = 256
BIOTITE_REFERENCES = 20


def time_plugin(
    similarity: Similarity, ca: Floats, rows: np.ndarray, columns: np.ndarray, runs: int = 5
) -> float:
    """Pairs are flipped at random, as the core's ordering by hash does."""
    flipped = np.random.default_rng(0).random(len(rows)) < 0.5
    batch = PairBatch(
        target=Target("benchmark", (Subunit("A" * ca.shape[1], 1),)),
        ca=ca,
        cb=ca,
        first=np.where(flipped, rows, columns),
        second=np.where(flipped, columns, rows),
    )
    return microseconds(lambda: similarity.compare(batch), len(rows), runs)


def time_biotite(ca: Floats) -> float:
    """One direction of a pair, each reference given the whole stack. Ours does both directions."""
    from biotite import structure

    references = []
    for model in ca[:: -(-len(ca) // BIOTITE_REFERENCES)]:
        atoms = structure.AtomArray(len(model))
        atoms.coord, atoms.res_id = model, np.arange(len(model))
        references.append(atoms)
    return microseconds(
        lambda: [structure.lddt(atoms, ca) for atoms in references], len(references) * len(ca), 2
    )


def time_mdtraj(ca: Floats) -> float:
    """Its input is centred beforehand; ours is not."""
    import mdtraj

    frames = mdtraj.Trajectory(ca / 10, None)
    frames.center_coordinates()
    return microseconds(
        lambda: [
            mdtraj.rmsd(frames, frames, frame, parallel=False, precentered=True) for frame in range(len(ca))
        ],
        len(ca) ** 2,
    )


def report_peers(ca: Floats) -> None:
    print(f"All pairs of {len(ca)} models of {ca.shape[1]} residues, µs per pair")
    for similarity, package, time_peer, note in [
        (Lddt(), "biotite", time_biotite, "; it does one direction, ours both"),
        (Rmsd(), "mdtraj", time_mdtraj, ""),
        (QScore(), None, None, ""),
    ]:
        ours = time_plugin(similarity, ca, *np.tril_indices(len(ca), -1))
        line = f"  {similarity.name:8} {ours:7.3f}"
        if package and find_spec(package):
            theirs = time_peer(ca)
            line += f"   {package} {theirs:.3f}: {theirs / ours:.1f} times as long{note}"
        elif package:
            line += f"   {package} is not installed"
        print(line)


def report_growth() -> None:
    print(f"A tile of {TILE} x {TILE} perturbed models by length, ns per pair and residue")
    rows, columns = np.indices((TILE, TILE)).reshape(2, -1)
    random = np.random.default_rng(0)
    pools = [
        (backbone(residues).atoms[:, 1] + random.normal(size=(2 * TILE, residues, 3))).astype(np.float32)
        for residues in (200, 2000)
    ]
    for similarity in (Lddt(), Rmsd(), QScore()):
        short, long = (
            1000 * time_plugin(similarity, ca, rows + TILE, columns, 2) / ca.shape[1] for ca in pools
        )
        print(f"  {similarity.name:8} {short:6.2f} at 200, {long:6.2f} at 2,000: {long / short:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[T0644], help="models; by default T0644's")
    models = read_paths(parser.parse_args().paths).models
    report_peers(np.stack([model.ca for model in models if model.present.all()][:TILE]))
    report_growth()


if __name__ == "__main__":
    main()
