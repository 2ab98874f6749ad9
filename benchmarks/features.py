"""Every feature of the command line and of Python, on a small and a large pool of a real complex, bent.

    python -m benchmarks.features [commands|python] [--models 50 2000] [--only TEXT] [--keep FOLDER]

A command is timed from starting Python. A call is timed on a pool that has just been read and ranked.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import metaserver
from benchmarks.perturbed import SHARED, parents_in, write_samples

SOURCE, SERVERS, SEED = SHARED / "complexes" / "T1119o.tar.xz", 4, 11
RANK = "rank {models} "
COMMANDS = [
    *(RANK + rest for rest in ("", "--format json", "--method jury", "--method pcons", "--clusters")),
    *(RANK + rest for rest in ("--diverse 5", "--range A", "--interface A:B,C", "--native {native}")),
    *(RANK + rest for rest in ("--score clashes", "--export {out}/best", "--report {out}/report.html")),
    *(RANK + f"--format tsv --by {level}" for level in ("interface", "residue")),
    *(RANK + f"--format {rest}" for rest in ("casp-ts", "casp-qa --qmode 1", "casp-qa")),
    "matrix {models}",
    "compare {models} {native}",
    "screen {models}",
    "evaluate {season} --method weighted",
]
CALLS = [
    "load_pool(models).rank()",
    *(f"pool.rank({rest})" for rest in ("", "'jury'", "residues='A'", "interface='A:B,C'")),
    *(f"pool.table(ranking{rest})" for rest in ("", ", by='interface'", ", by='residue'")),
    "pool.table(ranking, scores='clashes')",
    "pool.matrix()",
    "cluster(ranking).clusters",
    "diverse(ranking, 5)",
    "domains(ranking)",
    *(f"{call}(ranking, ranking.entries)" for call in ("expected_lddt", "local_confidence")),
    "member_agreement(ranking, ranking.entries[0], ranking.entries)",
    "export_models(ranking, out / 'best')",
    "compare([models], native)",
    "screen(models)",
    "evaluate(season, ['weighted'])",
]


def write_season(folder: Path, models: int) -> dict[str, Path]:
    target = folder / "season" / "T"
    if not target.exists():
        parents = list(parents_in(SOURCE, "/models/").values())
        for server in range(SERVERS):
            samples = target / "models" / f"server{server}"
            write_samples(samples, parents[server::SERVERS], (models + server) // SERVERS, SEED)
        (target / "native.pdb").write_bytes(parents[0].bent(np.random.default_rng(SEED)))
    files = {"season": target.parent, "models": target / "models", "native": target / "native.pdb"}
    return files | {"out": folder / "out"}


def time_command(command: str, paths: dict[str, Path]) -> float:
    arguments = [word.format(**paths) for word in command.split()]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "metaserver", *arguments], capture_output=True, check=True)
    return time.perf_counter() - start


def time_call(call: str, paths: dict[str, Path]) -> float:
    names = {name: getattr(metaserver, name) for name in metaserver.__all__} | paths
    if "pool." in call or "ranking" in call:
        names["pool"] = metaserver.load_pool(paths["models"])
        names["ranking"] = names["pool"].rank()
    start = time.perf_counter()
    eval(call, names)
    return time.perf_counter() - start


def main() -> None:
    interfaces = {"commands": (COMMANDS, time_command), "python": (CALLS, time_call)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interface", nargs="?", choices=interfaces, help="both by default")
    parser.add_argument("--models", type=int, nargs="+", default=[50, 2000])
    parser.add_argument(
        "--only", nargs="+", default=[""], help="the features that contain one of these texts"
    )
    parser.add_argument("--keep", type=Path, help="where the pools stay for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pools = [write_season((options.keep or Path(scratch)) / str(size), size) for size in options.models]
        print(f"{'Seconds, by number of models':70}" + "".join(f"{size:10,}" for size in options.models))
        for name in [options.interface] if options.interface else interfaces:
            features, timed = interfaces[name]
            for feature in (each for each in features if any(text in each for text in options.only)):
                seconds = []
                for paths in pools:
                    shutil.rmtree(paths["out"], ignore_errors=True)
                    paths["out"].mkdir()
                    seconds.append(timed(feature, paths))
                print(f"{feature:70}" + "".join(f"{each:10.2f}" for each in seconds), flush=True)


if __name__ == "__main__":
    main()
