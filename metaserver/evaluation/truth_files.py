"""The native, the table and the QA files that are stored as attachments in a target's file."""

from __future__ import annotations

import re
from contextlib import closing
from pathlib import Path

from metaserver.errors import Conflict, InputError
from metaserver.evaluation.cases import NATIVE, QA_FOLDER, TABLE, TABLE_SUFFIXES
from metaserver.evaluation.qa_files import read_qa_file
from metaserver.evaluation.truth import ids_of, plain_id
from metaserver.scoring.pool import Pool
from metaserver.season.stored_pool import StoredPool
from metaserver.store.layout import target_path
from metaserver.store.target_file import TargetFile
from metaserver.structures.files import RawFile
from metaserver.structures.mapping.native_copies import native_copies
from metaserver.structures.mapping.natives import Native, map_native
from metaserver.structures.target import Target

WITHDRAWN = "withdrawn/"  # before the name of an attachment that no longer counts
QA_FILE = re.compile(rb"(?i)PFRMAT\s+QA\b")


def read_attachments(data: Path, target_id: str) -> tuple[dict[str, RawFile], Target]:
    """Without loading the models: most closed targets have no truth yet."""
    with closing((file := TargetFile(target_path(data, target_id))).database):
        return file.attachments(), file.target()


def numbers_of_native(stored: StoredPool) -> list[int]:
    """The models that are the target's native, and so must not vote."""
    models, file = stored.pool.models, stored.file.attachments().get(NATIVE)
    try:
        rows = native_copies(Native(file), models) if file else []
    except InputError:  # the outcome's notes say why the native is not used
        return []
    return [models[row].prediction.number for row in rows]


def attachment_name(file: RawFile, pool: Pool) -> str:
    """What kind of file it is. InputError if it is no good as that kind."""
    target = pool.target
    if QA_FILE.search(file.content):
        submission = read_qa_file(file)
        if plain_id(submission.target) not in ids_of(target.id, pool.names.values()):
            raise Conflict(f"{file.path} is about {submission.target}, not {target.id}")
        return f"{QA_FOLDER}{submission.group}/{submission.stage}"
    if file.path.lower().endswith(TABLE_SUFFIXES):
        return TABLE
    if not target.is_complete:
        raise InputError(f"{target.id} has no model to evaluate yet")
    map_native(file, target)
    return NATIVE
