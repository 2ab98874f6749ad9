"""Fitting the vote on residues."""

import numpy as np
from pytest import approx

from metaserver.evaluation.residue_fit import ResiduePoints, fit_residue_votes
from metaserver.scoring.calibration.estimators import ResidueVote
from metaserver.scoring.estimates.residue_votes import Votes, tally

TRUE = ResidueVote(power=5, own_weight=3, doubt=0.4, sibling=0.2, molecules=12)


def targets(molecules, truth, kind="protein"):
    """Each has one model, of predictor `own`. Its first reference is a sibling without pLDDT."""
    random = np.random.default_rng(0)
    for molecule in range(molecules):
        plddt = random.uniform(0.4, 1, (4, 30))
        plddt[0] = np.nan
        votes = Votes(
            lddt=random.uniform(0.5, 1, (2, 3, 30)),
            plddt=plddt,
            mean_plddt=plddt.mean(axis=1),
            agreement=random.uniform(0.6, 0.9, 4),
            shares=np.ones(4),
            is_sibling=np.arange(4) == 0,
            predictors=("own", "b", "c", "own"),
        )
        yield [ResiduePoints(kind, votes, truth(votes), 1)], 1, molecule


def test_it_finds_the_constants_that_made_the_truth():
    found = fit_residue_votes(list(targets(12, lambda votes: tally(votes.terms({}), TRUE))))["protein"]
    assert found.model_dump(exclude={"lifts"}) == approx(TRUE.model_dump(exclude={"lifts"}), rel=0.01)
    assert found.lifts == {}


def test_a_modest_predictor_gets_a_lift_once_ten_molecules_show_it():
    def fitted(molecules):
        return fit_residue_votes(list(targets(molecules, lambda votes: (1 + votes.plddt[-1]) / 2, "rna")))

    assert fitted(3) == {}
    assert fitted(9)["rna"].lifts == {}
    assert {kind: each.lifts for kind, each in fitted(10).items()} == {"rna": {"own": 0.5}}
