"""Small JSON files of what earlier targets taught. `rank` reads them without opening a database."""

from __future__ import annotations

import os
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from metaserver.errors import InputError, StoreError, first_mistake


class JsonFile(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Kind = TypeVar("Kind", bound=JsonFile)


def read_json_file(path: Path, kind: type[Kind]) -> Kind | None:
    """None if there is no such file."""
    try:
        return _parse(path.read_bytes(), kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {first_mistake(error)}; delete the file to do without it") from error


@lru_cache(4)
def _parse(content: bytes, kind: type[Kind]) -> Kind:
    return kind.model_validate_json(content)


def write_json_file(path: Path, learnt: JsonFile) -> None:
    """A reader sees the old file or the new one, whatever happens meanwhile."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8") as stream:
            print(learnt.model_dump_json(indent=1), file=stream, flush=True)
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}") from error
