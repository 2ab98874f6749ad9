"""Fit the shipped profile on the test data, and measure every estimate on targets that the fit has not seen.

    python -m benchmarks.accuracy [--write]

It prints the tables of docs/accuracy.md. `--write` also replaces the shipped profile.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.accuracy_data import SUITES, tables, unpack
from metaserver.config.root import Config
from metaserver.evaluation import plans
from metaserver.evaluation.assessment import assess_all
from metaserver.evaluation.calibration import calibration_plan, fit_profile, refitted_estimators
from metaserver.evaluation.cases import Case, open_season
from metaserver.evaluation.curve_fit import FOLDS
from metaserver.evaluation.estimate_checks import check_estimates
from metaserver.evaluation.observations import Observations
from metaserver.evaluation.outcome import Outcome
from metaserver.evaluation.residue_checks import BASELINES, EXPECTED, ResidueCheck, check_residues
from metaserver.evaluation.summary import Evaluation, summarise
from metaserver.registry import Registry
from metaserver.scoring.calibration.estimators import METHOD, Estimators, stretched
from metaserver.scoring.calibration.json_files import write_json_file
from metaserver.scoring.calibration.profile import SHIPPED
from metaserver.scoring.calibration.target_groups import group_targets
from metaserver.scoring.calibration.track_records import Results
from metaserver.scoring.context import RankingContext
from metaserver.scoring.engine import Engine
from metaserver.scoring.estimates.accuracy import SCORE
from metaserver.scoring.estimates.assembly import AGREEMENT, IPTM, PLDDT, estimate_before, key_of
from metaserver.scoring.estimates.pose_votes import Jury
from metaserver.scoring.runners import Threads

METHODS = (METHOD, "refall", "pcons", "selcon-band")
JSCORE_SUITES = ("casp", "four-predictors")
BRIER_SUITES = ("disordered-partners", "tcr-pmhc", "nanobody-screen")
FITTED_ON = "ten suites of CASP servers' and today's predictors' models, and two tables of interfaces"

Fits = Callable[[str, str], Estimators]  # by suite and target
BySuite = Mapping[str, Sequence[Outcome]]


@dataclass(frozen=True)
class Study:
    config: Config
    registry: Registry
    cases: Mapping[str, Sequence[Case]]
    outcomes: BySuite  # with their observations
    tables: Mapping[str, Sequence[Observations]]

    def fit(self, is_kept: Callable[[str, str], bool]) -> Estimators:
        """On the targets, by suite and id, that are kept. What they can't tell has no estimate."""
        return refitted_estimators(
            Estimators(version="", parameters={}),
            [[each for each in some if is_kept(suite, each.target)] for suite, some in self.outcomes.items()],
            [
                [each for each in some if is_kept(name, each.molecule.id)]
                for name, some in self.tables.items()
            ],
        )

    def by_molecule(self) -> Fits:
        """For each target, a fit without the tenth of all molecules that its own is in."""
        molecules = {
            (suite, each.target): each.molecule for suite, some in self.outcomes.items() for each in some
        }
        molecules |= {
            (name, each.molecule.id): each.molecule for name, some in self.tables.items() for each in some
        }
        numbers = np.unique(group_targets(list(molecules.values())), return_inverse=True)[1]
        fold_of = dict(zip(molecules, (numbers % FOLDS).tolist(), strict=True))
        fits = [self.fit(lambda *target, fold=fold: fold_of[target] != fold) for fold in range(FOLDS)]
        return lambda suite, target: fits[fold_of[suite, target]]

    def by_suite(self) -> Fits:
        fits = {left: self.fit(lambda suite, _, left=left: suite != left) for left in self.outcomes}
        return lambda suite, _: fits[suite]

    def assess(self, estimators: Fits, with_records: bool = False) -> BySuite:
        def assess(suite: str) -> list[Outcome]:
            truth, known = SUITES[suite][1], {each.target: each for each in self.outcomes[suite]}
            plan = plans.make_plan(self.config, self.registry, METHODS, [truth])
            plan = replace(
                plan, context=lambda target: RankingContext(estimators=estimators(suite, target.id))
            )
            if with_records:
                plan = plans.with_track_records(
                    plan, Results(targets={name: each.result(truth) for name, each in known.items()}), truth
                )
            return assess_all([case for case in self.cases[suite] if case.id in known], plan)[0]

        return {suite: assess(suite) for suite in self.cases}


def print_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"{caption}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
    print()


def summarised(suite: str, outcomes: Sequence[Outcome]) -> Evaluation:
    return summarise(outcomes, METHODS, SUITES[suite][1], 0, {})


def print_ranking(by_molecule: BySuite, by_suite: BySuite, with_records: BySuite) -> None:
    def row(suite: str) -> list[object]:
        evaluations = [summarised(suite, each[suite]) for each in (by_molecule, by_suite, with_records)]
        own = [f"{(found := each.methods[METHOD]).pearson:.3f}, {found.loss:.3f}" for each in evaluations]
        first = evaluations[0]
        rivals = {name: each for name, each in {**first.methods, **first.rules}.items() if name != METHOD}
        rivals = {name: each for name, each in rivals.items() if each.targets == len(first.targets)}
        name, best = min(rivals.items(), key=lambda rival: rival[1].loss)
        p = best.p_values["loss"]
        return [
            suite,
            len(first.targets),
            *own,
            f"{name}: {best.loss:.3f} (p = {p:.2f})",
            rivals["a random pick"].loss,
        ]

    headings = [
        "Suite",
        "Targets",
        "Molecule left out",
        "Suite left out",
        "With track records",
        "Least loss of a simple rule",
        "Random",
    ]
    print_table(
        "Ranking: Pearson, loss",
        headings,
        [row(suite) for suite in by_molecule if suite != "nanobody-screen"],
    )


def print_intervals(by_molecule: BySuite, by_suite: BySuite) -> None:
    rows = []
    for suite, outcomes in by_molecule.items():
        for measure, check in check_estimates(outcomes).intervals.items():
            unseen = check_estimates(by_suite[suite]).intervals.get(measure)
            coverage = ", ".join(f"{share:.0%}" for share in check.coverage.values())
            rows.append(
                [
                    suite,
                    measure,
                    check.error,
                    coverage,
                    f"{check.width[90]:.2f}",
                    f"{unseen.coverage[90]:.0%}" if unseen else "no fit",
                ]
            )
    headings = [
        "Suite",
        "Measure",
        "Mean error",
        "Inside the 90, 95 and 99% intervals",
        "Width of the 90%",
        "Inside it, suite left out",
    ]
    print_table("Expected accuracy", headings, rows)


def print_probabilities(by_molecule: BySuite, by_suite: BySuite) -> None:
    def checks(*suites: str) -> list:
        return [
            check_estimates([one for suite in suites for one in each[suite]]).probability
            for each in (by_molecule, by_suite)
        ]

    groups = {suite: checks(suite) for suite in by_molecule if checks(suite)[0]}
    groups["The 71: " + ", ".join(BRIER_SUITES)] = together = checks(*BRIER_SUITES)
    rows = [[name, seen.targets, seen.brier, unseen.brier] for name, (seen, unseen) in groups.items()]
    print_table("Brier score", ["Suite", "Targets", "Molecule left out", "Suite left out"], rows)
    rows = [
        [
            f"{each.low} to {each.high}",
            each.models,
            each.targets,
            f"{each.probability:.0%}",
            f"{each.right:.0%}",
        ]
        for each in together[0].reliability
    ]
    print_table("Reliability on the 71", ["Probability", "Models", "Targets", "Mean given", "Right"], rows)


def print_by_what_is_known(study: Study, folds: Fits) -> None:
    """The same models with some of their scores hidden, or each on its own."""

    def brier(suite: str, outcome: Outcome, known: Sequence[str]) -> float:
        points, estimators = outcome.observations.interfaces, folds(suite, outcome.target)
        own = {
            name: values * (1 if name in known else np.nan)
            for name, values in points.evidence.own_scores.items()
        }
        evidence = replace(points.evidence, own_scores=own)
        if AGREEMENT in known:
            probabilities = evidence.estimates(estimators).probability
        else:
            terms, count = evidence.terms(estimators), len(points.is_right)
            terms[AGREEMENT] *= np.nan
            nobody = Jury(np.ones(count), np.full(count, np.nan), 1)
            probabilities = estimate_before(nobody, terms, estimators).probability
        return float(np.nanmean((probabilities - points.is_right) ** 2))

    choices = [(AGREEMENT, IPTM), (AGREEMENT, PLDDT), (AGREEMENT,), (IPTM,), (PLDDT,), ()]
    targets = [(suite, each) for suite in BRIER_SUITES for each in study.outcomes[suite]]
    rows = [[key_of(known), fmean(brier(*each, known) for each in targets)] for known in choices]
    print_table("Brier score on the 71, by what is known", ["Known", "Molecule left out"], rows)


def print_by_kind(study: Study, folds: Fits) -> None:
    """On every pool's parts, as `observe` cuts them."""
    by_kind = defaultdict(list)
    for suite, outcomes in study.outcomes.items():
        for outcome in outcomes:
            for points in outcome.observations.folds:
                accuracy = folds(suite, outcome.target).accuracy[points.kind]
                values = accuracy.curve.at({SCORE: stretched(points.scores)})
                low, high = accuracy.spread.intervals(values)[90].T
                is_inside = (low <= points.truth) & (points.truth <= high)
                by_kind[points.kind].append(
                    np.mean([np.abs(values - points.truth), is_inside, high - low], axis=1)
                )
    rows = [
        [kind, len(pools), error, f"{inside:.0%}", f"{width:.2f}"]
        for kind, pools in sorted(by_kind.items())
        for error, inside, width in [np.mean(pools, axis=0).tolist()]
    ]
    print_table(
        "Expected accuracy by kind of pool",
        ["Kind", "Pools", "Mean error", "Inside the 90% interval", "Width"],
        rows,
    )


def print_residues(by_molecule: BySuite, by_suite: BySuite) -> None:
    def cell(check: ResidueCheck, rule: str) -> str:
        return f"{found.pearson:.3f}, {found.error:.3f}" if (found := check.rules.get(rule)) else ""

    rows = []
    for suite, outcomes in by_molecule.items():
        for seen, unseen in zip(check_residues(outcomes), check_residues(by_suite[suite]), strict=True):
            cells = cell(seen, EXPECTED), cell(unseen, EXPECTED), *(cell(seen, rule) for rule in BASELINES)
            rows.append([suite, seen.models, seen.targets, *cells])
    headings = ["Suite", "Models", "Targets", "Molecule left out", "Suite left out", *BASELINES]
    print_table("Residues: Pearson, mean error", headings, rows)


def open_study(stack: ExitStack) -> Study:
    config, folder = (
        Config(data=Path(stack.enter_context(TemporaryDirectory()))),
        Path(stack.enter_context(TemporaryDirectory())),
    )
    engine = Engine(Registry(), stack.enter_context(closing(Threads())))
    opened = {
        suite: stack.enter_context(open_season(unpack(suite, folder), engine, config.limits))
        for suite in SUITES
    }
    # Each pool is read, and its pairs compared, once for all passes.
    cases = {suite: [replace(case, load=cache(case.load)) for case in some] for suite, some in opened.items()}
    plan = calibration_plan(config, engine.registry, selcon=False)
    outcomes = {}
    for suite, some in cases.items():
        outcomes[suite], skipped = assess_all(some, plan)
        if not outcomes[suite]:
            raise SystemExit(f"No target of {suite} could be evaluated: {skipped}")
    return Study(config, engine.registry, cases, outcomes, tables())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the shipped profile")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        study = open_study(stack)
        if arguments.write:
            with_jscores = [each for suite in JSCORE_SUITES for each in study.outcomes[suite]]
            write_json_file(
                SHIPPED, fit_profile(with_jscores, [], study.config, FITTED_ON, study.fit(lambda *_: True))
            )
        folds = study.by_molecule()
        by_molecule, by_suite = study.assess(folds), study.assess(study.by_suite())
        print_ranking(by_molecule, by_suite, study.assess(folds, with_records=True))
        print_probabilities(by_molecule, by_suite)
        print_by_what_is_known(study, folds)
        print_intervals(by_molecule, by_suite)
        print_by_kind(study, folds)

        print_residues(by_molecule, by_suite)


if __name__ == "__main__":
    main()
