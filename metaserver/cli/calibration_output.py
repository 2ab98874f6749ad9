"""The tables that the `calibrate` command prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from metaserver.cli.output import note, print_table
from metaserver.evaluation.selcon_fit import ClassFit
from metaserver.scoring.calibration.estimators import Accuracy, Estimators, ResidueVote
from metaserver.scoring.calibration.profile import CalibrationProfile, Regression, shipped_estimators


def print_calibration(profile: CalibrationProfile, estimators: Estimators, fits: Sequence[ClassFit]) -> bool:
    """Returns whether anything was fitted."""
    curves = _curve_rows(estimators)
    lines = [
        _regression_row(method, line)
        for method, calibration in profile.calibrations.items()
        for line in calibration.correct_residues
    ]
    for rows in filter(None, ([_fit_row(fit) for fit in fits], curves, lines)):
        print_table(rows, decimals=3)
        click.echo()
    if lines:
        note("± and the coverages are for the 90, 95 and 99% intervals; ± is a share of the target's length.")
    return bool(lines or profile.parameters or any(row["constants"] == "fitted" for row in curves))


def _curve_rows(estimators: Estimators) -> list[dict[str, Any]]:
    def curves(of: Estimators) -> dict[tuple[str, str], Accuracy | ResidueVote]:
        accuracy = {("accuracy", kind): each for kind, each in of.accuracy.items()}
        interfaces = {("interfaces", terms): each.dockq for terms, each in of.interfaces.items()}
        return {**accuracy, **interfaces, **{("residues", kind): each for kind, each in of.residues.items()}}

    shipped = curves(shipped_estimators())
    return [
        {
            "estimate": estimate,
            "for": kind,
            "constants": "as shipped" if fit is shipped.get((estimate, kind)) else "fitted",
            "molecules": fit.molecules,
        }
        for (estimate, kind), fit in curves(estimators).items()
    ]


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
