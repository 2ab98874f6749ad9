from __future__ import annotations

from pathlib import Path

import click

from metaserver.cli.output import note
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
    """Fit the estimates, what Jscores mean and SelCon's parameters, for `rank` and the daemon to use.

    It also fits each server's J0, a Jscore at and above which none of that server's models was bad.
    """
    from metaserver.cli.calibration_output import print_calibration
    from metaserver.evaluation.calibration import calibration_plan, fit_profile, refitted_estimators
    from metaserver.evaluation.cases import open_season
    from metaserver.evaluation.outcome import GDT_TS
    from metaserver.evaluation.regression import FEWEST_MOLECULES
    from metaserver.evaluation.season_evaluation import assess_season
    from metaserver.evaluation.selcon_fit import fit_selcon
    from metaserver.scoring.calibration.json_files import write_json_file
    from metaserver.scoring.calibration.profile import profile_path, shipped_estimators

    config = read_config(config_file, data, plugin_folder, scoring={"threads": threads})
    engine, by_season = command_engine(config), []
    plan = calibration_plan(config, engine.registry, selcon=selcon)
    for season in seasons:
        with explaining_skips(), open_season(season, engine, config.limits) as cases:
            assessed, skipped = assess_season(season, cases, plan, evaluating_bar)
        note_skipped(skipped)
        by_season.append(assessed)
    outcomes = [outcome for season in by_season for outcome in season]
    for outcome in outcomes:
        for remark in outcome.notes:
            note(f"{outcome.target}: {remark}")

    fits = fit_selcon([each for each in outcomes if GDT_TS in each.truth]) if selcon else []
    source = fitted_on or ", ".join(f"the season {season.resolve().name!r}" for season in seasons)
    estimators = refitted_estimators(shipped_estimators(), by_season)
    profile = fit_profile(outcomes, fits, config, source, estimators)
    if not print_calibration(profile, estimators, fits):
        raise InputError(f"nothing could be fitted: a curve needs {FEWEST_MOLECULES} different molecules")
    write_json_file(path := output or profile_path(config.data), profile)
    note(f"Wrote {path}, fitted on {len(outcomes)} targets. Reload a running daemon to apply it.")
