"""What the default method must reach on real pools, against official scores and natives."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from metaserver.evaluation import statistics
from metaserver.evaluation.assessment import assess_all
from metaserver.evaluation.cases import open_season
from metaserver.evaluation.plans import EvaluationPlan, with_track_records
from metaserver.evaluation.season_evaluation import season_results
from metaserver.scoring.calibration.track_records import Results
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.pool import Pool
from metaserver.scoring.request import RankRequest
from metaserver.scoring.runners import Threads
from metaserver.structures.io.limits import DEFAULT_LIMITS
from tests.support.outside import shared, unpacked
from tests.support.pools import REGISTRY

SELCON = ["selcon-sigmoid", "selcon-step", "selcon-band"]
PLAN = EvaluationPlan(
    {name: RankRequest(name) for name in ["weighted", "refall", *SELCON]},
    ["gdt-ts"],
    lambda _: RankingContext(),
)


@pytest.fixture(scope="module")
def cases_in():
    with closing(Threads(1)) as threads:
        engine = Engine(REGISTRY, threads)

        def cases_in(folder):
            with open_season(folder, engine, DEFAULT_LIMITS) as cases:
                return cases

        yield cases_in


@pytest.fixture(scope="module")
def server_pools(cases_in):
    return outcomes_of(cases_in(shared("data/casp")), targets=5)


@pytest.fixture(scope="module")
def four_predictors(cases_in):
    return cases_in(unpacked("data/casp15-four-predictors.tar.xz"))


def outcomes_of(cases, targets, plan=PLAN):
    outcomes, _ = assess_all(cases, plan)
    assert len(outcomes) == targets
    return outcomes


def mean(statistic, outcomes, method="weighted"):
    return np.mean([statistic(each.scores[method], each.truth["gdt-ts"]) for each in outcomes])


def test_server_pools(server_pools):
    assert mean(statistics.pearson, server_pools) >= 0.968
    assert mean(statistics.loss, server_pools) <= 0.040


@pytest.mark.parametrize("method", SELCON)
def test_selcon_defaults_stay_near_refall(server_pools, method):
    refall = mean(statistics.pearson, server_pools, "refall")
    assert mean(statistics.pearson, server_pools, method) >= refall - 0.005


def test_four_predictors(four_predictors):
    assert mean(statistics.loss, outcomes_of(four_predictors, 46)) <= 0.025


def test_track_records_match_always_taking_the_best_predictor(four_predictors):
    plan = with_track_records(PLAN, Results(targets=season_results(four_predictors, PLAN)))
    assert mean(statistics.loss, outcomes_of(four_predictors, 46, plan)) <= 0.011


def test_the_best_predictor_without_its_confidence_fares_as_by_consensus(four_predictors):
    def blanked(case):
        pool, refused = case.load()
        models = [
            replace(model, confidence=None) if model.prediction.server == "AlphaFold2" else model
            for model in pool.models
        ]
        return replace(case, load=lambda: (Pool(pool.target, models, pool.engine), refused))

    outcomes = outcomes_of([blanked(case) for case in four_predictors], 46)
    assert mean(statistics.loss, outcomes) <= mean(statistics.loss, outcomes, "refall") + 0.005


@pytest.mark.parametrize(
    ("archive", "target"), [("decoys", "4state_reduced_1ctf"), ("one-group-T1104", "T1104")]
)
def test_sampling_pools_fare_no_worse_than_by_refall(cases_in, archive, target):
    cases = [case for case in cases_in(unpacked(f"data/other/{archive}.tar.xz")) if case.id == target]
    outcomes = outcomes_of(cases, 1)
    assert mean(statistics.pearson, outcomes) >= mean(statistics.pearson, outcomes, "refall")
    assert mean(statistics.loss, outcomes) <= mean(statistics.loss, outcomes, "refall") + 0.005
