"""Each statistic against SciPy, a worked example, or the arithmetic that its paper prints."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from metaserver.evaluation import statistics
from metaserver.evaluation.jury import MODES, analyse_jury, improvement, true_positives
from metaserver.evaluation.outcome import CORRECT, GDT_TS, MAXSUB
from metaserver.evaluation.regression import Points, fit_regression, textbook_half_widths
from metaserver.evaluation.summary import summarise
from metaserver.scoring.calibration.estimators import LEVELS
from metaserver.scoring.calibration.profile import Regression
from tests.support.seasons import outcome

nan = np.nan
EVERYWHERE = (-1e9, None)


@pytest.fixture
def tied_pair():
    random = np.random.default_rng(1)
    first = random.random(60).round(1)
    return first, (first + random.normal(0, 0.3, 60)).round(1)


def test_correlations_of_a_worked_example_with_a_tie():
    scores, truth = np.array([1.0, 2, 2, 7]), np.array([1.0, 3, 2, 4])
    assert statistics.pearson(scores, truth) == approx(9 / np.sqrt(22 * 5))
    # The ranks of the scores are 1, 2.5, 2.5 and 4.
    assert statistics.spearman(scores, truth) == approx(4.5 / np.sqrt(4.5 * 5))


def test_the_paired_t_test_of_a_worked_example():
    # Differences of 1, 2 and 3 give t² = 12. With two degrees of freedom, p = 1 - √(t² / (t² + 2)).
    assert statistics.paired_t_test([2, 4, None, 8], [1, 2, 3, 5]) == approx(1 - np.sqrt(12 / 14))
    assert statistics.paired_t_test([0.1, 0.3], [0.1, 0.3]) == 1
    assert statistics.paired_t_test([0.2, 0.8, 0.4], [0.1, 0.7, 0.3]) == 0


def test_the_bootstrap_of_a_share_is_the_binomial_interval_and_repeats():
    halves = [0, 1] * 50
    interval = statistics.bootstrap_interval([*halves, None])
    assert interval == approx((0.40, 0.60), abs=0.011)
    assert interval == statistics.bootstrap_interval(halves)


def test_models_without_a_score_or_a_truth_are_passed_over():
    scores, truth = np.array([9, 3, 2, 1, nan]), np.array([nan, 0.6, 0.7, 0.1, 0.9])
    assert statistics.loss(scores, truth) == approx(0.9 - 0.6)
    assert statistics.spearman(scores, truth) == approx(0.5)


def test_equal_scores_count_against_a_method_but_equal_truths_do_not():
    flat, rising = np.ones(3), np.arange(3.0)
    assert statistics.pearson(flat, rising) == 0
    assert statistics.pearson(rising, flat) is None


def test_means_classes_and_league_of_a_worked_season():
    outcomes = [
        outcome("A", {GDT_TS: [0.2, 0.4, 0.3]}, {"m": [1, 3, 2]}, ["x", "x", "y"], difficulty="hard"),
        outcome("B", {GDT_TS: [0.9, 0.7, 0.8]}, {"m": [1, 3, 2]}, ["x", "x", "y"], difficulty="easy"),
    ]
    evaluation = summarise(outcomes, ["m"], GDT_TS, 40, {})
    method = evaluation.methods["m"]
    assert (method.pearson, method.loss) == approx((0, 0.1))
    assert {level: each.loss for level, each in method.by_difficulty.items()} == approx(
        {"hard": 0, "easy": 0.2}
    )
    x = next(each for each in evaluation.league if each.server == "x")
    assert (x.first_model, x.best_model, x.gap, x.pick, x.wins) == approx((0.55, 0.65, 0.1, 0.55, 1))


def test_q_from_the_papers_grand_totals():
    """3J1,A sums to 19,690, the first models to 19,039 and the best ones to 20,718."""
    assert improvement(19_690, 19_039) == approx(3.42, abs=0.005)
    assert improvement(20_718, 19_039) == approx(8.82, abs=0.005)


@pytest.mark.parametrize(
    ("jscore", "level", "printed"),
    [(44.5, 99, (13, 82)), (44.5, 95, (21, 74)), (59, 99, (26, 94)), (59, 95, (34, 86))],
)
def test_lm2_intervals_from_the_papers_residual_error(jscore, level, printed):
    """The paper prints the error and the count of models. Its line is taken from the intervals' middles."""
    slope = (60 - 47.5) / (59 - 44.5)
    line = Regression(
        name="LM2",
        scores=(30, 100),
        intercept=60 - 59 * slope,
        slope=slope,
        residual_error=13.37,
        correlation=0,
        models=6710,
        molecules=85,
        mean_score=65,
        score_spread=6710 * 20**2,
        bands={},
    )
    (reach,) = textbook_half_widths(line, np.array([jscore]))[LEVELS.index(level)]
    assert (round(line.at(jscore) - reach), round(line.at(jscore) + reach)) == printed


def test_the_textbook_interval_follows_from_the_standard_errors(tied_pair):
    line = fit_regression("LM1", Points(*tied_pair, np.arange(60), np.ones(60)), EVERYWHERE, tested=False)
    assert (line.slope, line.intercept) == approx(np.polyfit(*tied_pair, 1))
    theirs = stats.linregress(*tied_pair)
    # At a score of 0, the error of a prediction joins those of the intercept and of one observation.
    residual = theirs.stderr * np.std(tied_pair[0]) * np.sqrt(60)
    assert textbook_half_widths(line, np.zeros(1))[1, 0] == approx(
        stats.t.ppf(0.975, 58) * np.hypot(theirs.intercept_stderr, residual)
    )


def molecules_that_err_together(random, count):
    """Thirty models each. Their errors grow with the molecule's length."""
    labels = np.repeat(np.arange(count), 30)
    lengths = random.uniform(50, 500, count)[labels]
    scores = random.random(count)[labels] + random.normal(0, 0.05, len(labels))
    errors = random.normal(0, 0.1, count)[labels] + random.normal(0, 0.01, len(labels))
    return Points(scores * lengths, (scores + errors) * lengths, labels, lengths)


def test_the_interval_is_students_on_the_molecules_left_out():
    points = molecules_that_err_together(np.random.default_rng(1), 6)
    mean_squares = []
    for own in points.molecules == np.arange(6)[:, None]:
        theirs = stats.linregress(points.scores[~own], points.truth[~own])
        errors = (points.truth - theirs.intercept - theirs.slope * points.scores) / points.scales
        mean_squares.append(np.mean(errors[own] ** 2))
    band = fit_regression("L", points, EVERYWHERE, tested=True).bands[99]
    assert band.half_width == approx(stats.t.ppf(0.995, 4) * np.sqrt(np.mean(mean_squares)))


def test_intervals_cover_fresh_molecules_where_the_textbook_fails():
    random, textbook, widened = np.random.default_rng(3), [], []
    for _ in range(300):
        line = fit_regression("L", molecules_that_err_together(random, 5), EVERYWHERE, tested=True)
        fresh = molecules_that_err_together(random, 50)
        errors = np.abs(fresh.truth - line.at(fresh.scores))
        textbook.append(np.mean(errors <= textbook_half_widths(line, fresh.scores), axis=1))
        widened.append([np.mean(errors <= band.half_width * fresh.scales) for band in line.bands.values()])
        assert all(100 * band.coverage.widened >= level - 1e-6 for level, band in line.bands.items())
    assert (100 * np.mean(textbook, axis=0) < np.subtract(LEVELS, 8)).all()
    assert (100 * np.mean(widened, axis=0) >= np.subtract(LEVELS, 1)).all()


def test_a_servers_own_score_is_compared_on_the_targets_that_have_one():
    outcomes = [
        outcome(name, {MAXSUB: [0.5], CORRECT: [50]}, dict.fromkeys(MODES, (60,)), own_scores=[own])
        for name, own in (("A", 0.9), ("B", nan), ("C", nan))
    ]
    (server,) = analyse_jury(outcomes, bad_below=40).reliabilities
    assert (server.tp_jury, server.tp_jury_there, server.tp_own) == (3, 1, 1)


def test_true_positives_before_each_bad_model():
    scores, good = np.array([9, 8, 7, 7, 5, 4.0]), np.array([1, 1, 1, 0, 0, 1], bool)
    assert true_positives(scores, good) == [2, 3, *[4] * 9]  # the tie at 7 can't be split


def test_the_jury_papers_tables_on_a_worked_season():
    def target(name, maxsub, correct, jscores, e_values):
        truth = {MAXSUB: maxsub, CORRECT: correct}
        return outcome(name, truth, dict.fromkeys(MODES, jscores), ["s", "s"], own_scores=e_values)

    jury = analyse_jury(
        [
            target("A", [0.4, 0.6], [50, 80], [60, 90], [2, 1]),  # 3D-Jury chooses better
            target("B", [0.5, 0.3], [60, 45], [50, 70], [3, 4]),  # the server does
            target("C", [0.1, 0.2], [10, 20], [0, 0], [2.5, 9]),  # both are bad; the server's order stands
            target("D", [0.5, 0.5], [41, 39], [35, 30], [5, 6]),
        ],
        bad_below=40,
    )
    (selection,), (reliability,) = jury.selections, jury.reliabilities
    assert (selection.ns, selection.nj, selection.improvable) == (1, 1, 2)
    assert (selection.q, selection.q_max) == approx((0, 20))
    assert jury.summed_maxsub == approx(dict.fromkeys(MODES, 15) | {"first": 15, "best": 18})
    assert (reliability.j0, reliability.tp_j0, reliability.tp_jury) == (35, 3, 3)
    assert (reliability.own_sign, reliability.tp_own) == (-1, approx((1 + 10 * 3) / 11))
    assert [line.models for line in jury.lines] == [6, 6]  # without the Jscores of 0
