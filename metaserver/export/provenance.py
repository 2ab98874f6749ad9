"""How a ranking was made, in the words that its files carry."""

from __future__ import annotations

from metaserver.scoring.ranking import Ranking
from metaserver.wording import count


def provenance(ranking: Ranking) -> list[str]:
    """Sentences on its method, range and jury, and a warning first if scoring is unfinished."""
    spec, region = ranking.spec, ranking.pool.region
    settings = "; ".join(
        f"{name} = {', '.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        for name, value in spec.parameters.items()
        if value not in (None, (), []) and name != "servers"
    )
    method = f"{spec.method} ({settings})" if settings else spec.method
    return [
        *unfinished(ranking),
        f"Ranked by {method} on {region.description if region else 'the whole target'}.",
        f"Jury: {_jury(ranking)}.",
    ]


def unfinished(ranking: Ranking) -> list[str]:
    """One sentence, or none."""
    if not ranking.pending_pairs or (ranking.sample and not ranking.is_sampled_by_default):
        return []
    total = count(max(len(ranking.pool.names), len(ranking.entries)), "model")
    return [f"UNFINISHED: {ranking.spec.method} has scored {len(ranking.entries):,} of {total} so far."]


def _jury(ranking: Ranking) -> str:
    references = [entry for entry in ranking.entries if entry.weight > 0]
    servers = sorted({entry.server for entry in references}, key=str.lower)
    is_everyone = len(servers) > 3 and {entry.server for entry in ranking.entries} == set(servers)
    names = f"all {len(servers)} servers" if is_everyone else ", ".join(servers) or "no server"
    sample = f", through a sample of {len(ranking.compared)}" if ranking.sample else ""
    return f"{count(len(references), 'model')} of {names}{sample}"
