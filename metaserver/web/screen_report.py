"""A screen's results as one page, to send to a colleague."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from metaserver.scoring.ranking import Ranking
from metaserver.screening.run import Screen
from metaserver.store.records import now
from metaserver.web.report import data_url
from metaserver.web.templating import standalone
from metaserver.web.views.chain_map import likelihood
from metaserver.web.views.pae import PaePlot, pae_plot
from metaserver.web.views.pictures import BackboneFile, backbones
from metaserver.web.views.screen_grid import bait_by_prey

LEADERS = 12


@dataclass(frozen=True)
class Pictures:
    backbone: BackboneFile
    chains: list[tuple[str, int]]  # names and lengths
    pae: PaePlot | None


def screen_report(screen: Screen) -> str:
    """It ranks the leading targets again, for their models."""
    drawn = dict(screen.summaries((row.target for row in screen.rows[:LEADERS]), _pictures, "Drawing"))
    leaders = [row for row in screen.rows[:LEADERS] if row.target in drawn]
    return standalone(
        "screen_report.html",
        screen=screen,
        verdicts=Counter(likelihood(row.probability) for row in screen if row.probability is not None),
        grid=bait_by_prey(screen.rows),
        places={row.target: place for place, row in enumerate(screen, 1)},
        leaders=leaders,
        has_pae={name for name, pictures in drawn.items() if pictures.pae},
        source=data_url([drawn[row.target] for row in leaders]),
        written=now(),
    )


def _pictures(ranking: Ranking) -> Pictures:
    best, pool = ranking.scored[0], ranking.pool.whole
    chains = [(chain.id, len(chain.sequence)) for chain in pool.target.chains]
    plot = pae_plot(pool.engine, pool.models[best.position], pool.target)
    return Pictures(backbones(ranking, [best])[0], chains, plot)
