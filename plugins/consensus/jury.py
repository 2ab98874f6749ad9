"""3D-Jury, as Kaján and Rychlewski define it (BMC Bioinformatics 8:304, 2007).

Jscore = (sum of S) / (n + 1), where S is the number of Cα atoms within 3.5 Å of a reference's,
or 0 if that is below the cutoff, and n counts the references used, zeroed ones too.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from metaserver.hookspecs import Consensus, Evidence, Floats, Parameters, ServerNames, SimilarityName, Verdict

Selection = Literal["first", "most-similar", "all"]
PROTEIN_CUTOFF = 40
ROUNDING = 1e-3  # counts reach us as fractions of the length, and 39.99999 is 40


class PresetParameters(Parameters):
    cutoff: float = Field(
        PROTEIN_CUTOFF, ge=0, description="A pair that agrees on fewer residues counts as 0."
    )
    similarity: SimilarityName = Field("jury-count", description="Any other is multiplied by the length.")


class JuryParameters(PresetParameters):
    servers: ServerNames = Field((), description="The servers on the jury; none means all.")
    models: Selection = Field("most-similar", description="Which of each server's models are references.")


class Jury(Consensus):
    name = "jury"
    description = "3D-Jury with a jury of your choice: about how many residues are right."
    parameters = JuryParameters
    unit = "residues"

    def score(self, evidence: Evidence, parameters: JuryParameters) -> Verdict:
        return jscores(evidence, parameters, parameters.servers, parameters.models)


class Preset(Consensus):
    """One of the paper's four modes."""

    parameters = PresetParameters
    unit = "residues"

    def __init__(self, name: str, selection: Selection, default_servers_only: bool) -> None:
        self.name, self.selection, self.default_servers_only = name, selection, default_servers_only
        models = "all models" if selection == "all" else "the most similar model"
        servers = "default server" if default_servers_only else "server"
        self.description = f"3D-Jury on {models} of each {servers}: about how many residues are right."

    def score(self, evidence: Evidence, parameters: PresetParameters) -> Verdict:
        servers = evidence.default_servers if self.default_servers_only else ()
        verdict = jscores(evidence, parameters, servers, self.selection)
        if self.default_servers_only and not servers:
            note = "No default servers are configured, so all servers are on the jury."
            return Verdict(verdict.scores, verdict.weights, [note, *verdict.notes])
        return verdict


def jscores(
    evidence: Evidence, parameters: PresetParameters, servers: Sequence[str], selection: Selection
) -> Verdict:
    by_server, notes = _columns_by_server(evidence, servers, selection), []
    if evidence.target.is_mostly_nucleic and parameters.cutoff == PROTEIN_CUTOFF:
        parameters = parameters.model_copy(update={"cutoff": 0})
        notes.append(f"The cutoff of {PROTEIN_CUTOFF} residues was made for proteins; this target's is 0.")
    similarity = evidence.similarity[parameters.similarity]
    totals, used = np.zeros(len(similarity)), np.zeros(len(similarity))
    on_jury = np.zeros(len(evidence.references))
    for columns in by_server:
        on_jury[columns] = 1
        residues = similarity[:, columns] * np.float32(evidence.target.length)
        residues[residues < parameters.cutoff - ROUNDING] = 0
        itself = evidence.references[columns], np.arange(len(columns))
        residues[itself] = 0
        others = np.full(len(similarity), len(columns))
        others[itself[0]] -= 1
        totals += _vote(residues, selection)
        used += others if selection == "all" else others > 0
    return Verdict(totals / (used + 1), on_jury, notes + _notes(evidence, parameters, servers, totals, used))


def _vote(residues: Floats, selection: Selection) -> NDArray[np.floating]:
    return residues.sum(axis=1, dtype=float) if selection == "all" else residues.max(axis=1)


def _columns_by_server(
    evidence: Evidence, servers: Sequence[str], selection: Selection
) -> list[NDArray[np.intp]]:
    """For each server on the jury, the columns of its references."""
    sources, orders = evidence.servers[evidence.references], evidence.orders[evidence.references]
    by_server = [
        np.flatnonzero(sources == name) for name in np.unique(sources) if not servers or name in servers
    ]
    if selection == "first":  # NaN sorts last, and a tie goes to the earlier name
        return [columns[np.argsort(orders[columns], kind="stable")[:1]] for columns in by_server]
    return by_server


def _notes(
    evidence: Evidence,
    parameters: PresetParameters,
    servers: Sequence[str],
    totals: np.ndarray,
    used: np.ndarray,
) -> list[str]:
    notes = []
    if absent := sorted(set(servers).difference(evidence.servers[evidence.references].tolist())):
        notes.append(f"On the jury but without a model here: {', '.join(absent)}.")
    if not used.any():
        notes.append("No model has a reference, so every score is 0.")
    elif not totals.any():
        notes.append(
            f"The cutoff zeroes every score: no pair agrees on {parameters.cutoff:g} of the target's "
            f"{evidence.target.length} residues. Lower the cutoff or use another method."
        )
    return notes


METHODS = [
    Jury(),
    Preset("3j1a", "most-similar", default_servers_only=True),
    Preset("3jaa", "all", default_servers_only=True),
    Preset("3j1c", "most-similar", default_servers_only=False),
    Preset("3jac", "all", default_servers_only=False),
]
