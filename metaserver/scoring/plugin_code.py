"""Tells when a plugin has been edited, so that its old values and its new ones never share a column."""

from __future__ import annotations

import ast
import hashlib
import inspect
from functools import cache
from pathlib import Path

from metaserver.hookspecs import Consensus, Quality, Similarity
from metaserver.registry import BUILT_IN
from metaserver.store.scores import ScoreStore


def stored_version(plugin: Similarity | Quality, provider: str, store: ScoreStore | None) -> str:
    """What its values are kept under. Those from before an edit stay, and count again if it is undone."""
    if store is None or provider == BUILT_IN or (digest := code_digest(plugin)) is None:
        return plugin.version
    kind = "similarity" if isinstance(plugin, Similarity) else "quality"
    first = store.first_code(f"{kind} {plugin.name} {plugin.version}", digest)
    return plugin.version if digest == first else f"{plugin.version} {digest}"


def code_digest(plugin: Similarity | Quality) -> str | None:
    """Of the files of its class and of the functions that it was given. A notebook's plugin has none."""
    parts = [type(plugin), *filter(inspect.isfunction, vars(plugin).values())]
    try:
        return hashlib.sha256(repr([_code_around(part) for part in parts]).encode()).hexdigest()[:16]
    except (OSError, TypeError, SyntaxError):
        return None


@cache  # the file may change while this process runs the code that it loaded
def _code_around(part: type) -> str:
    """Its file, without the comments, the layout, the other plugins' classes and any `version`."""
    if part.__module__.startswith("metaserver."):
        return ""
    tree, names = ast.parse(Path(inspect.getfile(part)).read_bytes()), vars(inspect.getmodule(part) or object)

    def is_another_plugin(node: ast.stmt) -> bool:
        found = names.get(node.name) if isinstance(node, ast.ClassDef) else None
        is_plugin = isinstance(found, type) and issubclass(found, (Similarity, Quality, Consensus))
        return is_plugin and found not in getattr(part, "__mro__", ())

    tree.body = [node for node in tree.body if not is_another_plugin(node)]
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg == "version":
            node.value = ast.Constant("")
    return ast.unparse(tree)
