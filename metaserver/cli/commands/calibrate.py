from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from metaserver.cli.output import note, print_table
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

if TYPE_CHECKING:
    from metaserver.evaluation.selcon_fit import ClassFit
    from metaserver.scoring.calibration.profile import Regression


@click.command()
@click.argument("seasons", metavar="SEASON_FOLDER...", nargs=-1, required=True, type=EXISTING_PATH)
@click.option("--selcon/--no-selcon", default=True, show_default=True, help="Fit SelCon's parameters too.")
@click.option(
    "--fitted-on", metavar="TEXT", help="What the profile says of its data; by default the folders."
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write it here, and not to profile.json in the data folder, where it takes effect.",
)
@threads_option
@config_option
@data_option
@plugins_option
def calibrate(
    seasons: tuple[Path, ...],
    selcon: bool,
    fitted_on: str | None,
    output: Path | None,
    threads: int | None,
    config_file: Path | None,
    data: Path | None,
    plugin_folder: Path | None,
) -> None:
    """Fit what scores mean, and SelCon's parameters, for `rank` and the daemon to use."""
    from metaserver.evaluation.calibration import JURY_METHODS, fit_profile
    from metaserver.evaluation.cases import open_season
    from metaserver.evaluation.outcome import GDT_TS
    from metaserver.evaluation.plans import make_plan
    from metaserver.evaluation.regression import FEWEST_MOLECULES
    from metaserver.evaluation.season_evaluation import assess_seasons
    from metaserver.evaluation.selcon_fit import fit_selcon, grid_requests
    from metaserver.scoring.calibration.json_files import write_json_file
    from metaserver.scoring.calibration.profile import profile_path
    from metaserver.scoring.context import configured_context

    config = read_config(config_file, data, plugin_folder, scoring={"threads": threads})
    engine = command_engine(config)
    with explaining_skips(), ExitStack() as stack:
        plan = make_plan(config, engine.registry, [config.scoring.method, *JURY_METHODS], [GDT_TS], jury=True)
        plan = replace(
            plan,
            methods={**plan.methods, **(grid_requests() if selcon else {})},
            context=lambda _: configured_context(config),  # the profile that is being replaced has no say
        )
        opened = [stack.enter_context(open_season(season, engine, config.limits)) for season in seasons]
        cases = [case for some in opened for case in some]
        outcomes, skipped = assess_seasons(seasons, cases, plan, evaluating_bar)
    note_skipped(skipped)
    for outcome in outcomes:
        for remark in outcome.notes:
            note(f"{outcome.target}: {remark}")

    fits = fit_selcon(outcomes) if selcon else []
    source = fitted_on or ", ".join(f"the season {season.resolve().name!r}" for season in seasons)
    profile = fit_profile(outcomes, fits, config, source)
    lines = [
        _regression_row(method, line)
        for method, calibration in profile.calibrations.items()
        for line in (*calibration.gdt_ts, *calibration.correct_residues)
    ]
    for rows in filter(None, ([_fit_row(fit) for fit in fits], lines)):
        print_table(rows, decimals=3)
        click.echo()
    if not (lines or profile.parameters):
        raise InputError(f"nothing could be fitted: a line needs {FEWEST_MOLECULES} different molecules")
    write_json_file(path := output or profile_path(config.data), profile)
    note("Half-widths and coverages are for the 90, 95 and 99% intervals, on molecules left out whole.")
    note("± is in GDT_TS, or for the correct residues of LM1 and LM2 a share of the target's length.")
    note(f"Wrote {path}, fitted on {len(outcomes)} targets. Reload a running daemon to apply it.")


def _fit_row(fit: ClassFit) -> dict[str, Any]:
    return {
        "method": fit.method,
        "class": fit.difficulty,
        "targets": fit.targets,
        "test pearson": fit.fitted_pearson,
        "with defaults": fit.default_pearson,
        "verdict": fit.verdict,
    }


def _regression_row(method: str, line: Regression) -> dict[str, Any]:
    def coverage(kind: str) -> str:
        return " ".join(f"{100 * getattr(band.coverage, kind):5.1f}" for band in line.bands.values())

    fewest, most = line.servers
    return {
        "method": method,
        "line": line.name,
        "servers": f"{fewest}-{most}" if most else f"{fewest}+",
        **line.model_dump(include={"models", "molecules", "intercept", "slope", "residual_error"}),
        "±": " ".join(f"{band.half_width:.2f}" for band in line.bands.values()),
        **{f"{kind} %": coverage(kind) for kind in ("textbook", "by_molecule", "widened")},
    }
