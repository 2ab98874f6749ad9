"""Signatures, docstrings and comments, as the source has them."""

import ast
import dataclasses
import inspect
import tokenize
from functools import cache
from importlib import import_module
from typing import Any

from docs.markdown import sentence

INTERNAL_ARGUMENTS = {"self", "cls", "engine", "bar", "progress", "external"}


@dataclasses.dataclass(frozen=True)
class Definition:
    """A name in the source, which is read since comments are gone once a module is imported."""

    module: str
    name: str
    node: Any

    @property
    def meaning(self) -> str:
        """Its docstring, or else the comment after it or above it."""
        if isinstance(self.node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            return (ast.get_docstring(self.node) or "").partition("\n\n>>> ")[0]
        comments, line = source_of(self.module)[1], self.node.lineno
        found = [comments[line]] if line in comments else []
        while self.node.lineno not in comments and (above := comments.get(line := line - 1)):
            if not above.line.lstrip().startswith("#"):
                break
            found.insert(0, above)
        return sentence(" ".join(each.string.lstrip("# ") for each in found))

    @property
    def shown(self) -> str:
        """As it is called, or with its default."""
        node = self.node
        if isinstance(node, ast.ClassDef):
            node = defined_in(node).get("__init__")
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            if any("property" in ast.unparse(each) for each in node.decorator_list):
                return self.name
            arguments = ast.parse(ast.unparse(node)).body[0].args  # type: ignore[attr-defined]
            for each in ast.walk(arguments):
                vars(each).pop("annotation", None)
            parts = [
                each
                for each in ast.unparse(arguments).split(", ")
                if each.split("=")[0] not in INTERNAL_ARGUMENTS
            ]
            return "async " * isinstance(node, ast.AsyncFunctionDef) + f"{self.name}({', '.join(parts)})"
        value = getattr(node, "value", None)
        return (
            f"{self.name} = {value.value!r}"
            if isinstance(value, ast.Constant) and value.value not in (None, "")
            else self.name
        )


@cache
def source_of(module: str) -> tuple[ast.Module, dict[int, tokenize.TokenInfo]]:
    """Its tree, and its comments by line."""
    text = inspect.getsource(import_module(module))
    tokens = tokenize.generate_tokens(iter(text.splitlines(keepends=True)).__next__)
    return ast.parse(text), {token.start[0]: token for token in tokens if token.type == tokenize.COMMENT}


def defined_in(parent: ast.Module | ast.ClassDef) -> dict[str, Any]:
    def name_of(node: Any) -> str:
        target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
        return getattr(node, "name", "") or getattr(target, "id", "")

    return {name: node for node in parent.body if (name := name_of(node))}


def definition(module: str, name: str) -> Definition:
    tree = source_of(module)[0]
    if node := defined_in(tree).get(name):
        return Definition(module, name, node)
    imports = (each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom))
    return definition(
        next(each.module or "" for each in imports if name in [one.name for one in each.names]), name
    )
