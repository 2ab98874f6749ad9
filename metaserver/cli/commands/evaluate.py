from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from metaserver.cli.evaluation_output import print_evaluation
from metaserver.cli.output import note, print_json
from metaserver.cli.seasons import assess_season, engine_for
from metaserver.cli.settings import (
    EXISTING_PATH,
    config_option,
    data_option,
    plugins_option,
    read_config,
    threads_option,
)


@click.command()
@click.argument("season", metavar="SEASON_FOLDER", type=EXISTING_PATH)
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help="Repeatable; all by default. The others are tested against the first.",
)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
@click.option(
    "--report",
    metavar="FILE.html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Also write all analyses and plots to one HTML file.",
)
@click.option("--truth", metavar="NAME", default="gdt-ts", show_default=True, help="Any similarity.")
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
    form: str,
    report: Path | None,
    truth: str,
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
    """
    from pydantic_core import to_jsonable_python

    from metaserver.evaluation import plans
    from metaserver.evaluation.cases import open_season
    from metaserver.evaluation.summary import summarise
    from metaserver.scoring.calibration.track_records import stored_results

    config = read_config(config_file, data, plugin_folder, scoring={"threads": threads})
    with engine_for(config) as engine:
        names = list(dict.fromkeys(methods)) or plans.all_methods(config, engine.registry)
        jury = full or form == "json" or bool(report)
        plan = plans.make_plan(config, engine.registry, names, [truth], jury=jury)
        with open_season(season, engine, config.limits) as cases:
            qa_files, remarks = plans.read_qa_files(qa, cases)
            plan = replace(plan, qa_files=qa_files)
            if track_records:
                results = stored_results(config.data).adding(plans.season_results(cases, plan))
                plan = plans.with_track_records(plan, results)
                remarks.append("Each target was ranked with track records from other molecules.")
            outcomes, skipped = assess_season([season], cases, plan)
    remarks += plans.cautions(config, [each.target for each in outcomes])
    for remark in remarks:
        note(remark)
    evaluation = summarise(outcomes, names, truth, config.evaluation.bad_below, skipped, remarks)
    if form == "json":
        print_json(to_jsonable_python(evaluation))
    else:
        print_evaluation(evaluation, in_full=full)
    if report:
        from metaserver.web.evaluation_view import report_html

        report.write_text(report_html(evaluation, outcomes, season.resolve().name), encoding="utf-8")
        note(f"Wrote {report}")
