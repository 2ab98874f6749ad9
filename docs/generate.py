"""Writes docs/reference/ from the code's own descriptions. `make docs` runs it."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel

import metaserver
from docs.definitions import Definition, defined_in, definition
from docs.markdown import code, prose, sentence, table
from metaserver import cli, hookspecs, testing
from metaserver.config.partners import PartnerSection
from metaserver.config.root import Config
from metaserver.registry import BUILT_IN, PluginTable, Registry
from metaserver.web import app, openapi
from metaserver.web.views.query_string import LISTING_KEYS, RANKING_KEYS

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Generated from the code's descriptions. Edit those, and run `make docs`. -->"
Blocks = Iterator[str]

# The sections of the contract. A name that is in none of them is listed last.
CONTRACT = {
    "Targets and models": "Target Model Ligand Need Kind all_atoms",
    "Writing a similarity": "PairSimilarity RankBySimilarity Similarity PairBatch Measure",
    "Writing a quality score": "Quality Measurement Judgement RankByQuality",
    "Writing a method": "Consensus Evidence Verdict AssemblyEstimates Parameters SimilarityName ServerNames "
    "Reads Sample similarity_sums from_other_sources difficulty",
    "Writing a partner": "Partner Job Reply RawFile Tools Http Response Feed Offer Secret PartnerSettings "
    "TryLater CredentialsRefused JobRejected Unsuitable Deliver WebAddress AllowedHost MailAddress "
    "MailPattern ConfigPath environment_without_secrets is_score_file bounce_reason",
    "Describing a predictor": "Predictor ModelLayout ScoreLayout",
}
RESULTS = {
    "LocalPool": "local_pool",
    "Ranking": "scoring.ranking",
    "Entry": "scoring.ranking",
    "Clustering": "scoring.analysis.clusters",
    "Screen": "screening.run",
    "Comparison": "comparison",
    "SeasonEvaluation": "evaluation.season_evaluation",
}
# Of these classes, only these members are promised to users. Of the others, all are.
PROMISED = {
    "Target": "id sequence length chains stoichiometry is_complex atoms interface",
    "Model": "ca cb present coverage confidence atoms atom_confidence ligands pae reported prediction",
    "RawFile": "path content self_score on_disk",
    "Secret": "reveal",
    "Feed": "sweep",
    "LocalPool": "target names models sources receipts rank matrix table",
    "Ranking": "entries notes sources",
    "Entry": "name server score weight model",
    "Screen": "ranking export",
    "SeasonEvaluation": "rows",
    "LoopbackPartner": "models url first_after then_every token slow down min_gap pending_for_ever rubbish "
    "section",
    **dict.fromkeys(
        ["PairSimilarity", "RankBySimilarity", "RankByQuality", "Parameters", "PartnerSettings", "Speed"], ""
    ),
}
FIRST_TOPICS = ["targets", "models", "rankings", "downloads", "screens", "corrections"]
KEY_GROUPS = {"Ranking keys": RANKING_KEYS, "List keys": LISTING_KEYS}


def commands() -> Blocks:
    def walk(group: click.Group, prefix: str = "") -> Iterator[tuple[str, click.Command]]:
        for name in group.list_commands(context := click.Context(group)):
            command: Any = group.get_command(context, name)
            yield prefix + name, command
            if isinstance(command, click.Group):
                yield from walk(command, f"{name} ")

    def row(option: click.Option) -> tuple[str, str]:
        flags, meaning = ", ".join([*option.opts, *option.secondary_opts]), option.help or ""
        if isinstance(option.type, click.Choice):
            flags += " " + "|".join(option.type.choices)
        elif not option.is_flag:
            flags += " " + (option.metavar or option.type.name.upper().replace("INTEGER RANGE", "N"))
        if option.show_default and not option.is_flag:
            default = option.default if option.show_default is True else option.show_default
            meaning += f" Default: {default}."
        return code(flags), meaning

    found = dict(walk(cli.metaserver))
    options = {
        name: {row(each): each.opts[0] for each in command.params if isinstance(each, click.Option)}
        for name, command in found.items()
    }
    uses = Counter(each for rows in options.values() for each in rows)
    shared = [each for each, count in uses.items() if count > 2 and "--format" not in each[0]]
    yield "# Commands"
    yield prose(cli.metaserver.help)
    yield " · ".join(f"[`{name}`](#{name})" for name in found if " " not in name)
    yield "## Shared options"
    yield table(["Option", "Meaning"], shared)
    for name, command in found.items():
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        usage = [piece for each in arguments for piece in each.get_usage_pieces(click.Context(command))]
        common = [flag for each, flag in options[name].items() if each in shared]
        yield f"{'###' if ' ' in name else '##'} {name}"
        yield "    " + " ".join(["metaserver", name, *usage, *(f"[{flag}]" for flag in common)])
        yield prose(command.help)
        yield table(["Option", "Meaning"], (each for each in options[name] if each not in shared))


def toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, default=str, ensure_ascii=False)


def within(annotation: Any) -> Iterator[Any]:
    """A type, and all those inside it."""
    yield annotation
    for argument in get_args(annotation):
        yield from within(argument)


def default_of(model: type[BaseModel], key: str) -> str:
    if (field := model.model_fields[key]).is_required():
        return "Required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) or isinstance(value, re.Pattern) else code(toml(value))


def key_row(model: type[BaseModel], key: str) -> tuple[str, str, str]:
    """A key that only changes a default keeps the description that it inherits."""
    inherited = (getattr(base, "model_fields", {}).get(key) for base in model.__mro__)
    meaning = next((field.description for field in inherited if field and field.description), "")
    literals = (each for each in within(model.model_fields[key].annotation) if get_origin(each) is Literal)
    choices = [choice for each in literals for choice in get_args(each)]
    if any(str(choice) not in meaning + default_of(model, key) for choice in choices):
        meaning += f" Choices: {code(*choices)}."
    return code(key), default_of(model, key), meaning


def section_in(annotation: Any) -> type | None:
    kinds = (each for each in within(annotation) if inspect.isclass(each) and each is not hookspecs.Secret)
    return next(
        (each for each in kinds if hasattr(each, "model_fields") or dataclasses.is_dataclass(each)), None
    )


def section(model: Any, path: str = "", shown: Collection[str] = ()) -> Blocks:
    """A table of the config file, and then those inside it. What was just `shown` isn't repeated."""
    heads = ["Key", "Default", "Meaning"]
    yield prose(model.__doc__)
    if not hasattr(model, "model_fields"):  # a dataclass of numbers
        texts = {key: text for key, _, text in members(definition(model.__module__, model.__name__))}
        yield table(heads, ((code(key), code(f"{n:_}"), texts[key]) for key, n in vars(model()).items()))
        return
    inner = {key: kind for key, field in model.model_fields.items() if (kind := section_in(field.annotation))}
    rows = [key_row(model, key) for key in model.model_fields if key not in inner]
    yield table(
        heads, ((key, default, "As above." if text in shown else text) for key, default, text in rows)
    )
    before: list[str] = []
    for key, kind in inner.items():
        if kind is not PartnerSection:
            yield f"{'###' if path else '##'} `[{path}{key}]`"
            yield from section(kind, f"{path}{key}.", before)
            before = [key_row(kind, name)[2] for name in getattr(kind, "model_fields", ())]


def built_in(plugins: PluginTable[Any]) -> dict[str, Any]:
    return {name: plugin for name, plugin in plugins.items() if plugins.providers[name] == BUILT_IN}


def configuration() -> Blocks:
    heads, common = ["Key", "Default", "Meaning"], hookspecs.PartnerSettings
    yield "# Configuration"
    yield from section(Config)
    yield "## `[partners]`"
    yield prose(common.__doc__) + " [Partners](../partners.md) has examples."
    yield table(heads, (key_row(each, key) for each in (PartnerSection, common) for key in each.model_fields))
    kinds = built_in(Registry().partners)
    names = {kind.Settings: name for name, kind in kinds.items()}
    for name, kind in kinds.items():
        own, base = kind.Settings, kind.Settings.__base__
        changed = [
            f"`{key}` is required" if default == "Required" else code(f"{key} = {default.strip('`')}")
            for key in base.model_fields
            if (default := default_of(own, key)) != default_of(base, key)
            and not (base in names and (key.startswith("submit") or key.endswith(("_at", "_url"))))
        ]
        yield f"### `{name}`"
        yield sentence(kind.description) + (f" It has the keys of `{names[base]}`." if base in names else "")
        yield prose(own.__doc__)
        yield table(heads, (key_row(own, key) for key in own.model_fields if key not in base.model_fields))
        yield f"Changed defaults: {', '.join(changed)}." if changed else ""


def api() -> Blocks:
    routes = {
        module.__name__.rpartition(".")[2]: [
            each for each in module.routes if hasattr(each.handler, "operation")
        ]
        for module in app.API
    }
    meanings = defaultdict(set)
    for route in (route for each in routes.values() for route in each):
        for key, meaning in route.handler.operation.query.items():
            meanings[key].add(meaning)

    def row(route: Any) -> tuple[str, str, str]:
        operation, meaning = route.handler.operation, prose(route.handler.__doc__)
        path = re.sub(r"\{(\w+):[^/]*\}", r"{\1}", route.path).replace("/api/targets/{id}", "…")
        groups = {name: keys for name, keys in KEY_GROUPS.items() if keys.keys() <= operation.query.keys()}
        single = [key for key in operation.query if not any(key in keys for keys in groups.values())]
        takes = ["Files" * operation.files, *groups, code(*single)]
        takes += [f"JSON with {code(*operation.body.model_fields)}"] if operation.body else []
        own = [f" `{key}`: {text}" for key, text in operation.query.items() if len(meanings[key]) > 1]
        return code(f"{route.method} {path}"), meaning + "".join(own), ". ".join(filter(None, takes))

    yield "# HTTP API"
    yield openapi.OVERVIEW
    yield "`GET /api/openapi.json` describes the replies. Below, … stands for `/api/targets/{id}`."
    for topic in dict.fromkeys([*FIRST_TOPICS, *routes]):
        yield f"## {topic.capitalize()}"
        yield table(["Route", "What it does", "Takes"], map(row, routes[topic]))
    yield "## Query keys"
    yield " ".join(f"{name} are {code(*keys)}." for name, keys in KEY_GROUPS.items())
    yield table(
        ["Key", "Meaning"],
        ((code(key), *texts) for key, texts in sorted(meanings.items()) if len(texts) == 1),
    )


def members(of: Definition) -> list[tuple[str, str, str]]:
    """Each one's name, how it is shown and what it means. A dataclass has its parents' fields too."""
    if not isinstance(of.node, ast.ClassDef):
        return []
    parents: list[Any] = [
        each
        for each in getattr(import_module(of.module), of.name).__bases__
        if dataclasses.is_dataclass(each)
    ]
    own = {name: Definition(of.module, name, node) for name, node in defined_in(of.node).items()}
    names = PROMISED[of.name].split() if of.name in PROMISED else [name for name in own if name[0] != "_"]
    inherited = [row for each in parents for row in members(definition(each.__module__, each.__name__))]
    return inherited + [(name, own[name].shown, own[name].meaning) for name in names]


def names(definitions: Iterable[Definition]) -> Blocks:
    """A table of the plain names, and then a section for each class that has members."""
    found = {each: members(each) for each in definitions}
    yield table(["Name", "Meaning"], ((code(each.shown), each.meaning) for each in found if not found[each]))
    for each in filter(found.get, found):
        yield f"### `{each.name}`"
        yield each.meaning
        yield table(["Member", "Meaning"], ((code(shown), meaning) for _, shown, meaning in found[each]))


def python() -> Blocks:
    yield "# Python"
    yield (
        "[The guide](../plugins.md#from-python) has an example. These functions are in `metaserver`.\n"
        "A mistake in the input raises `metaserver.errors.InputError`. L is the target's length."
    )
    functions = [
        definition("metaserver", name) for name in sorted(metaserver.__all__, key="load_pool".__ne__)
    ]
    for each in functions:
        yield from (f"## `{each.name}`", f"    {each.shown}", each.meaning)
    yield "## Results"
    yield from names(definition(f"metaserver.{module}", name) for name, module in RESULTS.items())
    yield "## In `metaserver.export.tables`"
    yield from names([definition("metaserver.export.tables", "ranking_rows")])


def measures(found: PluginTable[hookspecs.Measure]) -> str:
    def row(each: hookspecs.Measure) -> tuple[str, ...]:
        span = f"{each.low:g} to {each.high:g}".replace("inf", "∞") + ", lower is better" * (
            not each.higher_is_better
        )
        details = ["residue"] * each.per_residue + ["interface"] * each.per_chain_pair
        return (
            code(each.name),
            sentence(each.description),
            span,
            each.scope.removeprefix("targets").strip(),
            ", ".join(details),
        )

    return table(["Name", "Meaning", "Range", "Only for", "Also by"], map(row, built_in(found).values()))


def parameters(plugins: PluginTable[Any]) -> str:
    owners = defaultdict(list)
    for name, plugin in built_in(plugins).items():
        given = [each.name for each in getattr(plugin, "measures", ())]
        label = code(name) + (f" (for {code(*given)})" if len(given) > 1 else "")
        for key in plugin.parameters.model_fields:
            owners[key_row(plugin.parameters, key)].append(label)
    return table(
        ["Of", "Parameter", "Default", "Meaning"], ((", ".join(each), *row) for row, each in owners.items())
    )


def plugins() -> Blocks:
    registry = Registry()
    yield "# Plugins"
    yield (
        "The built-in scores and methods come first; [Methods](../methods.md) explains\n"
        "them. From [Hooks](#hooks) on, this page is the contract for [plugins of your own](../plugins.md)."
    )
    yield from ("## Similarities", measures(registry.measures))
    yield from ("## Quality scores", measures(registry.quality_measures))
    yield "Set a parameter as in `--set pae.contact=10`, or in the config file's `[qualities.pae]`."
    yield parameters(registry.qualities)
    yield "## Methods"
    yield table(
        ["Name", "Meaning"],
        ((code(name), each.description) for name, each in built_in(registry.methods).items()),
    )
    yield parameters(registry.methods)
    yield from ("## Hooks", prose(hookspecs.__doc__))
    hooks = [name for name, hook in vars(hookspecs).items() if hasattr(hook, "metaserver_spec")]
    yield from names(definition(hookspecs.__name__, name) for name in hooks)
    placed = " ".join(CONTRACT.values()).split()
    others = " ".join(name for name in hookspecs.__all__ if name not in placed)
    for title, listed in (CONTRACT | {"Other names": others}).items():
        yield f"## {title}"
        yield from names(definition(hookspecs.__name__, name) for name in listed.split())
    yield from ("## Testing", "These names are in `metaserver.testing`.")
    yield from names(definition(testing.__name__, name) for name in testing.__all__)


PAGES = (commands, configuration, api, python, plugins)


def text_of(blocks: Blocks) -> str:
    return "\n\n".join([NOTICE, *filter(None, blocks)]) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / f"{page.__name__}.md").write_text(text_of(page()), encoding="utf-8")
