"""A cheap check of one model's trace of Cα and C3' atoms for clashes and chain breaks.

Compactness is left out, since it makes the ranking of CASP's server pools worse.
"""

import numpy as np
from numpy.typing import NDArray

from metaserver.hookspecs import Floats, Model, Quality, Target

CLASH = 3.5  # Å; Cα atoms that aren't bonded stay about 4 Å apart or more, and so do C3' atoms
PEPTIDE_STEP = 2.7, 4.3  # Å; a cis peptide spans 2.9 and a trans one 3.8
NUCLEOTIDE_STEP = 3.8, 7.7  # Å; in experimental structures, neighbouring C3' atoms are 4.0 to 7.5 apart
DISORDERED_BELOW = 50  # pLDDT
LEAST_ORDERED = 0.25  # a model with less of itself ordered is judged whole


class Geometry(Quality):
    name = "geometry"
    description = "The share of residues with no Cα or C3' clash or chain break, disordered ones aside."

    def judge(self, model: Model, target: Target) -> float:
        from metaserver.geometry.close_pairs import close_pairs

        judged = _ordered(model)
        ca = np.where(judged[:, None], model.ca, np.nan)
        faulty = _before_break(ca, target)
        faulty[close_pairs(ca, np.arange(len(ca)) + 2, CLASH)] = True
        return float(1 - faulty.sum() / max(judged.sum(), 1))


def _ordered(model: Model) -> NDArray[np.bool_]:
    """Predictors draw disordered stretches carelessly, and say so. That tells nothing about the rest."""
    present = model.present
    if model.confidence is None:
        return present
    ordered = present & ~(model.confidence < DISORDERED_BELOW)
    return ordered if ordered.sum() >= LEAST_ORDERED * present.sum() else present


def _before_break(ca: Floats, target: Target) -> NDArray[np.bool_]:
    steps = np.linalg.norm(ca[1:] - ca[:-1], axis=1)  # NaN across a gap, which is no break
    shortest, longest = np.where(target.is_nucleotide[1:, None], NUCLEOTIDE_STEP, PEPTIDE_STEP).T
    broken = np.append((steps < shortest) | (steps > longest), False)
    broken[target.chain_starts[1:] - 1] = False
    return broken
