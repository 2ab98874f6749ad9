"""Scores from the ipsae program, and ours in the same form."""

import contextlib
import io
import tempfile
from itertools import combinations
from pathlib import Path

from metaserver_plugins.quality.interfaces import InterfacePlddt, PaeScores
from tests.support.outside import library

COLUMNS = {"ipsae": "ipSAE", "pdockq": "pDockQ", "pdockq2": "pDockQ2", "lis": "LIS"}


def theirs(model_path, pae_path, cutoff=10):
    """By "A:B ipsae" and so on, from the rows of its table that combine both directions."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        library("ipsae.core").IpsaeCalculator(cutoff, 10).calculate(pae_path, model_path, folder)
        (table,) = Path(folder).glob("*_10.txt")
        header, *lines = (line.split() for line in table.read_text().splitlines() if line)
    rows = [dict(zip(header, line, strict=True)) for line in lines]
    return {
        f"{row['Chn1']}:{row['Chn2']} {name}": float(row[column])
        for row in rows
        if row["Type"] == "max"
        for name, column in COLUMNS.items()
    }


def judged(model, **parameters):
    """All the interface scores, by measure."""
    found = {}
    for quality in (PaeScores(), InterfacePlddt()):
        own = {key: value for key, value in parameters.items() if key in quality.parameters.model_fields}
        found |= quality.judge(model, model.target, quality.parameters(**own))
    return found


def ours(model, cutoff=10):
    found, chains = (
        judged(model, ipsae_cutoff=cutoff),
        sorted(enumerate(model.chain_ids), key=lambda one: one[1]),
    )
    return {
        f"{first}:{second} {name}": float(found[name].per_chain_pair[row, column])
        for (row, first), (column, second) in combinations(chains, 2)
        for name in COLUMNS
    }
