"""The verdict on a ranking's leader, whichever method chose it."""

from __future__ import annotations

from dataclasses import replace

from metaserver.scoring.estimates.calibrated import calibrated
from metaserver.scoring.estimates.interfaces import interface_estimates
from metaserver.scoring.estimates.wording import LIKELY, PoolVerdict, verdict_in_words
from metaserver.scoring.ranking import Ranking
from metaserver.wording import some_of


def verdict_on(ranking: Ranking) -> PoolVerdict | None:
    """None without a leader. Of several interfaces it names the doubtful ones, so it may compare pairs."""
    if not ranking.scored:
        return None
    default, (leader,) = calibrated(ranking, ranking.scored[:1])
    if not default.scored:
        return None
    verdict = verdict_in_words(default, leader)
    if verdict.level != "right" and (doubtful := doubtful_interfaces(ranking)):
        return replace(verdict, reason=f"{verdict.reason}. In doubt: {some_of(doubtful, 4)}")
    return verdict


def doubtful_interfaces(ranking: Ranking) -> list[str]:
    """Those of the leader, if it has several, the least likely first: such as `A:C (0.04)`."""
    (interfaces,), chains = interface_estimates(ranking, ranking.scored[:1]), ranking.pool.target.chains
    doubtful = [each for each in interfaces if round(each.probability, 2) < LIKELY and len(interfaces) > 1]
    return [
        f"{':'.join(chains[side[0]].id for side in each.sides)} ({each.probability:.2f})"
        for each in sorted(doubtful, key=lambda each: each.probability)
    ]
