"""What the `rank` command prints and writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np

from metaserver.cli.output import note, print_json, progress_bar
from metaserver.cli.rank_table import print_ranking
from metaserver.export.casp import Header
from metaserver.export.chain_names import own_names, shared_names
from metaserver.export.ranking_table import Columns, lazy_rows, sources_in_words, table_rows
from metaserver.export.tables import Level, delimited_parts
from metaserver.local_pool import LocalPool
from metaserver.scoring.analysis.clusters import Clustering
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.estimates.accuracy import is_calibrated
from metaserver.scoring.estimates.domains import domains, domains_in_words
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.verdicts import verdict_on
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.wording import count, some_of

MOST_POSES_LISTED = 10


def print_rows(
    local: LocalPool,
    rankings: Sequence[Ranking],
    output: str,
    by: Level,
    columns: Columns,
    entries: Sequence[Entry],
) -> None:
    if output == "table":
        print_ranking(rankings, by, columns, entries, local.config)
    elif output == "json":
        print_json(_as_data(local, rankings, by, columns, entries))
    else:
        for part in delimited_parts(
            lazy_rows(rankings, by, columns, entries), "\t" if output == "tsv" else ","
        ):
            click.echo(part, nl=False)
    if by != "model" and (renamed := _with_other_names(rankings[0], entries)):
        note(f"Chains and residues have the names that most models use, unlike in {some_of(renamed)}.")


def print_clusters(ranking: Ranking, clustering: Clustering) -> None:
    """Each binding pose, with who supports it."""
    if not (ranking.pool.region and ranking.pool.region.interface):
        return
    poses = clustering.clusters
    note(f"{count(len(poses), 'binding pose')} of {ranking.pool.region.interface}:")
    largest = sorted(poses[1:], key=lambda pose: -pose.size)[: MOST_POSES_LISTED - 1]
    for pose in sorted([*poses[:1], *largest], key=lambda pose: pose.cluster):
        note(f"  cluster {pose.cluster}: {count(pose.size, 'model')} from {sources_in_words(pose.sources)}")
    if len(poses) > MOST_POSES_LISTED:
        note(f"  and {len(poses) - MOST_POSES_LISTED} that are no larger; --format json lists them all")
    if apart := [entry.name for entry in clustering.apart]:
        note(f"No contact between the sides, so a cluster for each: {some_of(apart)}.")


def print_qa(ranking: Ranking, qmode: int) -> None:
    from metaserver.export.qa import Style, qa_text

    with progress_bar("Comparing residues") as progress:
        text = qa_text(ranking, Header(ranking.pool.target.id), Style(mode=qmode), progress=progress)
    click.echo(text, nl=False)


def print_ts(ranking: Ranking, models: int | None) -> None:
    from metaserver.export.ts import MODELS, ts_answer

    click.echo(ts_answer(ranking, Header(ranking.pool.target.id), models or MODELS).text(), nl=False)


def print_notes(rankings: Sequence[Ranking]) -> None:
    """A note that several methods share is printed once."""
    methods: dict[str, list[str]] = {}
    for ranking in rankings:
        for text in ranking.notes:
            methods.setdefault(text, []).append(ranking.spec.method)
    for text, names in methods.items():
        note(f"{', '.join(names)}: {text}")
    if any(ranking.is_sampled_by_default for ranking in rankings):
        note("--exact compares all pairs instead.")


def print_lead(ranking: Ranking) -> None:
    if not is_calibrated(ranking.spec) and (verdict := verdict_on(ranking)):  # otherwise its notes have it
        note(str(verdict))
    if found := domains(ranking):
        note(f"{domains_in_words(found)} --range ranks on one of them.")
    lead = assess_lead(ranking)
    if lead.near_ties:
        note(f"Nearly tied with the leader: {some_of([entry.name for entry in lead.near_ties])}.")
    if lead.overturned_by:
        server, winner = next(iter(lead.overturned_by.items()))
        others = list(lead.overturned_by)[1:]
        also = f" The leader also changes without {some_of(others)}." if others else ""
        note(f"Without the vote of {server}, {winner.name} would win.{also}")
    elif lead.servers_tried:
        which = (
            "one server"
            if lead.servers_tried == lead.servers
            else f"of the {lead.servers_tried} largest servers"
        )
        note(f"The leader stays first when any {which} loses its vote.")


def write_report(local: LocalPool, rankings: Sequence[Ranking], file: Path) -> None:
    from metaserver.web.report import target_report

    file.write_text(target_report(rankings, local.receipts, local.config), encoding="utf-8")
    note(f"Wrote {file}")


def _as_data(
    local: LocalPool, rankings: Sequence[Ranking], by: Level, columns: Columns, entries: Sequence[Entry]
) -> dict[str, object]:
    first, region = rankings[0], rankings[0].pool.region
    expected = {place: asdict(each) for place, each in expectations(first, local.config, entries).items()}
    rows = zip(table_rows(rankings, "model", columns, entries), entries, strict=True)
    data: dict[str, object] = {
        "target": local.target.id,
        "residues": first.pool.target.length,
        "range": (region and region.name) or None,
        "interface": (region and region.interface) or None,
        "sample": first.sample,
        "verdict": asdict(verdict) if (verdict := verdict_on(first)) else None,
        "domains": list(map(asdict, domains(first))),
        "methods": {
            each.spec.method: {"parameters": each.spec.parameters, "notes": each.notes} for each in rankings
        },
        "models": [
            row | {"expected": expected.get(entry.position), "score": entry.score} for row, entry in rows
        ],
    }
    if by != "model":
        data["rows"] = table_rows(rankings, by, columns, entries)
    if columns.clustering:
        data["clusters"] = list(map(asdict, columns.clustering.clusters))
    return data | {"sources": list(map(asdict, local.sources)), "receipts": list(map(asdict, local.receipts))}


def _with_other_names(ranking: Ranking, entries: Sequence[Entry]) -> list[str]:
    """The models whose own files name a chain or number a residue otherwise than the target does."""
    target = ranking.pool.target
    numbers = np.array([number for number, _ in target.residue_numbers])
    return [
        entry.name
        for entry in entries
        if own_names(entry.model, target) != shared_names(entry.model, target)
        or (entry.model.numbers != numbers)[entry.model.present].any()
    ]
