"""What the `rank` command prints and writes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from metaserver.cli.output import note, print_json, print_table, progress_bar
from metaserver.export.casp import Header
from metaserver.export.tables import delimited, ranking_rows
from metaserver.local_pool import LocalPool
from metaserver.scoring.clusters import cluster
from metaserver.scoring.ranking import Entry, Ranking

EXPORTED_MODELS = 5


def print_rows(
    local: LocalPool,
    rankings: Sequence[Ranking],
    output: str,
    with_clusters: bool,
    picked: Sequence[Entry] | None,
) -> None:
    first, rows = rankings[0], ranking_rows(rankings)
    if with_clusters:
        clustering = cluster(first)
        labels = {
            entry.name: label for entry, label in zip(clustering.entries, clustering.labels, strict=True)
        }
        rows = [row | {"cluster": labels.get(row["model"])} for row in rows]
    if picked:
        by_name = {row["model"]: row for row in rows}
        rows = [by_name[entry.name] for entry in picked]

    if output == "table":
        print_table(rows)
    elif output == "json":
        method = first.choice.method
        print_json(
            {
                "target": local.target.id,
                "residues": first.pool.target.length,
                "range": first.pool.region and first.pool.region.name,
                "sample": first.sample,
                "methods": {
                    each.choice.method: {"parameters": each.choice.parameters, "notes": each.notes}
                    for each in rankings
                },
                "models": [row | {"score": row[method]} for row in rows],
                "receipts": [asdict(receipt) for receipt in local.receipts],
            }
        )
    else:
        click.echo(delimited(rows, "\t" if output == "tsv" else ","), nl=False)


def print_casp(ranking: Ranking, output: str, qmode: int) -> None:
    from metaserver.export.qa import Style, qa_text
    from metaserver.export.ts import ts_answer

    header = Header(ranking.pool.target.id)
    with progress_bar("Comparing residues") as progress:
        text = (
            ts_answer(ranking, header).text()
            if output == "casp-ts"
            else qa_text(ranking, header, Style(mode=qmode), progress=progress)
        )
    click.echo(text, nl=False)


def print_notes(local: LocalPool, rankings: Sequence[Ranking], explain: bool) -> None:
    """A note that several methods share is printed once."""
    methods: dict[str, list[str]] = {}
    for ranking in rankings:
        for text in ranking.notes:
            methods.setdefault(text, []).append(ranking.choice.method)
    for text, names in methods.items():
        note(f"{', '.join(names)}: {text}")


def export_models(ranking: Ranking, picked: Sequence[Entry] | None, folder: Path) -> None:
    from metaserver.export.structures import as_file, with_confidence

    entries = picked or ranking.scored[:EXPORTED_MODELS]
    folder.mkdir(parents=True, exist_ok=True)
    structures = with_confidence(ranking, entries, superposed=True)
    for place, (entry, structure) in enumerate(zip(entries, structures, strict=True), 1):
        suffix, text = as_file([structure])
        name = re.sub(r"[^\w.+-]", "_", entry.name)[-200:]
        file = folder / f"{place}_{name}{suffix}"
        file.write_text(text, encoding="utf-8")
        note(f"Wrote {file}")


def write_report(local: LocalPool, rankings: Sequence[Ranking], file: Path) -> None:
    from metaserver.report import target_report

    file.write_text(target_report(rankings, local.receipts), encoding="utf-8")
    note(f"Wrote {file}")
