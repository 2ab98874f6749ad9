"""The root mean square deviation of Cα atoms."""

from collections.abc import Mapping
from math import inf

from metaserver.hookspecs import Floats, Measure, PairBatch, Similarity


def closeness(rmsd: Floats, target_length: int) -> Floats:
    """1 / (1 + (RMSD / s)²), with s the cube root of the target's length in Å: 1/2 at 5 Å for 125 residues.

    The RMSD of unrelated folds grows as their radius does, and so does s.
    """
    return 1 / (1 + (rmsd / target_length ** (1 / 3)) ** 2)


class Rmsd(Similarity):
    """In Å, over the residues that both models have, after the rotation and shift that make it least.

    It is blank where they share none. It says nothing about coverage: a short fragment fits anything.
    """

    name = "rmsd"
    measures = (
        Measure(
            "rmsd",
            "Cα root mean square deviation in Å over shared residues, after the best superposition",
            high=inf,
            higher_is_better=False,
            to_similarity=closeness,
            shared_residues_only=True,
            may_be_blank=True,
        ),
    )

    def compare(self, batch: PairBatch) -> Mapping[str, Floats]:
        from metaserver.geometry.rmsd import rmsd

        return {self.name: rmsd(batch.ca, batch.first, batch.second)}


SIMILARITIES = [Rmsd()]
