"""What tests need from outside the repository. Without it they skip; in CI they fail."""

import importlib
import os
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock

SHARED = Path(__file__).resolve().parents[3] / "shared"


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative):
    """A path under ../shared."""
    path = SHARED / relative
    if not path.exists():
        unavailable(f"needs ../shared/{relative}")
    return path


def unpacked(relative):
    """A folder holding the members of an archive under ../shared, unpacked once. Don't write to it."""
    archive = shared(relative)
    cache = Path(tempfile.gettempdir()) / f"metaserver-test-data-{os.getuid()}"
    folder = cache / f"{relative.replace('/', '_')}-{archive.stat().st_size}"
    cache.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = tempfile.mkdtemp(dir=cache)
            with tarfile.open(archive) as members:
                members.extractall(partial, filter="data")
            Path(partial).rename(folder)
    return folder


def program(name):
    """The path of an outside program."""
    path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    return path or unavailable(f"needs the program {name}")


def library(name):
    """A Python package from the dev extra."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return unavailable(f"needs the Python package {name}")
