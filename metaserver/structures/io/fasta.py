"""A target from FASTA as people type it, and from a stoichiometry in CASP's notation."""

from __future__ import annotations

import re
from collections import Counter

from metaserver.errors import InputError, TooLarge
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.target import Subunit, Target

_DECORATION = re.compile(r"[\s\d\ufeff\u200b.-]+")
_SUBUNIT_COUNT = re.compile(r"([A-Z]+?):?(\d{1,9}|N)")
_WITHHELD = {"", "-", "?", "UNK", "UNKNOWN"}
# Shorter runs of A, C, G, T and N are as likely to be peptides.
_SHORTEST_DNA = 6
_LONGEST_WORD = 20


class NoProtein(InputError):
    """The target is sound, but not of a kind that is scored here."""


def parse_target(id: str, text: str, stoichiometry: str | None = None) -> Target:
    """A target from FASTA or a bare sequence. Repeated records are copies; nucleic acids are left out.

    >>> parse_target("H1", ">a\\nmkv lat*\\n>b\\nGSHW", "A2B1").subunits
    (Subunit(sequence='MKVLAT', copies=2), Subunit(sequence='GSHW', copies=1))
    """
    records = _sequences(text)
    if not records:
        raise InputError("the sequence is empty")
    if all(map(_is_nucleic, records)):
        raise NoProtein("the sequence holds no protein, only nucleic acid")
    copies = _given_copies(records, stoichiometry or "") or _repeats(records)
    subunits = tuple(Subunit(sequence, count) for sequence, count in copies.items())
    if sum(len(unit.sequence) * (unit.copies or 1) for unit in subunits) > DEFAULT_LIMITS.residues:
        raise TooLarge(f"the target has more than the limit of {DEFAULT_LIMITS.residues:,} residues")
    return Target(id, subunits)


def _sequences(text: str) -> list[str]:
    if "\n" not in text.strip():
        text = text.replace("\\n", "\n")  # as some web forms deliver line breaks
    if "\0" in text:
        raise InputError("the sequence is not plain text; save it as UTF-8")
    if re.search(r"(?m)^ATOM +\d+ .*\d\.\d", text):
        raise InputError("the sequence is a structure file, not FASTA")
    lines = [line.strip() for line in text.replace("\ufeff", "").splitlines()]
    has_header = any(line.startswith(">") for line in lines)
    records = [""]
    for number, line in enumerate(lines, 1):
        is_title = has_header and len(records) == 1 and not (line.startswith(">") or _is_bare_sequence(line))
        if is_title or line.startswith((";", "#")):
            continue
        residues, header, _ = line.partition(">")  # files joined without a final newline
        records[-1] += _letters(residues, number)
        if header:
            records.append("")
    # ColabFold joins a complex's chains with colons.
    return [chain for record in records for chain in record.split(":") if chain]


def _is_bare_sequence(line: str) -> bool:
    """Whether a line above the first header is a record that lost its own, rather than prose."""
    return line.isalpha() and (line.isupper() or len(line) > _LONGEST_WORD)


def _letters(line: str, number: int) -> str:
    letters = _DECORATION.sub("", line).removesuffix("*")
    if stray := re.search(r"[^A-Za-z:]", letters):
        raise InputError(f"line {number} of the sequence has {stray[0]!r}, which is not an amino acid")
    return letters.upper()


def _is_nucleic(sequence: str) -> bool:
    letters = set(sequence)
    is_long_and_varied = len(sequence) >= _SHORTEST_DNA and len(letters - {"N"}) >= 3
    return letters <= set("ACGTUN") and ("U" in letters or is_long_and_varied)


def _repeats(records: list[str]) -> dict[str, int | None]:
    counts = Counter(record for record in records if not _is_nucleic(record))
    spelled_out = max(counts.values()) > 1  # then a record that appears once is one copy
    return {sequence: count if spelled_out else None for sequence, count in counts.items()}


def _given_copies(records: list[str], stoichiometry: str) -> dict[str, int | None]:
    compact = re.sub(r"[\s,;/]+", "", stoichiometry).upper()
    if compact in _WITHHELD:
        return {}
    if len(compact) > 1000 or _SUBUNIT_COUNT.sub("", compact):
        raise InputError(f"stoichiometry {stoichiometry!r} is not of the form A2B1")
    terms = _SUBUNIT_COUNT.findall(compact)
    counts = [None if count == "N" else int(count) for _, count in terms]
    if 0 in counts:
        raise InputError(f"stoichiometry {stoichiometry!r} has a subunit with no copies")

    distinct = list(dict.fromkeys(record for record in records if not _is_nucleic(record)))
    # CASP counts nucleic chains too: by their place among the records, or as R and D.
    readings = [(distinct, counts), (records, counts)] + [
        (distinct, [count for (letter, _), count in zip(terms, counts, strict=True) if letter not in nucleic])
        for nucleic in ("R", "RD")
    ]
    for sequences, numbers in readings:
        if len(sequences) == len(numbers):
            return _summed(sequences, numbers)
    raise InputError(
        f"stoichiometry {stoichiometry!r} names {len(terms)} subunits, "
        f"but the sequence has {len(distinct)} distinct protein chains"
    )


def _summed(sequences: list[str], counts: list[int | None]) -> dict[str, int | None]:
    copies: dict[str, int | None] = {}
    for sequence, count in zip(sequences, counts, strict=True):
        if not _is_nucleic(sequence):
            copies[sequence] = count and count + (copies.get(sequence) or 0)
    return copies
