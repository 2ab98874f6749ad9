"""Simulated pools: models of one protein from servers of different skill, and the native they imitate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import gemmi
import numpy as np

from metaserver.structures.files import RawFile
from metaserver.structures.target import Subunit, Target
from metaserver.testing.backbones import (
    BACKBONE,
    Array,
    Backbone,
    backbone,
    lengths,
    moved,
    smoothed,
    unit,
    with_beta_carbons,
)

TARGET_ID = "SIM1"
SERVER_NAMES = ("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa")
BEST_ERROR, WORST_ERROR = 0.45, 2.2  # Å along each axis, in helices and strands
RESIDUES_PER_BATCH = 20_000
CONTACT = 4.5  # Å between the closest Cα atoms of neighbouring chains
# From which direction a binder meets the first chain of a dimer. The first is the native's.
EPITOPES = ((1, 0.2, 0.3), (1, -0.9, -0.2), (0.6, 0.3, -1), (0.8, 1, 0), (0.6, -0.2, 1))


@dataclass(frozen=True)
class SimulatedPool:
    """Generated models of one target, with their native."""

    sequence: str  # of one chain, or of each distinct one with colons between
    target: Target  # what they are of
    native: RawFile  # the true structure
    files: list[RawFile]  # alpha_TS1, beta_TS1 ... alpha_TS2 ...; alpha is the most skilled server

    def write(self, folder: str | Path) -> Path:
        """Write the models, without the native, and return the folder."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for file in self.files:
            (folder / file.path).write_bytes(file.content)
        return folder


def simulated_pool(
    models: int = 12,
    servers: int = 4,
    residues: int | None = None,
    copies: int = 1,
    seed: int = 0,
    target_id: str = TARGET_ID,
) -> SimulatedPool:
    """Models in CASP's TS format, with backbone, Cβ and pLDDT, of `copies` chains of `residues` each.

    The sequence and the native depend on `residues` (by default 174) and `copies`; the seed sets the errors.

    >>> [file.path for file in simulated_pool(models=3, servers=2).files]
    ['alpha_TS1', 'beta_TS1', 'alpha_TS2']
    """
    chain = backbone(residues)
    target = Target(target_id, (Subunit(chain.sequence, copies),))
    writer = _Writer(target)
    ring = _Ring(chain.atoms[:, 1], copies)
    random = np.random.default_rng(seed)
    files = []
    for index, (atoms, plddt, error) in enumerate(_predictions(chain, models, servers, random)):
        number, server = divmod(index, servers)
        placed = ring.of(atoms) + random.normal(0, error / 2, (copies, 1, 1, 3))
        text = writer.text(
            np.vstack([*placed]) @ _random_rotation(random), np.tile(plddt, copies), number + 1
        )
        files.append(RawFile(f"{server_name(server)}_TS{number + 1}", text))
    native = writer.text(
        ring.joined(with_beta_carbons(chain.atoms)), np.tile(10 * chain.flexibility, copies), 1
    )
    return SimulatedPool(chain.sequence, target, RawFile("native.pdb", native), files)


def simulated_complex(
    models: int = 12, servers: int = 4, seed: int = 0, target_id: str = TARGET_ID
) -> SimulatedPool:
    """A dimer, A and B, that all servers agree on, and a binder, C, that they put in five places on A."""
    chain, fold = backbone(112), backbone(64)
    random = np.random.default_rng(seed)
    binder = replace(fold, sequence=fold.sequence[::-1])
    target = Target(target_id, (Subunit(chain.sequence, 2), Subunit(binder.sequence, 1)))
    writer, ring = _Writer(target), _Ring(chain.atoms[:, 1], 2)
    dimer = ring.joined(with_beta_carbons(chain.atoms))
    centre, turns = binder.atoms[:, 1].mean(axis=0), [_random_rotation(random) for _ in EPITOPES]
    shifts = [
        _docked((binder.atoms[:, 1] - centre) @ turn, dimer[:, 1], unit(np.array(direction)), ring.radius)
        for turn, direction in zip(turns, EPITOPES, strict=True)
    ]

    def assembly(two_chains: Array, third: Array, epitope: int) -> Array:
        return np.vstack([two_chains, (third - centre) @ turns[epitope] + shifts[epitope]])

    files = []
    both = zip(*(_predictions(each, models, servers, random) for each in (chain, binder)), strict=True)
    for index, ((atoms, plddt, _), (binder_atoms, binder_plddt, _)) in enumerate(both):
        number, server = divmod(index, servers)
        closer = (ring.joined(atoms) + dimer) / 2  # the dimer is easy: half the usual error
        placed = assembly(closer, binder_atoms, (server + number // 2) % len(EPITOPES))
        b_column = np.concatenate([plddt, plddt, 0.8 * binder_plddt])
        text = writer.text(placed @ _random_rotation(random), b_column, number + 1)
        files.append(RawFile(f"{server_name(server)}_TS{number + 1}", text))
    flexibility = np.concatenate([chain.flexibility, chain.flexibility, binder.flexibility])
    native = writer.text(assembly(dimer, with_beta_carbons(binder.atoms), 0), 10 * flexibility, 1)
    return SimulatedPool(f"{chain.sequence}:{binder.sequence}", target, RawFile("native.pdb", native), files)


def write_season(folder: str | Path, targets: int = 5) -> Path:
    """Write what `metaserver evaluate` reads: SIM1, SIM2 ... each with models, sequence and native."""
    for number in range(1, targets + 1):
        name = f"SIM{number}"
        pool = simulated_pool(18, 6, residues=70 + 10 * number, seed=number, target_id=name)
        home = pool.write(Path(folder, name, "models")).parent
        (home / pool.native.path).write_bytes(pool.native.content)
        (home / "sequence.fasta").write_text(f">{name}\n{pool.sequence}\n")
    return Path(folder)


def server_name(index: int) -> str:
    repeat, place = divmod(index, len(SERVER_NAMES))
    return f"{SERVER_NAMES[place]}{repeat + 1 if repeat else ''}"


def _predictions(
    chain: Backbone, models: int, servers: int, random: np.random.Generator
) -> Iterator[tuple[Array, Array, float]]:
    """Each model's atoms, pLDDT and size of error. A server's models share part of their error."""
    residues = len(chain.sequence)
    server_errors = np.geomspace(BEST_ERROR, WORST_ERROR, servers)
    shared_noise = _smooth_noise(servers, residues, random)
    plddt_offsets = random.normal(0, 3, servers)
    batch = max(1, RESIDUES_PER_BATCH // residues)
    for start in range(0, models, batch):
        authors = np.arange(start, min(start + batch, models)) % servers
        errors = server_errors[authors] * random.lognormal(0, 0.2, len(authors))
        noise = 0.6 * shared_noise[authors] + 0.8 * _smooth_noise(len(authors), residues, random)
        shifts = noise * errors[:, None, None] * chain.flexibility[:, None]
        estimated_error = 0.5 * lengths(shifts) + 0.8 * errors[:, None] * chain.flexibility
        plddt = (
            97 / (1 + (estimated_error / 5) ** 1.5)
            + plddt_offsets[authors, None]
            + random.normal(0, 1.5, estimated_error.shape)
        )
        yield from zip(
            with_beta_carbons(moved(chain.atoms, shifts)), plddt.clip(20, 98.9), errors, strict=True
        )


def _smooth_noise(count: int, residues: int, random: np.random.Generator) -> Array:
    """Displacements of about unit variance that change slowly along the chain."""
    reach = 5
    noise = random.normal(size=(count, residues, 3))
    return smoothed(smoothed(noise, reach), reach) * np.sqrt(1.5 * (2 * reach + 1))


def _random_rotation(random: np.random.Generator) -> Array:
    axes, _ = np.linalg.qr(random.normal(size=(3, 3)))
    return axes * np.linalg.det(axes)


def _docked(trace: Array, fixed: Array, direction: Array, x: float) -> Array:
    """Where a trace stops as it comes from this direction towards a point on the x axis."""
    from scipy.spatial import KDTree  # slow to import, and only complexes need it

    tree, shift = KDTree(fixed), np.array([x, 0, 0]) + 100 * direction
    while (gap := np.min(tree.query(trace + shift)[0])) > CONTACT + 0.3:
        shift -= (gap - CONTACT) / 2 * direction
    return shift


class _Ring:
    """Places copies of a chain around an axis, each touching the next."""

    def __init__(self, trace: Array, copies: int) -> None:
        self.centre = trace.mean(axis=0)
        # Long chains lie along the ring's axis.
        self.upright = np.linalg.eigh(np.atleast_2d((trace - self.centre).T @ (trace - self.centre)))[1]
        self.upright *= np.linalg.det(self.upright)
        angles = np.linspace(0, 2 * np.pi, copies, endpoint=False)
        self.turns = [
            np.array([[c, s, 0], [-s, c, 0], [0, 0, 1]])
            for c, s in zip(np.cos(angles), np.sin(angles), strict=True)
        ]
        self.radius = 0.0
        if copies > 1:
            self._tighten(trace)

    def of(self, atoms: Array) -> Array:
        first = (atoms - self.centre) @ self.upright + (self.radius, 0, 0)
        return np.array([first @ turn for turn in self.turns])

    def joined(self, atoms: Array) -> Array:
        """The copies end to end."""
        return np.vstack([*self.of(atoms)])

    def _tighten(self, trace: Array) -> None:
        from scipy.spatial import KDTree  # slow to import, and only complexes need it

        self.radius = 40.0 * len(self.turns)
        while self.radius > 0:
            first, second, *_ = self.of(trace)
            gap = np.min(KDTree(first).query(second)[0])
            if gap < CONTACT + 0.3:
                return
            self.radius -= (gap - CONTACT) / 2


class _Writer:
    """Fills coordinates into one prepared text, which is far quicker than writing atom by atom."""

    def __init__(self, target: Target) -> None:
        names = (*BACKBONE, "CB")
        sequence = target.sequence
        self.written = np.array([[name != "CB" or letter != "G" for name in names] for letter in sequence])
        residue_names = gemmi.expand_one_letter_sequence(sequence, gemmi.ResidueKind.AA)
        lines = ["PFRMAT TS", f"TARGET {target.id}", "AUTHOR simulated"]
        lines += [
            "REMARK SIMULATED from PDB entry 3EIY. Not a real prediction.",
            "METHOD simulated",
            "MODEL %d",
        ]
        serial = 0
        for chain in target.chains:
            lines.append("PARENT N/A")
            for residue, atom in np.argwhere(self.written[chain.span]).tolist():
                serial += 1
                lines.append(
                    f"ATOM  {serial % 100_000:5}  {names[atom]:<3} {residue_names[chain.start + residue]}"
                    f"{chain.id:>2}{(residue + 1) % 10_000:4}    %8.3f%8.3f%8.3f  1.00%6.2f"
                    f"           {names[atom][0]}  "
                )
            lines.append("TER")
        self.template = "\n".join([*lines, "END", ""]).encode()

    def text(self, atoms: Array, b_column: Array, number: int) -> bytes:
        """`atoms` is (L, 5, 3) and `b_column` is (L,), with the chains end to end."""
        rows = np.empty((*atoms.shape[:-1], 4))
        # The format has room for 9999 Å but only for -999.
        rows[..., :3] = atoms - min(0, atoms.min() + 999)
        rows[..., 3] = b_column[:, None]
        return self.template % (number, *rows[self.written].ravel().tolist())
