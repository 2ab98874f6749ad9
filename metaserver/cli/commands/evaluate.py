from __future__ import annotations

from pathlib import Path

import click

from metaserver.cli.evaluation_output import print_evaluation
from metaserver.cli.output import format_option, note, print_json
from metaserver.cli.parameters import parameters_by_method, set_option
from metaserver.cli.seasons import evaluating_bar, explaining_skips, note_skipped
from metaserver.cli.settings import (
    EXISTING_PATH,
    command_engine,
    config_option,
    data_option,
    plugins_option,
    read_config,
    threads_option,
)
from metaserver.errors import InputError


@click.command()
@click.argument("season", metavar="SEASON_FOLDER", type=EXISTING_PATH)
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help="Repeatable; all by default. The others are tested against the first.",
)
@set_option
@format_option("table", "json")
@click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write all analyses and plots to one HTML file.",
)
@click.option(
    "--table",
    metavar="FILE.tsv",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write a row for each model, with every score and the truth. A .csv is written as CSV.",
)
@click.option("--truth", metavar="NAME", help="Any similarity.  [default: gdt-ts; tm-score for RNA]")
@click.option(
    "--qa", multiple=True, type=EXISTING_PATH, help="Other groups' CASP QA files, or a folder of them."
)
@click.option("--full", is_flag=True, help="Print every server, and the 3D-Jury paper's analyses too.")
@click.option("--track-records", is_flag=True, help="Rank with track records from the other targets.")
@threads_option
@config_option
@data_option
@plugins_option
def evaluate(
    season: Path,
    methods: tuple[str, ...],
    settings: tuple[str, ...],
    output: str,
    report: Path | None,
    table: Path | None,
    truth: str | None,
    qa: tuple[Path, ...],
    full: bool,
    track_records: bool,
    threads: int | None,
    config_file: Path | None,
    data: Path | None,
    plugin_folder: Path | None,
) -> None:
    """Measure how well methods rank models whose truth is known.

    SEASON_FOLDER holds a folder for each target, with models/ or models.tar.gz, and labels.tsv or
    native.pdb. It may be an archive of such folders, or a daemon's data folder.

    JSON has the fields of Python's `SeasonEvaluation`. In `--table`, the truth's column starts with `true:`,
    those of single-model scores with `single:`, and those of other groups with `qa:`.
    """
    from pydantic_core import to_jsonable_python

    from metaserver.evaluation import plans, season_evaluation
    from metaserver.export.tables import delimited

    for file in filter(None, (table, report)):
        if not file.parent.is_dir():
            raise InputError(f"{file}: there is no folder {file.parent}")
    config = read_config(config_file, data, plugin_folder)
    engine = command_engine(config, threads)
    names = methods or plans.all_methods(config, engine.registry)
    with explaining_skips():
        evaluation = season_evaluation.evaluate(
            season,
            names,
            parameters=parameters_by_method(engine.registry, names, settings),
            truth=truth,
            qa=qa,
            track_records=track_records,
            jury=full or output == "json" or bool(report),
            single_model_scores=bool(table),
            config=config,
            engine=engine,
            bar=evaluating_bar,
        )
    note_skipped(evaluation.skipped)
    for remark in evaluation.notes:
        note(remark)
    if output == "json":
        print_json(to_jsonable_python(evaluation, exclude={"outcomes"}))
    else:
        print_evaluation(evaluation, in_full=full)
    if table:
        table.write_text(delimited(evaluation.rows, "," if table.suffix.lower() == ".csv" else "\t"), "utf-8")
        note(f"Wrote {table}")
    if report:
        from metaserver.web.evaluation_view import report_html

        report.write_text(
            report_html(evaluation, evaluation.outcomes, season.resolve().name), encoding="utf-8"
        )
        note(f"Wrote {report}")
