"""What is remembered of a ranking: a line for the season board, and the leaders over time."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from heapq import nsmallest
from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np

from metaserver.config.root import Config
from metaserver.contract.consensus import difficulty
from metaserver.errors import PluginFailed
from metaserver.runtime.clock import now
from metaserver.scoring.context import configured_context
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.pool import Needs, Pool
from metaserver.scoring.ranking import Ranking
from metaserver.scoring.sources import family_of
from metaserver.store.layout import PROFILE, TRACK_RECORDS
from metaserver.store.records import Summary
from metaserver.store.target_file import HistoryRow, TargetFile
from metaserver.structures.arrays import Floats

LEADERS_KEPT = 5
LARGE_POOL = 1500  # models. Above it, all pairs are compared only on request.
DIFFICULTY_SAMPLE = 60

_samples: WeakKeyDictionary[Pool, tuple[list[int], Floats]] = WeakKeyDictionary()


def summarise(pool: Pool, ranking: Ranking | None, families: Mapping[str, str], context: str) -> Summary:
    positions = list(pool.names)
    predictions = [pool.models[position].prediction for position in positions]
    facts: dict[str, object] = {
        "subunits": pool.target.subunits,
        "models": len(positions),
        "pool_digest": pool_digest(pool),
        "context_digest": context,
        "servers": sorted({each.server for each in predictions}),
        "sources": sorted({family_of(each, families) for each in predictions}),
    }
    if ranking and ranking.scored:
        leader = ranking.scored[0]
        facts |= {
            "method": ranking.spec.method,
            "leader": leader.name,
            "leader_number": leader.model.prediction.number,
            "leader_score": leader.score,
        }
        if expected := expectations(ranking, entries=[leader]).get(leader.position):
            facts |= {
                "leader_expected_gdt_ts": expected.gdt_ts and expected.gdt_ts.value,
                "leader_expected_tm_score": expected.tm_score and expected.tm_score.value,
                "leader_probability": expected.probability,
            }
        if leader.model.confidence is not None:
            facts["leader_confidence"] = float(np.nanmean(leader.model.confidence))
    with suppress(PluginFailed):
        # The classes were made for proteins.
        if not pool.target.is_mostly_nucleic and len(gdt_ts := _pair_gdt_ts(pool)) > 1:
            level, mean = difficulty(gdt_ts, np.arange(len(gdt_ts)))
            facts |= {"difficulty": level, "mean_pair_gdt_ts": mean}
    return Summary.model_validate(facts)


def _pair_gdt_ts(pool: Pool) -> Floats:
    """What is known so far. Of a large pool, that of a random sample, which an arrival seldom changes."""
    if len(pool.names) <= LARGE_POOL:
        return pool.matrix("gdt-ts", pool.ready(Needs(("gdt-ts",))))
    models = nsmallest(
        DIFFICULTY_SAMPLE, map(pool.models.__getitem__, pool.names), key=attrgetter("fingerprint")
    )
    drawn = [model.fingerprint for model in models]
    if pool not in _samples or _samples[pool][0] != drawn:
        _samples[pool] = drawn, pool.engine.compare(pool.target, models, models, ["gdt-ts"])["gdt-ts"]
    return _samples[pool][1]


def pool_digest(pool: Pool) -> str:
    predictions = [pool.models[position].prediction for position in pool.names]
    models = sorted(
        (each.digest, each.server, repr(each.reported) + each.given_source) for each in predictions
    )
    return hashlib.sha256(repr((pool.target.subunits, models)).encode()).hexdigest()[:16]


def context_digest(config: Config) -> str:
    """Of all that a ranking depends on apart from its pool."""
    settings = config.scoring.method, configured_context(config)
    learnt = []
    for name in (PROFILE, TRACK_RECORDS):
        with suppress(OSError):
            learnt.append((config.data / name).read_bytes())
    return hashlib.sha256(repr((settings, learnt)).encode()).hexdigest()[:16]


def record_leaders(file: TargetFile, ranking: Ranking) -> None:
    leaders = [(entry.model.prediction.number, entry.score or 0.0) for entry in ranking.scored[:LEADERS_KEPT]]
    row = HistoryRow(now(), ranking.spec.method, len(ranking.scored), leaders)
    is_news = all((last.models, last.leaders) != (row.models, leaders) for last in file.history(last=1))
    if leaders and is_news:
        file.add_history(row)
