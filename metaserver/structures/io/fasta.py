"""A target from FASTA as people type it, and from a stoichiometry in CASP's notation."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from metaserver.errors import InputError, TooLarge
from metaserver.structures.io.limits import DEFAULT_LIMITS
from metaserver.structures.io.lost_headers import with_headers_marked
from metaserver.structures.io.sequence_kinds import stated_kind, subunit_of, without_doubt
from metaserver.structures.target import Subunit, Target, letters

_DECORATION = re.compile(r"[\s\d\ufeff\u200b.-]+")
_SUBUNIT_COUNT = re.compile(r"([A-Z]+?):?(\d{1,9}|N)")
_WITHHELD = {"", "-", "?", "UNK", "UNKNOWN"}
_LONGEST_WORD = 20

Copies = dict[Subunit, int | None]


def parse_target(
    id: str, text: str, stoichiometry: str | None = None, *, with_models: bool = False
) -> Target:
    """A target from FASTA or a bare sequence. Repeated records are copies.

    `with_models` leaves a kind that the letters don't settle as a `DoubtfulSubunit`, for the models to tell.

    >>> parse_target("H1", ">a\\nmkv lat*\\n>b\\nGSHW", "A2B1").subunits
    (Subunit(sequence='MKVLAT', copies=2), Subunit(sequence='GSHW', copies=1))
    """
    records = _records(text, id)
    if not with_models:
        records = [without_doubt(record, stoichiometry or "") for record in records]
    polymers = [record for record in records if record.kind != "ligand"]
    if not polymers:
        raise InputError("the sequence holds only ligands" if records else "the sequence is empty")
    copies = _given_copies(polymers, stoichiometry or "") or _repeats(polymers)
    if sum(len(unit.sequence) * (count or 1) for unit, count in copies.items()) > DEFAULT_LIMITS.residues:
        raise TooLarge(f"the target has more than the limit of {DEFAULT_LIMITS.residues:,} residues")
    copies |= Counter(record for record in records if record.kind == "ligand")
    return Target(id, tuple(replace(unit, copies=count) for unit, count in copies.items()))


def as_fasta(target: Target) -> str:
    """A record for each distinct chain and each ligand. With the stoichiometry, it gives the target again."""
    records = [(letters(index), unit) for index, unit in enumerate(target.polymers)]
    records += [("ligand", unit) for unit in target.ligands for _ in range(unit.copies or 1)]
    return "".join(f">{name}|{unit.entity_type}\n{unit.sequence}\n" for name, unit in records)


def _records(text: str, target_id: str) -> list[Subunit]:
    if "\n" not in text.strip():
        text = text.replace("\\n", "\n")  # as some web forms deliver line breaks
    if "\0" in text:
        raise InputError("the sequence is not plain text; save it as UTF-8")
    if re.search(r"(?m)^ATOM +\d+ .*\d\.\d", text):
        raise InputError("the sequence is a structure file, not FASTA")
    lines = with_headers_marked([line.strip() for line in text.replace("\ufeff", "").splitlines()])
    has_header = any(line.startswith(">") for line in lines)
    records, headers = [""], [""]
    for number, line in enumerate(lines, 1):
        is_title = has_header and len(records) == 1 and not (line.startswith(">") or _is_bare_sequence(line))
        if is_title or line.startswith((";", "#")):
            continue
        residues, mark, header = line.partition(">")  # files joined without a final newline
        records[-1] += residues if stated_kind(headers[-1]) == "ligand" else _letters(residues, number)
        if mark:
            records.append("")
            headers.append(header)
    # ColabFold joins a complex's chains with colons.
    return [
        subunit_of(chain, header, target_id)
        for record, header in zip(records, headers, strict=True)
        for chain in ([record] if stated_kind(header) == "ligand" else record.split(":"))
        if chain
    ]


def _is_bare_sequence(line: str) -> bool:
    """Whether a line above the first header is a record that lost its own, rather than prose."""
    return line.isalpha() and (line.isupper() or len(line) > _LONGEST_WORD)


def _letters(line: str, number: int) -> str:
    residues = _DECORATION.sub("", line).removesuffix("*")
    if stray := re.search(r"[^A-Za-z:]", residues):
        raise InputError(
            f"line {number} of the sequence has {stray[0]!r}, which is not an amino acid or a base"
        )
    return residues.upper()


def _repeats(records: list[Subunit]) -> Copies:
    counts = Counter(records)
    spelled_out = max(counts.values()) > 1  # then a record that appears once is one copy
    return {record: count if spelled_out else None for record, count in counts.items()}


def _given_copies(records: list[Subunit], stoichiometry: str) -> Copies:
    compact = re.sub(r"[\s,;/]+", "", stoichiometry).upper()
    if compact in _WITHHELD:
        return {}
    if len(compact) > 1000 or _SUBUNIT_COUNT.sub("", compact):
        raise InputError(f"stoichiometry {stoichiometry!r} is not of the form A2B1")
    terms = [
        (letter, None if count == "N" else int(count)) for letter, count in _SUBUNIT_COUNT.findall(compact)
    ]
    counts = [count for _, count in terms]
    if 0 in counts:
        raise InputError(f"stoichiometry {stoichiometry!r} has a subunit with no copies")

    distinct = list(dict.fromkeys(records))
    proteins, nucleic = ([one for one in distinct if one.is_nucleic == wanted] for wanted in (False, True))
    # CASP counts nucleic chains by their place among the records, or as R and D, or not at all.
    readings = [
        (proteins + nucleic, [count for _, count in sorted(terms, key=lambda term: term[0] in marks)])
        for marks in ("R", "RD")
        if nucleic and sum(letter in marks for letter, _ in terms) == len(nucleic)
    ]
    readings += [(distinct, counts), (records, counts), (proteins, counts)]
    readings += [
        (proteins, [count for letter, count in terms if letter not in marks]) for marks in ("R", "RD")
    ]
    for subunits, numbers in readings:
        if len(subunits) == len(numbers):
            copies: Copies = dict.fromkeys(distinct)
            for subunit, count in zip(subunits, numbers, strict=True):
                copies[subunit] = count and count + (copies[subunit] or 0)
            return copies
    raise InputError(
        f"stoichiometry {stoichiometry!r} names {len(terms)} subunits, "
        f"but the sequence has {len(distinct)} distinct chains"
    )
