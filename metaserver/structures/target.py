"""A target: the chains whose structure is being predicted."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import ascii_uppercase

import numpy as np
from numpy.typing import NDArray

from metaserver.structures.arrays import Mask
from metaserver.structures.atom_axis import AtomAxis, atom_axis
from metaserver.structures.residues import KIND_NAMES, UNKNOWN, Kind

ResidueNumber = tuple[int, str]  # and its insertion code
Interface = tuple[tuple[int, ...], tuple[int, ...]]  # the chains of each side, which counts as one body


@dataclass(frozen=True)
class Subunit:
    """One distinct molecule. `copies` is None until it is given or taken from the pool."""

    sequence: str  # of a ligand, its CCD code or SMILES
    copies: int | None = None
    kind: Kind = field(default="protein", repr=False)  # checkpoints are named after the repr
    is_ccd_code: bool = field(default=False, repr=False, compare=False)  # CCO may be a code or SMILES

    @property
    def is_nucleic(self) -> bool:
        return self.kind in ("rna", "dna")

    @property
    def entity_type(self) -> str:
        """As in Boltz's FASTA: the kind, but `ccd` or `smiles` for a ligand."""
        return self.kind if self.kind != "ligand" else "ccd" if self.is_ccd_code else "smiles"

    @property
    def letters(self) -> str:
        """The sequence as models' chains are matched to it: nucleotides in lower case."""
        return re.sub("[^acgtu]", UNKNOWN, self.sequence.lower()) if self.is_nucleic else self.sequence


@dataclass(frozen=True)
class Chain:
    """One copy of a subunit, and where its residues lie in the target's arrays."""

    id: str
    subunit: int
    sequence: str
    start: int
    kind: Kind = "protein"

    @property
    def stop(self) -> int:
        return self.start + len(self.sequence)

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)


@dataclass(frozen=True)
class Labels:
    """What the pool's files call the target's chains and residues."""

    chains: tuple[str, ...]
    residues: tuple[tuple[ResidueNumber, ...], ...]  # by subunit


@dataclass(frozen=True)
class Target:
    """Subunits in order, each one's copies side by side: A2B1 has two equal chains and then another.

    Ligands come last, and have no rows. A target without subunits takes its sequences from the pool.
    Without labels, chains are called A, B, C, and residues count from 1. Labels change no score.
    """

    id: str  # its name
    subunits: tuple[Subunit, ...] = ()
    labels: Labels | None = field(default=None, compare=False, repr=False)
    # The chains on each side of the interface that is ranked on, if any.
    interface: Interface | None = field(default=None, repr=False)

    @cached_property
    def polymers(self) -> tuple[Subunit, ...]:
        return tuple(subunit for subunit in self.subunits if subunit.kind != "ligand")

    @property
    def ligands(self) -> tuple[Subunit, ...]:
        return self.subunits[len(self.polymers) :]

    @cached_property
    def chains(self) -> tuple[Chain, ...]:
        """Each has its `id`, `sequence` and `kind`, and the `span` of its rows."""
        chains: list[Chain] = []
        for index, subunit in enumerate(self.polymers):
            for _ in range(subunit.copies or 1):
                name = self.labels.chains[len(chains)] if self.labels else letters(len(chains))
                start = chains[-1].stop if chains else 0
                chains.append(Chain(name, index, subunit.sequence, start, subunit.kind))
        return tuple(chains)

    @property
    def molecule_names(self) -> list[str]:
        """A, B, C for each chain, and on through each copy of each ligand."""
        return [letters(index) for index in range(sum(unit.copies or 1 for unit in self.subunits))]

    @cached_property
    def residue_numbers(self) -> tuple[ResidueNumber, ...]:
        """One for each row."""
        if self.labels:
            return tuple(number for chain in self.chains for number in self.labels.residues[chain.subunit])
        return tuple((index + 1, "") for chain in self.chains for index in range(len(chain.sequence)))

    @property
    def atoms(self) -> AtomAxis:
        """The A heavy atoms of its residues: their `names`, `elements` and `residues`."""
        return atom_axis(tuple((chain.sequence, chain.kind) for chain in self.chains))

    @cached_property
    def chain_starts(self) -> NDArray[np.intp]:
        """(C + 1,) where each chain begins, and where the last one ends."""
        return np.array([*(chain.start for chain in self.chains), self.length], np.intp)

    @cached_property
    def chain_of_row(self) -> NDArray[np.intp]:
        """(L,) the index of each residue's chain."""
        return np.arange(len(self.chains)).repeat(np.diff(self.chain_starts))

    @cached_property
    def sequence(self) -> str:
        """All chains end to end: one letter for each row of a model's arrays."""
        return "".join(chain.sequence for chain in self.chains)

    @property
    def length(self) -> int:
        """L, the number of residues in all chains."""
        return len(self.sequence)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Of its chains, each once."""
        return tuple(dict.fromkeys(unit.kind for unit in self.polymers))

    @property
    def composition(self) -> str:
        """Such as `protein and RNA`."""
        return " and ".join(KIND_NAMES[kind] for kind in self.kinds)

    @property
    def has_nucleic_acid(self) -> bool:
        return any(unit.is_nucleic for unit in self.subunits)

    @property
    def is_mostly_nucleic(self) -> bool:
        """Whether most residues are nucleotides. As in US-align, the whole then takes RNA's conventions."""
        return 2 * int(self.is_nucleotide.sum()) > self.length

    @property
    def nucleic_chains(self) -> list[bool]:
        """For each chain, whether it is RNA or DNA."""
        return [chain.kind != "protein" for chain in self.chains]

    @cached_property
    def is_nucleotide(self) -> Mask:
        """(L,) for each row."""
        return np.repeat(self.nucleic_chains, np.diff(self.chain_starts)) > 0

    @property
    def is_complex(self) -> bool:
        """Whether it has several chains."""
        return len(self.chains) > 1

    @property
    def is_single_protein(self) -> bool:
        return not (self.is_complex or self.has_nucleic_acid)

    @property
    def has_equal_chains(self) -> bool:
        return len(self.chains) > len(self.polymers)

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left to take from the pool."""
        return bool(self.polymers) and all(subunit.copies for subunit in self.polymers)

    @property
    def stoichiometry(self) -> str:
        """In CASP's notation, such as `A2B1`."""
        return "".join(f"{letters(index)}{unit.copies or 1}" for index, unit in enumerate(self.polymers))


def residue_label(number: ResidueNumber) -> str:
    """Such as `27` or `111A`."""
    return f"{number[0]}{number[1]}"


def letters(index: int) -> str:
    """A, B ... Z, AA, AB ..."""
    higher, last = divmod(index, len(ascii_uppercase))
    return (letters(higher - 1) if higher else "") + ascii_uppercase[last]


def keeping_copies(stated: tuple[Subunit, ...], known: tuple[Subunit, ...]) -> tuple[Subunit, ...]:
    """The stated subunits, with the known copies and ligands where they give none."""
    copies = {(unit.sequence, unit.kind): unit.copies for unit in known}
    if stated and not any(unit.kind == "ligand" for unit in stated):
        stated += tuple(unit for unit in known if unit.kind == "ligand")
    return tuple(
        replace(unit, copies=unit.copies or copies.get((unit.sequence, unit.kind))) for unit in stated
    )
