"""The test data as seasons, and its two tables of interfaces without coordinates as observations."""

import csv
import tarfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from metaserver.evaluation.observations import InterfacePoints, Observations
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.scoring.estimates.assembly import IPSAE, IPTM, PLDDT, AssemblyEvidence

DATA = Path(__file__).resolve().parents[2] / "shared/data"
# By name: where it lies, and the truth that its ranking is judged by.
SUITES = {
    "casp": ("casp", "gdt-ts"),
    "four-predictors": ("casp15-four-predictors.tar.xz", "gdt-ts"),
    "af3-rosettafold": ("suites/af3-rosettafold.tar.xz", "gdt-ts"),
    "antibodies": ("suites/antibodies.tar.xz", "gdt-ts"),
    "disordered-partners": ("suites/disordered-partners.tar.xz", "dockq"),
    "tcr-pmhc": ("suites/tcr-pmhc.tar.xz", "dockq"),
    "antibody-antigen": ("suites/antibody-antigen.tar.xz", "dockq"),
    "nanobody-screen": ("suites/nanobody-screen.tar.xz", "dockq"),
    "rna-predictors": ("suites/rna-predictors.tar.xz", "tm-score"),
    "casp15-rna": ("suites/casp15-rna.tar.xz", "tm-score"),
}
RIGHT_RMSD = 10  # Å, of the ligand chain: CAPRI's limit for an acceptable pose
PREDICTORS = {
    "af2m": "AlphaFold2",
    "colabfold": "AlphaFold2",
    "af3": "AlphaFold3",
    "af3_nomsa": "AlphaFold3",
    "chai1": "Chai-1",
}

Row = dict[str, str]


def unpack(name: str, folder: Path) -> Path:
    """A suite as a season folder."""
    path = DATA / SUITES[name][0]
    if path.is_dir():
        return path
    with tarfile.open(path) as archive:
        archive.extractall(folder / name, filter="data")
    return _wrong_pairs(folder / name, folder / "wrong-pairs") if name == "nanobody-screen" else folder / name


def _wrong_pairs(screen: Path, season: Path) -> Path:
    """A nanobody on another's antigen has no right pose. The true pairs have no native here."""
    for job in sorted(screen.rglob("fold_*_seed_1")):
        _, nanobody, _, antigen, *_ = job.name.split("_")
        if nanobody != f"nb{antigen}":
            (target := season / f"{nanobody}-{antigen}").mkdir(parents=True)
            rows = [f"{model.stem}\t0\n" for model in job.glob("*.cif")]
            (target / "labels.tsv").write_text("".join(["model\tDockQ\n", *rows]))
            job.rename(target / "models")
    return season


def tables() -> dict[str, list[Observations]]:
    """They inform only the curves that need no agreement."""
    return {
        "af3-antibody-dockq": _table("af3-antibody-dockq", lambda row: row["PDB_short"][:4], _antibodies),
        "cross-predictor-interfaces": _table("cross-predictor-interfaces", lambda row: row["pdb"], _dimers),
    }


def _table(
    name: str, entry: Callable[[Row], str], points: Callable[[list[Row]], InterfacePoints]
) -> list[Observations]:
    by_entry = defaultdict(list)
    with (DATA / f"tables/{name}.tsv").open() as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            by_entry[entry(row)].append(row)
    return [Observations(TargetGroup(code), interfaces=points(rows)) for code, rows in by_entry.items()]


def _antibodies(rows: list[Row]) -> InterfacePoints:
    own = {IPTM: _column(rows, "ipTM_HA"), IPSAE: _column(rows, ""), PLDDT: _column(rows, "I_pLDDT") / 100}
    return InterfacePoints.of(_without_poses(["AlphaFold3"] * len(rows), own), _column(rows, "DockQ"))


def _dimers(rows: list[Row]) -> InterfacePoints:
    """Runs with restraints were told the answer. Chai-1's ipSAE is 0 throughout, for want of a PAE."""
    rows = [row for row in rows if "constrained" not in row["model"]]
    names = ["Boltz" if "boltz" in (name := row["predictor"]) else PREDICTORS.get(name, name) for row in rows]
    ipsae = np.fmax(_column(rows, "ipsae_ab"), _column(rows, "ipsae_ba"))
    ipsae[np.array(names) == "Chai-1"] = np.nan
    own = {IPTM: _column(rows, "iptm"), IPSAE: ipsae, PLDDT: _column(rows, "")}
    rmsd = _column(rows, "rmsd_effector_receptor_aligned")
    is_right = np.where(np.isnan(rmsd), np.nan, rmsd < RIGHT_RMSD)
    return InterfacePoints(_without_poses(names, own), _column(rows, ""), is_right)


def _without_poses(predictors: list[str], own: dict[str, np.ndarray]) -> AssemblyEvidence:
    count = len(predictors)
    return AssemblyEvidence(
        np.empty((count, 0), np.float32), np.empty(0, np.intp), np.array(predictors), predictors, own
    )


def _column(rows: list[Row], name: str) -> np.ndarray:
    return np.array([float(row[name]) if row.get(name) not in (None, "", "NA") else np.nan for row in rows])
