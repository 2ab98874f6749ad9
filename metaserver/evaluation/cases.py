"""The targets to evaluate, from a season folder, an archive of one, or a daemon's data folder."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from metaserver.errors import InputError
from metaserver.local_reading import read_pool
from metaserver.scoring.engine import Engine
from metaserver.scoring.kept_values import quality_keeper
from metaserver.scoring.pool import Pool
from metaserver.store.layout import target_paths
from metaserver.structures.file_parser import why_unread
from metaserver.structures.files import RawFile, Receipt
from metaserver.structures.io.fasta import parse_target
from metaserver.structures.io.folders import walk
from metaserver.structures.io.limits import Limits
from metaserver.structures.io.unpacking import Member, unpack
from metaserver.structures.predictors.naming import model_name
from metaserver.structures.target import Target

NATIVE, TABLE, QA_FOLDER = "native", "labels", "qa/"  # the names of a stored target's attachments
NATIVE_NAMES = (NATIVE, "crystal")  # in a season folder; the first that is there counts
TABLE_SUFFIXES = (".tsv", ".csv", ".txt", ".xls", ".xlsx")  # a workbook is refused, not overlooked
TABLE_NAMES = [TABLE + suffix for suffix in TABLE_SUFFIXES]

Loaded = tuple[Pool, Sequence[Receipt]]  # and the files that were refused just now


@dataclass(frozen=True)
class Case:
    """A target and what is known of its truth. Its models are read only when `load` is called."""

    id: str
    load: Callable[[], Loaded]
    native: RawFile | None = None
    table: RawFile | None = None
    qa_files: Sequence[RawFile] = ()


@contextmanager
def open_season(path: Path, engine: Engine, limits: Limits) -> Iterator[list[Case]]:
    with ExitStack() as stack:
        folder = path
        if not path.is_dir():
            folder = _unpack(path, Path(stack.enter_context(TemporaryDirectory())), limits)
        if stored := target_paths(folder):
            cases = [case for file in stored if (case := _stored_case(file, engine))]
        else:
            cases = [_folder_case(each, engine, limits) for each in _target_folders(folder)]
        if not cases:
            raise InputError(f"{path}: found no target, which is a folder with models/ or models.tar.gz")
        if repeated := [name for name, uses in Counter(case.id for case in cases).items() if uses > 1]:
            raise InputError(f"{path}: more than one folder is called {repeated[0]}")
        keep = quality_keeper(engine.registry)
        yield [replace(case, load=partial(_loaded, case.load, keep)) for case in cases]


def _loaded(load: Callable[[], Loaded], keep: Callable[[Pool], Pool]) -> Loaded:
    pool, refused = load()
    return keep(pool), refused


def raw_file(path: Path, name: str | None = None) -> RawFile:
    return RawFile(name or str(path), path.read_bytes())


def files_in(path: Path) -> list[Path]:
    """The file itself, or all that a folder holds."""
    files = map(Path, walk(str(path))) if path.is_dir() else [path]
    return [file for file in files if not file.name.startswith(".")]


def case_of(target_id: str, load: Callable[[], Loaded], files: Mapping[str, RawFile]) -> Case:
    qa_files = [file for name, file in files.items() if name.startswith(QA_FOLDER)]
    return Case(target_id, load, files.get(NATIVE), files.get(TABLE), qa_files)


def _unpack(archive: Path, folder: Path, limits: Limits) -> Path:
    """An archive within it becomes a folder of the same name, which reads just as well."""
    for member in unpack(RawFile.on_disk(archive.name, archive), limits, why_unread):
        if isinstance(member, Member):
            (folder / member.path).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.path).write_bytes(member.content)
        elif member.status == "refused":
            raise InputError(f"{member.path}: {member.detail}")
    if not (folder / archive.name).is_dir():
        raise InputError(f"{archive}: neither a season folder nor an archive of one")
    return folder / archive.name


def _named(folder: Path, *names: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if model_name(path.name).lower() in names)


def _target_folders(folder: Path, depth: int = 4) -> list[Path]:
    """A folder with truth but no models is among them, so that it gets a note."""
    if _named(folder, "models"):
        return [folder]
    inner = [each for each in sorted(folder.iterdir()) if each.is_dir() and not why_unread(f"{each.name}/")]
    found = [target for each in inner if depth for target in _target_folders(each, depth - 1)]
    return found or ([folder] if _named(folder, *NATIVE_NAMES, *TABLE_NAMES) else [])


def _folder_case(folder: Path, engine: Engine, limits: Limits) -> Case:
    target_id = model_name(folder.resolve().name if folder.name in ("", "..") else folder.name)

    def first(*names: str) -> RawFile | None:
        return next((raw_file(path, path.name) for path in _named(folder, *names) if path.is_file()), None)

    def load() -> Loaded:
        if not (models := [path for path in _named(folder, "models") if files_in(path)]):
            raise InputError("it has neither models/ with files in it, nor models.tar.gz")
        fasta = first("sequence.fasta", "sequence.fa")
        target = (
            parse_target(target_id, fasta.content.decode(errors="replace"), with_models=True)
            if fasta
            else None
        )
        # A folder sorts before the archive that it was unpacked from.
        reading = read_pool(models[:1], target or Target(target_id), engine, limits)
        refused = [receipt for receipt in reading.receipts if receipt.status == "refused"]
        return Pool(reading.target, reading.models, engine), refused

    qa_files = [
        file for path in (*sorted(folder.glob("*.qa")), *_named(folder, "qa")) for file in files_in(path)
    ]
    native, table = next(filter(None, map(first, NATIVE_NAMES)), None), first(*TABLE_NAMES)
    return Case(target_id, load, native, table, [raw_file(file, file.name) for file in qa_files])


def _stored_case(path: Path, engine: Engine) -> Case | None:
    """None for a target that was removed."""
    from metaserver.season.stored_pool import StoredPool
    from metaserver.store.scores import ReadOnlyScores
    from metaserver.store.target_file import TargetFile

    def load() -> Loaded:
        file = TargetFile(path)  # it closes when the pool is dropped
        pool = StoredPool(file, engine).pool
        pool.store = ReadOnlyScores(file.database, file.mapping())  # a daemon may be running
        return pool, ()

    with closing((file := TargetFile(path)).database):
        return None if file.record().removed else case_of(path.stem, load, file.attachments())
