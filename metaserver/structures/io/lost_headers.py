"""Finds FASTA headers that were pasted without their ">". Most words are made of amino acids too."""

from __future__ import annotations

import re
from itertools import pairwise

from metaserver.errors import InputError

_IDENTIFIER = re.compile(r"(?<![A-Za-z])[A-Za-z]{1,8}\d|\d[A-Za-z]{1,4}\b|\w[|_]\w")  # T1234, 1abc, sp|P1
_RESIDUES = re.compile(r"[A-Za-z]{21}|^[\d\s]*([A-Za-z]{10}\s+)+[A-Za-z]{1,10}[\d\s]*$")  # or blocks of ten
_PLAIN = re.compile(r"[\d\s]*[A-Za-z][A-Za-z\s:*.-]*(\s\d+)?")
_NO_AMINO_ACID = re.compile("[bjoz]")
_LONGEST_NAME = 6  # such as EGFR


def with_headers_marked(lines: list[str]) -> list[str]:
    """InputError if the first line could be a header as well as residues.

    >>> with_headers_marked(["T1234 a kinase", "MKVLAT", "GSHW"])
    ['>T1234 a kinase', 'MKVLAT', 'GSHW']
    """
    marked = list(lines)
    rows = [row for row, line in enumerate(lines) if line and not line.startswith((";", "#"))]
    for place, (row, below) in enumerate(pairwise(rows)):
        line, following = lines[row], lines[below]
        is_under_header = place > 0 and ">" in marked[rows[place - 1]]
        if ">" in line or is_under_header or _RESIDUES.search(line) or not _PLAIN.fullmatch(following):
            continue
        has_other_case = following.isupper() and line != line.upper()
        if _IDENTIFIER.search(line) or (has_other_case and _NO_AMINO_ACID.search(line)):
            marked[row] = f">{line}"
        elif place == 0 and (has_other_case or _is_name(line, following)):
            raise InputError(
                f"line {row + 1} of the sequence, {line[:40]!r}, may be a header: "
                "put > before it, or join it to the next line if it is residues"
            )
    return marked


def _is_name(line: str, following: str) -> bool:
    """No program wraps a sequence so that its first line is the shortest."""
    words = re.findall("[A-Za-z]+", line)
    is_short = len(words) > 1 or len(line) <= _LONGEST_NAME
    return bool(words) and is_short and len(following) > max(len(line), 20) and " " not in following
