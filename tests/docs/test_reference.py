"""The manual names every key, command, option and hook, and its links lead somewhere."""

import dataclasses
import inspect
import re
import typing
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import click
import pytest
from pydantic import BaseModel

from metaserver import hookspecs, testing
from metaserver.cli import metaserver
from metaserver.config.root import Config
from metaserver.registry import Registry
from tests.support.manual import PAGES, ROOT, text_of, tokens_of

REGISTRY = Registry()
LINK = re.compile(r"\]\(([^)\s]+)\)")


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def sections_of(page):
    """The text under each heading, with its subsections, by anchor."""
    tokens, lines = tokens_of(page), text_of(page).splitlines()
    headings = [
        (token.tag, token.map[0], title.content)
        for token, title in pairwise(tokens)
        if token.type == "heading_open"
    ]
    sections = {}
    for index, (level, start, title) in enumerate(headings):
        end = next((line for tag, line, _ in headings[index + 1 :] if tag <= level), None)
        sections[anchor(title)] = "\n".join(lines[start:end])
    return sections


def linked(page, address):
    """The file and the anchor that a link leads to."""
    parts = urlsplit(address)
    return (
        ((ROOT / page).parent / unquote(parts.path)).resolve() if parts.path else ROOT / page
    ), parts.fragment


def with_its_links(page, heading):
    """A section, and the pages or sections that it links to."""
    sections = sections_of(page)
    assert anchor(heading) in sections, f"Add a section '## {heading}' to {page}"
    texts = [sections[anchor(heading)]]
    for file, fragment in (linked(page, address) for address in LINK.findall(texts[0])):
        if file.suffix == ".md" and file.exists():
            texts.append(sections_of(file).get(fragment, "") if fragment else text_of(file))
    return "\n".join(texts)


def require_named(names, text, place):
    """Each name must stand in backticks."""
    words = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    missing = [f"`{name}`" for name in dict.fromkeys(names) if name not in words]
    assert not missing, f"Add {', '.join(missing)} to {place}"


def keys_in(annotation):
    """Those of its inner tables too."""
    if not isinstance(annotation, type):
        for argument in typing.get_args(annotation):
            yield from keys_in(argument)
    elif dataclasses.is_dataclass(annotation):
        yield from (field.name for field in dataclasses.fields(annotation))
    elif issubclass(annotation, BaseModel) and annotation is not hookspecs.Secret:
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_in(field.annotation)


@pytest.mark.parametrize("name", Config.model_fields)
def test_every_config_key_is_documented(name):
    page = "docs/configuration.md"
    annotation = Config.model_fields[name].annotation
    keys = [name, *keys_in(annotation)]
    heading = f"`[{name}]`" if keys[1:] or typing.get_origin(annotation) is dict else "Top level"
    if name == "partners":
        keys += [key for kind in REGISTRY.partners.values() for key in (kind.name, *keys_in(kind.Settings))]
    place = f"'## {heading}' in {page}, or to a page that it links to"
    require_named(keys, with_its_links(page, heading), place)


@pytest.mark.parametrize("method", REGISTRY.methods)
def test_every_method_and_parameter_is_documented(method):
    # Each class of difficulty has the same parameters.
    keys = [re.sub("^(medium|easy)_", "hard_", key) for key in keys_in(REGISTRY.methods[method].parameters)]
    text = with_its_links("docs/configuration.md", "`[methods]`")
    require_named([method, *keys], text, "docs/methods.md")


def commands_of(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands_of(command, f"{name} ")


COMMANDS = dict(commands_of(metaserver))


def options_of(command):
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    return [flag for option in options for flag in (*option.opts, *option.secondary_opts)]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    page, options = "docs/commands.md", options_of(COMMANDS[name])
    text = with_its_links(page, name) + with_its_links(page, "Shared options")
    require_named(options, text, f"'## {name}' in {page}")
    in_table = re.findall(r"^\| `(--[\w-]+)", sections_of(page)[anchor(name)], re.MULTILINE)
    assert set(in_table) <= set(options), f"Remove {set(in_table) - set(options)} from '## {name}' in {page}"


def test_every_hook_is_documented_with_its_arguments():
    hooks = [hook for hook in vars(hookspecs).values() if hasattr(hook, "metaserver_spec")]
    assert len(hooks) >= 4
    for hook in hooks:
        call = f"`{hook.__name__}({', '.join(inspect.signature(hook).parameters)})`"
        assert call in text_of("docs/plugins.md"), f"Add {call} to docs/plugins.md"


def test_every_name_in_the_contract_is_documented():
    kinds = (
        "Similarity PairBatch Measure Quality Consensus Evidence Verdict Partner Feed Job Reply Offer Tools"
    )
    members = [
        member
        for kind in (getattr(hookspecs, name) for name in kinds.split())
        for member in (*vars(kind), *inspect.get_annotations(kind))
        if not member.startswith("_")
    ]
    require_named(
        [*hookspecs.__all__, *testing.__all__, *members], text_of("docs/plugins.md"), "docs/plugins.md"
    )


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    inline = [child for token in tokens_of(page) for child in token.children or ()]
    addresses = filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline))
    broken = []
    for address in (address for address in addresses if not urlsplit(address).scheme):
        file, fragment = linked(page, address)
        if not file.exists() or (fragment and fragment not in sections_of(file)):
            broken.append(address)
    assert not broken, f"{page} links to files or headings that don't exist: {', '.join(broken)}"


def test_the_readme_lists_every_page():
    missing = [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")]
    assert not missing, f"Link {', '.join(missing)} from README.md"


def test_the_architecture_page_lists_the_folders():
    listed = set(
        re.findall(r"`(\w+)/`", "\n".join(re.findall(r"(?m)^\|.*", text_of("docs/architecture.md"))))
    )
    folders = {file.parent.name for file in (ROOT / "metaserver").glob("*/__init__.py")}
    assert listed == {"metaserver", *folders}
