from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metaserver.cli.output import note, print_json, print_table
from metaserver.cli.seasons import assess_season, engine_for, threads_option
from metaserver.cli.settings import EXISTING_PATH, config_option, data_option, plugins_option, read_config

if TYPE_CHECKING:
    from metaserver.evaluation.jury import JuryAnalysis
    from metaserver.evaluation.rankers import MethodSummary
    from metaserver.evaluation.summary import Evaluation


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
@click.option("--qa", multiple=True, type=EXISTING_PATH, help="Rivals' CASP QA files, or a folder of them.")
@click.option("--jury", is_flag=True, help="Add the 3D-Jury paper's analyses, as a report does.")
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
    jury: bool,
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

    config = read_config(config_file, data, plugin_folder, scoring={"threads": threads})
    with engine_for(config) as engine:
        names = list(dict.fromkeys(methods)) or plans.all_methods(config, engine.registry)
        plan = plans.make_plan(config, engine.registry, names, [truth], jury=jury or bool(report))
        with open_season(season, engine, config.limits) as cases:
            submissions, remarks = plans.read_submissions(qa, cases)
            plan = replace(plan, submissions=submissions)
            if track_records:
                plan = plans.with_track_records(plan, plans.season_results(cases, plan))
            outcomes, skipped = assess_season([season], cases, plan)
    remarks += plans.cautions(config, outcomes, track_records)
    for remark in remarks:
        note(remark)
    evaluation = summarise(outcomes, names, truth, config.evaluation.bad_below, skipped, remarks)
    if form == "json":
        print_json(to_jsonable_python(evaluation))
    else:
        _print_tables(evaluation)
    if report:
        from metaserver.web.evaluation_view import report_html

        report.write_text(report_html(evaluation, outcomes, season.resolve().name), encoding="utf-8")
        note(f"Wrote {report}")


def _print_tables(evaluation: Evaluation) -> None:
    print_table([_method_row(name, summary) for name, summary in evaluation.methods.items()], decimals=3)
    first = next(iter(evaluation.methods))
    note(
        f"Means over targets, against {evaluation.truth}, with 95% intervals; p: paired t-test with {first}."
    )
    if evaluation.jury:
        _print_jury(evaluation.jury)


def _method_row(name: str, summary: MethodSummary) -> dict[str, Any]:
    def interval(statistic: str) -> str | None:
        ends = summary.intervals[statistic]
        return "{:.3f} to {:.3f}".format(*ends) if ends else None

    return {
        "method": name,
        "targets": summary.targets,
        "pearson": summary.pearson,
        "pearson 95%": interval("pearson"),
        "pearson p": summary.p_values["pearson"],
        "spearman": summary.spearman,
        "loss": summary.loss,
        "loss 95%": interval("loss"),
        "loss p": summary.p_values["loss"],
    }


def _print_jury(jury: JuryAnalysis) -> None:
    shown = {"name", "models", "correlation", "intercept", "slope", "residual_error"}
    tables = (
        [line.model_dump(include=shown) for line in jury.lines],
        [{"choice": choice, "summed_maxsub": total} for choice, total in jury.summed_maxsub.items()],
        [asdict(selection) for selection in jury.selections],
        [
            {key: value for key, value in asdict(each).items() if not key.startswith("curve")}
            for each in jury.reliabilities
        ],
    )
    for rows in filter(None, tables):
        click.echo()
        print_table(rows, decimals=2)
