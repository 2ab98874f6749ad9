"""The analyses of the 3D-Jury paper. They need natives, as tables lack MaxSub and the correct residues."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metaserver.evaluation.matching import Values
from metaserver.evaluation.outcome import CORRECT, MAXSUB, Outcome
from metaserver.evaluation.regression import Points, fit_regression
from metaserver.evaluation.statistics import mean, pearson, pick
from metaserver.scoring.calibration.profile import Regression

MODES = ("3j1a", "3jaa", "3j1c", "3jac")
ONLINE_MODE = MODES[0]  # the one that the paper's tables are about
MAXSUB_SCALE = 10  # as in the paper
MOST_FALSE_POSITIVES = 10
FEWEST_TARGETS = 2
JSCORE_RANGES = {"LM1": (1e-9, None), "LM2": (30, 100)}  # every Jscore above 0, and those of hard targets


@dataclass(frozen=True)
class Selection:
    """The paper's Table 1: does 3D-Jury choose among a server's models better than the server?"""

    server: str
    targets: int
    ns: int  # targets where the server chose better
    nj: int  # targets where 3D-Jury did
    improvable: int
    q: float | None  # percent
    q_max: float | None


@dataclass(frozen=True)
class Reliability:
    """The paper's Table 2: does a score tell a server's good models from its bad ones?"""

    server: str
    targets: int
    tp_jury: float  # mean true positives by Jscore
    j0: float | None
    tp_j0: int
    own_targets: int  # those where the server gave a score of its own
    tp_jury_there: float | None  # on those targets, so that it compares with `tp_own`
    tp_own: float | None
    own_sign: int  # -1 if its score anti-correlates with quality, and was flipped
    curve_jury: list[int]  # true positives at 0 to 10 false positives, on those targets if there are any
    curve_own: list[int] | None


@dataclass(frozen=True)
class JuryAnalysis:
    targets: int
    bad_below: int  # correct residues
    lines: list[Regression]  # LM1 and LM2, if there are enough points
    summed_maxsub: Mapping[str, float]  # by mode, then "first" and "best"
    selections: list[Selection]
    reliabilities: list[Reliability]


@dataclass(frozen=True)
class ServerModels:
    """One server's models for one target, its first model first."""

    outcome: Outcome
    rows: np.ndarray

    def truth(self, measure: str) -> Values:
        return self.outcome.truth[measure][self.rows]

    def scores(self, mode: str | None) -> Values:
        """The Jscores, or for None the server's own."""
        return (self.outcome.scores[mode] if mode else self.outcome.own_scores)[self.rows]

    def chosen_maxsub(self, mode: str) -> float:
        """Between equal Jscores the server's own order decides."""
        return self.truth(MAXSUB)[pick(self.scores(mode), self.truth(MAXSUB)) or 0]


def analyse_jury(outcomes: Sequence[Outcome], bad_below: int) -> JuryAnalysis | None:
    usable = [each for each in outcomes if CORRECT in each.truth and each.scores.keys() >= set(MODES)]
    if not usable:
        return None
    by_server = models_by_server(usable)
    with_choice = {
        server: some
        for server, some in by_server.items()
        if len(some) >= FEWEST_TARGETS and any(len(models.rows) > 1 for models in some)
    }
    selections = [_selection(server, some) for server, some in with_choice.items()]
    reliabilities = [reliability(server, some, ONLINE_MODE, bad_below) for server, some in by_server.items()]
    return JuryAnalysis(
        len(usable),
        bad_below,
        residue_regressions(usable, ONLINE_MODE, tested=False),
        _summed_maxsub([models for some in with_choice.values() for models in some]),
        sorted(selections, key=lambda each: (each.ns - each.nj, each.server)),
        sorted(reliabilities, key=lambda each: (-each.tp_jury, each.server)),
    )


def models_by_server(outcomes: Sequence[Outcome]) -> dict[str, list[ServerModels]]:
    by_server = defaultdict(list)
    for outcome in outcomes:
        for server, rows in outcome.rows_by_server().items():
            by_server[server].append(ServerModels(outcome, rows))
    return by_server


def residue_regressions(outcomes: Sequence[Outcome], mode: str, *, tested: bool) -> list[Regression]:
    points = Points.of(outcomes, mode, CORRECT)
    return [
        line
        for name, span in JSCORE_RANGES.items()
        if (line := fit_regression(name, points, span, tested=tested))
    ]


def improvement(chosen: float, first: float) -> float | None:
    """The paper's Q%, from two sums of MaxSub."""
    return float((chosen / first - 1) * 100) if first else None


def true_positives(scores: Values, good: np.ndarray) -> list[int]:
    """Good models seen before the first bad one, the second, and so on. No threshold splits a tie."""
    in_order = good[np.lexsort((good, -scores))]
    before_bad = np.cumsum(in_order)[~in_order].tolist()
    return (before_bad + [int(good.sum())] * (MOST_FALSE_POSITIVES + 1))[: MOST_FALSE_POSITIVES + 1]


def reliability(server: str, by_target: Sequence[ServerModels], mode: str, bad_below: int) -> Reliability:
    def curve(some: Sequence[ServerModels], by: str | None, sign: int = 1) -> list[int]:
        scores, correct = _top_models(some, by, sign)
        return true_positives(scores, correct >= bad_below) if some else []

    all_own = np.concatenate([models.scores(None) for models in by_target])
    all_correct = np.concatenate([models.truth(CORRECT) for models in by_target])
    sign = -1 if (pearson(all_own, all_correct) or 0) < 0 else 1
    with_own = [models for models in by_target if not np.isnan(models.scores(None)).all()]
    by_jury, by_jury_there = curve(by_target, mode), curve(with_own, mode)
    by_own = curve(with_own, None, sign)
    jscores, _ = _top_models(by_target, mode, 1)
    return Reliability(
        server=server,
        targets=len(by_target),
        tp_jury=float(np.mean(by_jury)),
        j0=float(np.sort(jscores)[-by_jury[0]]) if by_jury[0] else None,
        tp_j0=by_jury[0],
        own_targets=len(with_own),
        tp_jury_there=mean(by_jury_there),
        tp_own=mean(by_own),
        own_sign=sign,
        curve_jury=by_jury_there or by_jury,
        curve_own=by_own or None,
    )


def _top_models(by_target: Sequence[ServerModels], mode: str | None, sign: int) -> Values:
    """(2, targets) the score and the correct residues of the top-scored model."""
    tops = []
    for models in by_target:
        scores, correct = sign * models.scores(mode), models.truth(CORRECT)
        if (top := pick(scores, correct)) is not None:
            tops.append((scores[top], correct[top]))
    return np.reshape(tops, (-1, 2)).T


def _choices(by_target: Sequence[ServerModels], mode: str) -> Values:
    """(3, targets) the MaxSub of the first model, of 3D-Jury's choice and of the best model."""
    rows = [(each.truth(MAXSUB)[0], each.chosen_maxsub(mode), each.truth(MAXSUB).max()) for each in by_target]
    return np.transpose(rows)


def _selection(server: str, by_target: Sequence[ServerModels]) -> Selection:
    first, chosen, best = _choices(by_target, ONLINE_MODE)
    return Selection(
        server=server,
        targets=len(by_target),
        ns=int((first > chosen).sum()),
        nj=int((chosen > first).sum()),
        improvable=int((best > first).sum()),
        q=improvement(chosen.sum(), first.sum()),
        q_max=improvement(best.sum(), first.sum()),
    )


def _summed_maxsub(by_target: Sequence[ServerModels]) -> dict[str, float]:
    if not by_target:
        return {}
    sums = {mode: (MAXSUB_SCALE * _choices(by_target, mode).sum(axis=1)).tolist() for mode in MODES}
    first, _, best = sums[ONLINE_MODE]
    return {mode: chosen for mode, (_, chosen, _) in sums.items()} | {"first": first, "best": best}
