"""Finds plugins, in entry points and in a folder of loose files, and looks up what they register."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar, get_args

import pluggy

from metaserver import hookspecs
from metaserver.errors import InputError, describe
from metaserver.hookspecs import (
    Consensus,
    Measure,
    Need,
    Partner,
    Predictor,
    Quality,
    RankByQuality,
    Similarity,
)
from metaserver.structures.predictors.known import KnownPredictors, built_in_predictors

BUILT_IN = "metaserver"
HOOK_OF_KIND = {
    Similarity: "register_similarities",
    Quality: "register_qualities",
    Consensus: "register_methods",
    Predictor: "register_predictors",
}
Plugin = TypeVar("Plugin")


@dataclass(frozen=True)
class Source:
    """A module that may hold hooks. Its provider is the package or the loose file that it came with."""

    name: str
    provider: str
    load: Callable[[], ModuleType]


class PluginTable(Mapping[str, Plugin], Generic[Plugin]):
    """The registered objects of one kind, by name."""

    def __init__(self, kind: str, *required: str) -> None:
        self.kind, self._required = kind, required
        self.providers: dict[str, str] = {}
        self._plugins: dict[str, Plugin] = {}

    def add(self, name: str, plugin: Plugin, provider: str) -> None:
        if name in self._plugins:
            raise ValueError(f"{self.providers[name]} already has a {self.kind} called {name}")
        if not isinstance(name, str) or not name:
            raise TypeError(f"a {self.kind}'s name must be text, not {name!r}")
        if missing := [attribute for attribute in self._required if not hasattr(plugin, attribute)]:
            raise TypeError(f"the {self.kind} {name} has no {missing[0]}")
        self._plugins[name], self.providers[name] = plugin, provider

    def named(self, name: str) -> Plugin:
        """Look up a name that a user typed."""
        if name not in self._plugins:
            raise InputError(f"there is no {self.kind} called {name!r}; choose from {', '.join(self)}")
        return self._plugins[name]

    def __getitem__(self, name: str) -> Plugin:
        return self._plugins[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._plugins)

    def __len__(self) -> int:
        return len(self._plugins)


class Registry:
    """Every plugin. One that fails to load is left out, with its reason in `failures`.

    A kind's hook first runs when that kind is asked for, so ranking never imports a partner's libraries.
    """

    def __init__(
        self,
        folder: Path | None = None,
        excluded: Mapping[str, str] | None = None,
        only: str | None = None,
        objects: Sequence[object] = (),
    ) -> None:
        self.folder = folder
        self.objects = tuple(objects)  # plugins, and modules with hooks, that a notebook hands over
        self.only = only  # the one provider that is imported beside the built-ins; None for all
        self.excluded = dict(excluded or {})  # provider -> why it must not even be imported
        self.failures = dict(self.excluded)

    def __reduce__(self) -> tuple[Callable[..., Registry], tuple[Any, ...]]:
        if self.objects:  # they exist in no other process
            return Registry, (self.folder, self.excluded, self.only, self.objects)
        # Other plugins don't travel to workers: each process loads its own, once.
        return _registry_of_this_process, (self.folder, tuple(self.excluded.items()), self.only)

    def confined_to(self, provider: str) -> Registry:
        return Registry(self.folder, self.excluded, provider, self.objects)

    @cached_property
    def similarities(self) -> PluginTable[Similarity]:
        return self._fill(
            PluginTable("similarity plugin", "measures", "version", "needs", "compare"),
            "register_similarities",
        )

    @cached_property
    def qualities(self) -> PluginTable[Quality]:
        return self._fill(
            PluginTable("quality score", "version", "parameters", "judge"), "register_qualities"
        )

    @cached_property
    def methods(self) -> PluginTable[Consensus]:
        table = self._fill(
            PluginTable("method", "parameters", "unit", "version", "score"), "register_methods"
        )
        self.link_qualities(table)
        return table

    def link_qualities(self, methods: Mapping[str, Consensus]) -> None:
        """Tell each `RankByQuality` the range and the parameters of the score that it ranks by."""
        for name, method in methods.items():
            if isinstance(method, RankByQuality) and name in self.quality_measures:
                method.adopt(self.quality_measures[name], self.quality_of(name).parameters)

    @cached_property
    def partners(self) -> PluginTable[type[Partner]]:
        return self._fill(PluginTable("partner kind"), "register_partners")

    @cached_property
    def predictors(self) -> PluginTable[Predictor]:
        return self._fill(PluginTable("predictor", "layouts", "headers"), "register_predictors")

    @cached_property
    def known_predictors(self) -> KnownPredictors:
        """What the reader needs. Added ones are tried first, since they often refine a built-in layout."""
        added = [one for name, one in self.predictors.items() if self.predictors.providers[name] != BUILT_IN]
        built_in = built_in_predictors()
        return KnownPredictors([*added, *built_in.by_name.values()]) if added else built_in

    @cached_property
    def measures(self) -> PluginTable[Measure]:
        return self._measures_of(self.similarities, PluginTable("similarity"))

    @cached_property
    def quality_measures(self) -> PluginTable[Measure]:
        return self._measures_of(self.qualities, PluginTable("quality score"))

    def source_of(self, measure: str) -> Similarity:
        """The plugin that computes a measure."""
        wanted = self.measures.named(measure)
        return next(plugin for plugin in self.similarities.values() if wanted in plugin.measures)

    def quality_of(self, measure: str) -> Quality:
        """The same for a quality score's measure."""
        wanted = self.quality_measures.named(measure)
        return next(plugin for plugin in self.qualities.values() if wanted in plugin.measures)

    def versions(self) -> dict[str, str]:
        """Of every scoring plugin, by kind and name."""
        kinds: dict[str, PluginTable[Any]] = {
            "similarity": self.similarities,
            "quality": self.qualities,
            "method": self.methods,
        }
        return {f"{kind} {name}": table[name].version for kind, table in kinds.items() for name in table}

    def tables(self) -> list[PluginTable[Any]]:
        return [self.measures, self.quality_measures, self.methods, self.partners, self.predictors]

    def _measures_of(self, plugins: PluginTable[Any], table: PluginTable[Measure]) -> PluginTable[Measure]:
        for name, plugin in plugins.items():
            provider = plugins.providers[name]
            try:
                if unknown := set(plugin.needs).difference(get_args(Need)):
                    raise ValueError(
                        f"{name} needs {min(unknown)!r}; choose from {', '.join(get_args(Need))}"
                    )
                for measure in plugin.measures:
                    if isinstance(plugin, Similarity) and not (measure.is_fraction or measure.to_similarity):
                        raise ValueError(
                            f"{measure.name} does not rise from 0 to 1, so it needs `to_similarity`"
                        )
                    table.add(measure.name, measure, provider)
            except Exception as error:
                self.failures[provider] = describe(error)
        return table

    def sources(self) -> list[Source]:
        """Built-ins come first, so that no other plugin can take their names."""
        sources = [
            Source(point.value, point.dist.name if point.dist else point.name, point.load)
            for point in importlib.metadata.entry_points(group="metaserver")
        ]
        if self.folder:
            if not self.folder.is_dir():
                raise InputError(f"plugins: {self.folder} is not a folder")
            files = sorted(self.folder.glob("[!._]*.py"))
            sources += [Source(file.name, file.name, partial(_import_file, file)) for file in files]
        sources += map(_given_source, self.objects)
        return sorted(sources, key=lambda source: source.provider != BUILT_IN)

    @cached_property
    def _manager(self) -> pluggy.PluginManager:
        manager = pluggy.PluginManager("metaserver")
        manager.add_hookspecs(hookspecs)
        for source in self.sources():
            if source.provider in self.excluded or (
                self.only and source.provider not in (self.only, BUILT_IN)
            ):
                continue
            name = f"{source.provider}/{source.name}"
            try:
                manager.register(module := source.load(), name)
                manager.check_pending()
                if not manager.get_hookcallers(module):
                    raise ValueError("it has no function marked @hookimpl")
            except (Exception, SystemExit) as error:
                self.failures[source.provider] = describe(error)
                if manager.has_plugin(name):
                    manager.unregister(name=name)
        return manager

    def _fill(self, table: PluginTable[Any], hook: str) -> PluginTable[Any]:
        # One implementation at a time, to know whose objects they are and to survive its failure.
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            provider = implementation.plugin_name.partition("/")[0]
            try:
                implementation.function(lambda plugin, by=provider: table.add(plugin.name, plugin, by))
            except (Exception, SystemExit) as error:
                self.failures[provider] = describe(error)
        return table


def _given_source(given: object) -> Source:
    """A module as it is, or a plugin object in a module that registers it."""
    if isinstance(given, ModuleType):
        return Source(given.__name__, given.__name__, lambda: given)
    hook = next((hook for kind, hook in HOOK_OF_KIND.items() if isinstance(given, kind)), None)
    if hook is None:
        advice = f"; pass an instance, as in {given.__name__}()" if isinstance(given, type) else ""
        raise InputError(f"plugins: {given!r} is no similarity, single-model score, method or module{advice}")
    module = ModuleType(f"{type(given).__name__} {getattr(given, 'name', '')}".strip())
    setattr(module, hook, hookspecs.hookimpl(lambda register: register(given)))
    return _given_source(module)


def _import_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"metaserver_loose_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _registry_of_this_process(
    folder: Path | None, excluded: tuple[tuple[str, str], ...], only: str | None
) -> Registry:
    return Registry(folder, dict(excluded), only)
