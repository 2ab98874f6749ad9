"""Which models of unknown predictors are one source, by their names and headers and never their shapes."""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from metaserver.structures.prediction import FileFacts
from metaserver.structures.predictors.naming import folder_of, model_name

FamilyOf = Callable[[str], str]  # of the known predictor that a name is called after; else empty

BY_FILE, BY_FOLDER, BY_NUMBERS = "the file's name", "the folder's name", "numbered siblings"
# Few people bring this many predictors unsorted in one folder, but one pipeline's settings come so.
FEWEST_VARIANTS = 5

_NUMBER = re.compile(r"(?i)(?<![a-z0-9])((?=[a-f]*\d)[a-f0-9]{4,}|[a-z]\d{3,})(?![a-z0-9])|\d+")  # or a code
_UUID = re.compile(r"(?i)[a-f\d]{8}(-[a-f\d]{4}){3}-[a-f\d]{12}")
_SAMPLE_WORD = re.compile(
    r"(?i)(?<![a-z])((seed|sample)([ _-]?[a-z])?|idx|v"
    r"|(rank|ranked|model|run|pred|rep|replica)([ _-][a-z]|(?-i:[A-Z]))?"
    r"|(un)?relaxed|minimi[sz]ed|refined|best|top|final|copy)(?![a-z])"
)
_UP_TO_SEED = re.compile(r"(?i)(.*?(?<![a-z])(?:seed|sample))[ _=-]?(\d+)")
_NUMBERED_SERVER = re.compile(
    r"(?i)(?<![a-z])(?:server|group|team|lab|method|predictor|partner)[ _-]?(\d+|(?<=[ _-])[a-z](?![a-z]))"
)
_LAST_LETTER = re.compile(r"(?i)[ _.-][a-z]$")
_PREDICTOR_WORD = re.compile(r"(?i)[a-z]+fold|[a-z]*rosetta")
_SEPARATORS = re.compile(r"([ _.-])[ _.-]*")
_PUNCTUATION = re.compile(r"[][()=#,+]")
_SNAPSHOT = re.compile(r"(?i)[._-](?:(?<=\.)r|(?:recycle|cycle|step|snapshot|frame)[_-]?)\d+$")

_HEADER_READ = 16_384  # bytes
_PDB_DESCRIPTION = re.compile(rb"\n((?:TITLE|AUTHOR|METHOD|REMARK|#) .*)")
_MMCIF_DESCRIPTION = re.compile(rb"\n_(?:software\.|audit_author\.|struct\.title)\w*(.*(?:\n[^_#\n].*)*)")
# Programs that only relax, convert or show models sign every predictor's alike.
_SAYS_NOTHING = re.compile(
    rb"(?i)openmm|pdbfixer|pymol|chimera|gemmi|biopython|biotite|mdtraj|mdanalysis|gromacs|vmd|babel"
    rb"|^(?!AUTHOR.*[1-9])\w*\W*(?:[\WX\d]*|none|n/a|unknown|loop_)$"
)
_EDITED = re.compile(rb"(?i)edited|convert|renumber|numbering|cleaned|reformat|-tools|maestro|complies with")
_DATE = re.compile(
    rb"(?i)\d+|\s+|\b(mon|tue|wed|thu|fri|sat|sun|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\b"
)


def description_of(header: bytes) -> str:
    """A hash of what a header says of the model's making, without dates and scores. Empty if nothing."""
    header = b"\n" + header[:_HEADER_READ]
    records = [
        *_PDB_DESCRIPTION.findall(header),
        *(b"# " + text for text in _MMCIF_DESCRIPTION.findall(header)),
    ]
    if any(map(_EDITED.search, records)):  # the remarks are then the editor's
        records = [record for record in records if not record.startswith(b"REMARK")]
    lines = {
        record if record.startswith(b"AUTHOR") else _DATE.sub(b"", record)
        for record in map(bytes.strip, records)
        if not _SAYS_NOTHING.search(record)
    }
    return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()[:16] if lines else ""


def snapshots(files: Mapping[int, FileFacts]) -> dict[int, str]:
    """The stages of a model that is itself among the files, each with that model's name."""
    finals = {row: final for row, facts in files.items() if (final := _final_stage(facts.file))}
    present = {(folder_of(one.file), model_name(one.file)) for one in files.values()} if finals else set()
    return {row: final[1] for row, final in finals.items() if final in present}


@lru_cache(maxsize=50_000)
def _final_stage(file: str) -> tuple[str, str] | None:
    """The folder and name of the model that a file is a snapshot of, by its name."""
    match = _SNAPSHOT.search(name := model_name(file))
    return (folder_of(file), name[: match.start()]) if match else None


def group(files: Mapping[int, FileFacts], family_of: FamilyOf) -> dict[int, tuple[str, str]]:
    """Each model's server, and the reason."""
    # The rules tell no more of a folder than its name and its files' headers, and whether it has several.
    firsts: dict[Hashable, int] = {}
    twins = {row: firsts.setdefault(_place(one) or row, row) for row, one in files.items()}
    seconds = {first: row for row, first in twins.items() if files[row].file != files[first].file}
    servers = _group({row: files[row] for row in [*firsts.values(), *seconds.values()]}, family_of)
    return {row: servers[first] for row, first in twins.items()}


def _place(facts: FileFacts) -> Hashable:
    return None if _is_loose(facts) else (facts.server_by_path, facts.description)


def _group(files: Mapping[int, FileFacts], family_of: FamilyOf) -> dict[int, tuple[str, str]]:
    names_of = {
        row: _parsed(facts.server_by_path, family_of(facts.server_by_path)) for row, facts in files.items()
    }
    servers = {
        row: (facts.server_by_path, BY_FILE if _is_loose(facts) else BY_FOLDER)
        for row, facts in files.items()
    }

    def merge(rows: list[int], name: str, reason: str) -> None:
        if len({servers[row][0] for row in rows}) > 1:
            servers.update(dict.fromkeys(rows, (name, reason)))

    def are_compatible(rows: list[int]) -> bool:
        return len({names_of[row].identity for row in rows} - {()}) <= 1

    def may_be_one_predictor(rows: list[int]) -> bool:
        """Where only the pattern of the names speaks for it."""
        words = {word for row in rows for word in names_of[row].predictors}
        return len(words) <= 1 and are_compatible(rows)

    for rows in grouped(files, lambda row: names_of[row][:2]):
        names = {files[row].server_by_path for row in rows}
        merge(rows, _series_name(names, keeps_numbers=bool(names_of[rows[0]].identity)), BY_NUMBERS)

    # What follows a seed may be a date, a score or a job's id. Different servers would repeat the seeds.
    seeded = {row: found for row, name in names_of.items() if (found := name.seed)}
    for rows in grouped(seeded, lambda row: seeded[row][0].lower()):
        seeds = {(seeded[row][1], servers[row][0]) for row in rows}
        names = {servers[row][0] for row in rows}
        if len(names) > 1 and len(dict(seeds)) == len(seeds) and may_be_one_predictor(rows):
            rows_of_names = [row for row in files if servers[row][0] in names]
            merge(rows_of_names, stem_of(min(seeded[row][0] for row in rows)) or "samples", BY_NUMBERS)

    uses = Counter(name for name, _ in {(servers[row][0], facts.file) for row, facts in files.items()})
    numbered = (
        row
        for row, facts in files.items()
        if _is_loose(facts) and (uses[servers[row][0]] > 1 or facts.server_by_path[-1:].isdigit())
    )
    for rows in grouped(numbered, lambda row: (folder_of(files[row].file), files[row].description)):
        names = {servers[row][0] for row in rows}
        if sum(uses[name] > 1 for name in names) >= FEWEST_VARIANTS and may_be_one_predictor(rows):
            name = _shared_start(names).strip(" _.-") or "variants"
            merge(rows, name, "many numbered series in one folder")

    for rows in grouped((row for row in files if files[row].description), lambda row: files[row].description):
        if len(names := {servers[row][0] for row in rows}) > 1:
            rows = [row for row in files if servers[row][0] in names]
            if are_compatible(rows):
                merge(rows, min(names), "a shared header")
    return servers


class _Name(NamedTuple):
    stem: str
    identity: tuple[str, ...]  # what shows that two names are different servers, however alike they look
    predictors: list[str]  # words that look like one's name
    seed: tuple[str, str] | None  # all up to its number, and that


@lru_cache(maxsize=50_000)
def _parsed(name: str, family: str) -> _Name:
    identity, seed = tuple(filter(None, (family, *_NUMBERED_SERVER.findall(name)))), _UP_TO_SEED.match(name)
    return _Name(
        stem_of(name).lower(),
        identity,
        _PREDICTOR_WORD.findall(name.lower()),
        (seed[1], seed[2]) if seed else None,
    )


def grouped(indexes: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for index in indexes:
        groups[key(index)].append(index)
    return list(groups.values())


def _is_loose(facts: FileFacts) -> bool:
    """Whether it lies in no folder that could name its server."""
    return facts.server_by_path == model_name(facts.file)


def stem_of(name: str) -> str:
    """
    >>> stem_of("myfold_seed12_sample-3"), stem_of("seed_101"), stem_of("job_f0f76_fast")
    ('myfold', '', 'job_fast')
    >>> stem_of("model_a"), stem_of("myfold_b_2")
    ('', 'myfold')
    """
    words = _SAMPLE_WORD.sub("", _NUMBER.sub("_", _PUNCTUATION.sub("_", _UUID.sub("", name))))
    return _LAST_LETTER.sub("", _tidy(words))


def _shared_start(names: set[str]) -> str:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(min(names), max(names), strict=False))
    return "".join(letter for letter, _ in pairs)


def _tidy(name: str) -> str:
    return _SEPARATORS.sub(r"\1", name).strip(" _.-")


def _series_name(names: set[str], keeps_numbers: bool) -> str:
    """The words that all the names begin with, or else what is left of one without its numbers."""
    first, shared = min(names), _shared_start(names)
    if first[len(shared) :][:1].isalnum():
        shared = _LAST_LETTER.sub("", shared) if shared[-1:].isalpha() else shared.rstrip("0123456789")
    name = _tidy(_SAMPLE_WORD.sub("", shared))
    if not keeps_numbers and stem_of(name) != stem_of(first):
        name = ""
    return name or stem_of(first) or _tidy(_NUMBER.sub("", shared or first)) or "samples"
