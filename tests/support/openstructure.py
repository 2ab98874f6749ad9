"""Chain mappings, QS-scores and lDDT from Debian's openstructure, which needs clustalw too."""

import gzip
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from tests.support.outside import program

SCRIPT = Path(__file__).with_name("openstructure_script.py")
COMPONENTS = Path("/usr/share/openstructure/components.cif.gz")
RESIDUES = b"ALA|ARG|ASN|ASP|CYS|GLN|GLU|GLY|HIS|ILE|LEU|LYS|MET|MSE|PHE|PRO|SER|THR|TRP|TYR|VAL"


def compare(pairs):
    """For each pair of PDB paths its `qs_score`, `mapping` and `seconds`; None where it gives up."""
    program("clustalw")
    system_python = Path(program("ost")).with_name("python3")
    finished = subprocess.run(
        [system_python, "-I", SCRIPT, compound_library()],
        input=json.dumps(pairs, default=str),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(finished.stdout)


def lddt(model_path, native_path, atoms=False):
    """The global score, and each assessed residue's by number: of Cα atoms, or of all heavy `atoms`."""
    command = [
        program("lddt"),
        *([] if atoms else ["-c"]),
        "-t",
        "-l",
        compound_library(),
        model_path,
        native_path,
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    local = {int(number): float(score) for number, score in re.findall(r"\t(\d+)\tYes\t(\S+)", report)}
    return float(re.search(r"Global LDDT score: (\S+)", report)[1]), local


def compound_library():
    """Debian ships the library's source alone. Amino acids are all that is needed, and build in seconds."""
    library = Path(tempfile.gettempdir()) / f"metaserver-amino-acids-{os.getuid()}.chemlib"
    with FileLock(f"{library}.lock"), tempfile.TemporaryDirectory() as folder:
        if not library.exists():
            source, built = Path(folder, "components.cif"), Path(folder, "built.chemlib")
            source.write_bytes(b"".join(amino_acid_lines()))
            subprocess.run(
                [program("chemdict_tool"), "create", source, built], check=True, capture_output=True
            )
            built.rename(library)
    return library


def amino_acid_lines():
    wanted = False
    with gzip.open(COMPONENTS) as lines:
        for line in lines:
            if line.startswith(b"data_"):
                wanted = re.fullmatch(b"data_(%b)" % RESIDUES, line.strip())
            if wanted:
                yield line
