"""Writes a new plugin's folder: a package of one module, which also works as a loose file."""

from __future__ import annotations

import re
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from metaserver.errors import InputError
from metaserver.registry import Registry

# It must do as a folder, a package, a column, and the METHOD in `--set METHOD.KEY=VALUE`.
USABLE_NAME = re.compile(r"[a-z0-9]([a-z0-9_-]{0,38}[a-z0-9])?", re.ASCII | re.IGNORECASE)
FIXED_COLUMNS = ("rank", "model", "server", "cluster")


def write_plugin(kind: str, name: str, parent: Path) -> Path:
    """Return the path of the module."""
    stem = name.lower().replace("-", "_")
    module = f"metaserver_{stem}"
    _require_free(name, module)
    folder = parent / name
    try:
        folder.mkdir()
    except FileExistsError:
        raise InputError(f"{folder} exists, and is left as it is") from None
    (folder / "tests").mkdir()  # beside the module, a test would be loaded as a loose plugin
    templates = Environment(
        loader=PackageLoader(__name__),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    files = {
        f"{module}.py": f"{kind}.py",
        f"tests/test_{stem}.py": "test_partner.py" if kind == "partner" else "test_scoring.py",
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
    }
    for path, template in files.items():
        text = templates.get_template(f"{template}.jinja").render(kind=kind, name=name, module=module)
        (folder / path).write_text(text, encoding="utf-8")
    return folder / f"{module}.py"


def _require_free(name: str, module: str) -> None:
    if not USABLE_NAME.fullmatch(name):
        raise InputError(f"{name!r} won't do as a name: use up to 40 letters and digits, with - or _ inside")
    if name.lower() in FIXED_COLUMNS:
        raise InputError(f"{name} is a column of every ranking; choose another name")
    registry = Registry()
    for table in (*registry.tables(), registry.similarities):
        for taken, provider in table.providers.items():
            if taken.lower() == name.lower():
                raise InputError(f"{provider} already has a {table.kind} called {taken}; choose another name")
    if find_spec(module):
        raise InputError(f"its module would be {module}, which is installed already; choose another name")
