"""What the `rank` command prints and writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from metaserver.cli.output import note, print_json, print_table, progress_bar
from metaserver.export.casp import Header
from metaserver.export.tables import Row, delimited, ranking_rows
from metaserver.local_pool import LocalPool
from metaserver.scoring.analysis.clusters import cluster
from metaserver.scoring.analysis.lead import assess_lead
from metaserver.scoring.estimates.accuracy import Estimate
from metaserver.scoring.estimates.expectations import Expectation, expectations
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.wording import some_of


def print_rows(
    local: LocalPool,
    rankings: Sequence[Ranking],
    output: str,
    with_clusters: bool,
    picked: Sequence[Entry] | None,
) -> None:
    first, rows = rankings[0], ranking_rows(rankings)
    if output in ("table", "json"):  # TSV and CSV keep to one column for each method
        expected = expectations(first, local.config)
        columns = _as_text if output == "table" else _as_data
        rows = [
            row | columns(expected.get(entry.position))
            for row, entry in zip(rows, first.entries, strict=True)
        ]
    if with_clusters:
        labels = _cluster_labels(first)
        rows = [row | {"cluster": labels.get(row["model"])} for row in rows]
    if picked:
        by_name = {row["model"]: row for row in rows}
        rows = [by_name[entry.name] for entry in picked]

    if output == "table":
        print_table(rows)
    elif output == "json":
        method = first.spec.method
        print_json(
            {
                "target": local.target.id,
                "residues": first.pool.target.length,
                "range": (first.pool.region and first.pool.region.name) or None,
                "sample": first.sample,
                "methods": {
                    each.spec.method: {"parameters": each.spec.parameters, "notes": each.notes}
                    for each in rankings
                },
                "models": [row | {"score": row[method]} for row in rows],
                "sources": [asdict(source) for source in local.sources],
                "receipts": [asdict(receipt) for receipt in local.receipts],
            }
        )
    else:
        click.echo(delimited(rows, "\t" if output == "tsv" else ","), nl=False)


def print_qa(ranking: Ranking, qmode: int) -> None:
    from metaserver.export.qa import Style, qa_text

    with progress_bar("Comparing residues") as progress:
        text = qa_text(ranking, Header(ranking.pool.target.id), Style(mode=qmode), progress=progress)
    click.echo(text, nl=False)


def print_ts(ranking: Ranking, count: int | None) -> None:
    from metaserver.export.ts import MODELS, ts_answer

    click.echo(ts_answer(ranking, Header(ranking.pool.target.id), count or MODELS).text(), nl=False)


def print_notes(rankings: Sequence[Ranking]) -> None:
    """A note that several methods share is printed once."""
    methods: dict[str, list[str]] = {}
    for ranking in rankings:
        for text in ranking.notes:
            methods.setdefault(text, []).append(ranking.spec.method)
    for text, names in methods.items():
        note(f"{', '.join(names)}: {text}")


def print_lead(ranking: Ranking) -> None:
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


def _cluster_labels(ranking: Ranking) -> dict[str, int]:
    clustering = cluster(ranking)
    if len(clustering.entries) < len(ranking.scored):
        note(f"In a sampled ranking only the best {len(clustering.entries)} models are clustered.")
    return {entry.name: label for entry, label in zip(clustering.entries, clustering.labels, strict=True)}


def _as_data(expectation: Expectation | None) -> Row:
    return {"expected": asdict(expectation) if expectation else None}


def _as_text(expectation: Expectation | None) -> Row:
    if expectation is None:
        return {}
    row: Row = {}
    if expectation.gdt_ts:
        row |= _estimate_cells("GDT_TS", expectation.gdt_ts, 2, [90])
    if expectation.correct_residues:
        row |= _estimate_cells("correct residues", expectation.correct_residues, 0, [90, 95, 99])
    if expectation.clears_j0 is not None:
        row["clears J0"] = "yes" if expectation.clears_j0 else "no"
    return row


def _estimate_cells(label: str, estimate: Estimate, decimals: int, levels: Sequence[int]) -> Row:
    """The value with its first prediction interval, then a column for each wider one."""

    def interval(level: int) -> str:
        return "-".join(f"{bound:.{decimals}f}" for bound in estimate.intervals[level])

    first, *wider = levels
    cells = {f"expected {label} ({first}%)": f"{estimate.value:.{decimals}f} ({interval(first)})"}
    return cells | {f"{level}%": interval(level) for level in wider}
