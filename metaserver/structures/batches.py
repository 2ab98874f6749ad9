"""Parsing files in batches, which other processes can take: parsing holds the GIL, so threads don't help."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from metaserver.structures.file_parser import FileParser, ModelFile, Parsed, Unpacked
from metaserver.structures.files import RawFile
from metaserver.structures.intake import Intake
from metaserver.structures.io.limits import MEBIBYTE
from metaserver.structures.io.spool import Compressed, Read, Spool
from metaserver.structures.io.unpacking import Member
from metaserver.structures.predictors.score_files import ScoreFile

# Runs calls that can be pickled, and yields their results in the same order.
RunInOrder = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]
# Given how many bytes there are to parse, it may offer other processes for that.
Processes = Callable[[int], RunInOrder | None]

_BATCH_BYTES, _BATCH_FILES = 16 * MEBIBYTE, 200
_COMPRESSION = 4  # of a file of models, roughly
_COMPRESSED = (".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip")

_Part = RawFile | Unpacked | None  # None follows the last member of a file that was unpacked here
_Item = tuple[int, _Part]  # with its file's index


def no_processes(size: int) -> None:
    return None


def bytes_to_parse(file: RawFile, parser: FileParser) -> int:
    """An estimate, from its name and size."""
    if file.path.endswith(_COMPRESSED):
        return _COMPRESSION * file.size
    return 0 if parser.why_unread(file.path) or parser.predictors.is_read_on_demand(file.path) else file.size


def add_all(intake: Intake, files: Sequence[RawFile], processes: Processes) -> None:
    """The result is the same with processes as without."""
    if not (run := processes(sum(bytes_to_parse(file, intake.parser) for file in files))):
        for file in files:
            intake.add(file)
        return
    calls = (partial(_parse, intake.parser, batch) for batch in _batches(files, intake.parser))
    results = (result for batch in run(calls) for result in batch)
    for index, own in groupby(results, itemgetter(0)):
        contents = (_spooled(parsed, intake.spool) for _, some in own for parsed in some)
        intake.add_parsed(files[index], contents)


def _batches(files: Sequence[RawFile], parser: FileParser) -> Iterator[list[_Item]]:
    batch: list[_Item] = []
    total = 0
    for index, file in enumerate(files):
        for item, size in _parts(file, parser):
            batch.append((index, item))
            total += size
            if total >= _BATCH_BYTES or len(batch) >= _BATCH_FILES:
                yield batch
                batch, total = [], 0
    yield batch


def _parts(file: RawFile, parser: FileParser) -> Iterator[tuple[_Part, int]]:
    """A large archive is unpacked here, so that its members can be shared out. So is a pipe."""
    size = bytes_to_parse(file, parser)
    if file.size and (size <= _BATCH_BYTES or parser.predictors.is_score_file(file.path)):
        yield file, size
    else:
        for member in parser.unpack(file):
            yield member, len(member.content) if isinstance(member, Member) else 0
        yield None, 0


def _parse(parser: FileParser, batch: Sequence[_Item]) -> list[tuple[int, list[Parsed]]]:
    def parsed(part: _Part) -> list[Parsed]:
        if isinstance(part, RawFile):
            return list(parser.contents(part, Compressed.of))
        return [] if part is None else [parser.parse(part, Compressed.of)]

    return [(index, parsed(part)) for index, part in batch]


def _spooled(parsed: Parsed, spool: Spool) -> Parsed:
    """Texts that can't be read again come back compressed, and must not all stay in memory."""

    def kept(read: Read) -> Read:
        return spool.take(read) if isinstance(read, Compressed) else read

    if isinstance(parsed, ScoreFile) and isinstance(parsed.read, Compressed):
        return replace(parsed, read=kept(parsed.read))
    if isinstance(parsed, ModelFile) and any(isinstance(one.read, Compressed) for one in parsed.predictions):
        whole = kept(parsed.read)
        own = [
            replace(one, read=whole if one.read is parsed.read else kept(one.read))
            for one in parsed.predictions
        ]
        return replace(parsed, read=whole, predictions=own)
    return parsed
