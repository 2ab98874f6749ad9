"""A method with its parameters resolved, and all that it reads."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from metaserver.config.root import Config
from metaserver.errors import InputError, PluginFailed
from metaserver.hookspecs import RankByQuality, Target
from metaserver.registry import BUILT_IN, PluginTable, Registry
from metaserver.runtime.lru import LruDict
from metaserver.scoring.calls import ask_method, quality_parameters
from metaserver.scoring.context import RankingContext, configured_context
from metaserver.scoring.estimates.assembly import POSE, own_measures
from metaserver.scoring.pool import Needs
from metaserver.scoring.quality_scores import QualitySpec
from metaserver.scoring.runners import Runner, Task

Answer = TypeVar("Answer")
FIRST_VERSION = "1"
CHECK_TIMEOUT = 20  # seconds; a daemon that checks its config is not serving yet

# What added plugins have answered, or are still to. A page then waits for no worker, and a hang takes one.
_answers: LruDict[Hashable, Future[Any]] = LruDict(512)
_asking = threading.Lock()


@dataclass(frozen=True)
class MethodSpec:
    method: str
    parameters: Mapping[str, Any]  # all of them, checked; plain data, which a worker reads without the plugin
    needs: Needs  # with those of the methods that it reads
    context: RankingContext
    own_needs: Needs = field(default_factory=Needs)
    methods: tuple[MethodSpec, ...] = ()  # that it reads
    # Its own, and then whatever it reads that has parameters or a later version than the first.
    version: str = FIRST_VERSION
    reads_assembly: bool = False  # or a method that it reads does; `needs` then has what that takes
    takes_sample: bool = False  # as do all methods that it reads

    def with_those_it_reads(self) -> Iterator[MethodSpec]:
        yield self
        for spec in self.methods:
            yield from spec.with_those_it_reads()


def resolve_method(
    registry: Registry,
    context: RankingContext,
    target: Target,
    method: str,
    overrides: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
    timeout: float | None = None,
) -> MethodSpec:
    """Overrides may be text, as in a URL. `quality.key` sets a parameter of a quality score that it reads.

    With a `runner`, an added plugin's code runs there, and not in this process. Past `timeout` seconds
    without its answer, the plugin counts as failing for this caller.
    """
    own = {key: value for key, value in (overrides or {}).items() if "." not in key}
    dotted = {key: value for key, value in (overrides or {}).items() if "." in key}
    return _Resolver(registry, context, runner, dotted, timeout).method(method, own, target, ())


def resolve_quality(
    registry: Registry,
    context: RankingContext,
    measure: str,
    overrides: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> QualitySpec:
    """As `resolve_method`. Each key of `overrides` is `quality.key`, so one mapping serves many scores."""
    return _Resolver(registry, context, runner, overrides or {}).quality(measure, {})


@dataclass(frozen=True)
class _Resolver:
    registry: Registry
    context: RankingContext
    runner: Runner | None
    quality_overrides: Mapping[str, Any]
    timeout: float | None = None

    def __post_init__(self) -> None:
        for dotted in self.quality_overrides:
            self.registry.qualities.named(dotted.rpartition(".")[0])

    def method(
        self, name: str, overrides: Mapping[str, Any], target: Target, readers: tuple[str, ...]
    ) -> MethodSpec:
        registry = self.registry
        plugin = registry.methods.named(name)
        if name in readers:
            raise InputError(f"methods can't read each other in a circle: {' reads '.join([*readers, name])}")
        settings = {**self.context.parameters.get(name, {}), **overrides}
        request = self._ask(registry.methods, name, ask_method, settings, target)
        for measure in request.similarities:
            registry.measures.named(measure)
        qualities = tuple(self.quality(*each) for each in request.qualities.items())
        methods = tuple(self.method(*each, target, (*readers, name)) for each in request.methods.items())
        parameters = request.parameters
        if isinstance(plugin, RankByQuality) and plugin.shares_parameters and qualities:
            parameters = json.loads(qualities[0].parameters or "{}")
        own = Needs(request.similarities, qualities)
        needs = Needs.union([own, *(spec.needs for spec in methods)])
        reads_assembly = target.is_complex and (
            plugin.reads_assembly or any(each.reads_assembly for each in methods)
        )
        if reads_assembly:
            read = {spec.measure for spec in needs.qualities}
            lacking = [self.quality(measure, {}) for measure in own_measures(target) if measure not in read]
            needs = Needs.union([needs, Needs((POSE,), tuple(lacking))])
        if len({spec.measure for spec in needs.qualities}) < len(needs.qualities):
            raise InputError(f"{name} reads a quality score with two different sets of parameters")
        version = "; ".join([plugin.version, *self._versions(qualities, methods)])
        takes_sample = plugin.takes_sample and all(each.takes_sample for each in methods)
        return MethodSpec(
            name, parameters, needs, self.context, own, methods, version, reads_assembly, takes_sample
        )

    def quality(self, measure: str, overrides: Mapping[str, Any]) -> QualitySpec:
        name = self.registry.quality_of(measure).name
        settings = {**self.context.quality_parameters.get(name, {}), **overrides}
        for dotted, value in self.quality_overrides.items():
            owner, _, key = dotted.rpartition(".")
            if owner == name:
                settings[key] = value
        if not (settings or self.registry.qualities[name].parameters.model_fields):
            return QualitySpec(measure)
        return QualitySpec(measure, self._ask(self.registry.qualities, name, quality_parameters, settings))

    def _versions(self, qualities: tuple[QualitySpec, ...], methods: tuple[MethodSpec, ...]) -> list[str]:
        read = [
            (each.measure, self.registry.quality_of(each.measure).version, each.parameters)
            for each in qualities
        ]
        read += [
            (each.method, each.version, json.dumps(each.parameters) if each.parameters else "")
            for each in methods
        ]
        return [" ".join(each).strip() for each in read if each[1:] != (FIRST_VERSION, "")]

    def _ask(
        self,
        table: PluginTable[Any],
        name: str,
        question: Callable[..., Answer],
        settings: Mapping[str, Any],
        *target: Target,
    ) -> Answer:
        call, provider = partial(question, self.registry, name, settings, *target), table.providers[name]
        if self.runner is None or provider == BUILT_IN:
            return call()
        key = (
            self.runner,
            self.registry,
            question,
            name,
            repr(settings),
            target,
            *(each.chains for each in target),
        )
        with _asking:
            answer = _answers.recall(key)
            if answer is None or (answer.done() and (answer.cancelled() or answer.exception())):
                answer = _answers[key] = self.runner.submit(Task(call, name, provider, "instant"))
        try:
            return answer.result(self.timeout)
        except TimeoutError:
            raise PluginFailed(name, "it has not yet said what it reads") from None


def check_method(
    registry: Registry,
    context: RankingContext,
    method: str,
    overrides: Mapping[str, Any] | None = None,
    runner: Runner | None = None,
) -> None:
    """Raise what `resolve_method` would, before there is a target."""
    resolve_method(registry, context, Target("any"), method, overrides, runner, CHECK_TIMEOUT)


def check_methods(config: Config, registry: Registry, runner: Runner | None = None) -> None:
    """Name the key of any method, quality score or parameter in the config that does not exist."""
    scoring, context = config.scoring, configured_context(config)
    for name in config.qualities:
        if name in registry.qualities or not registry.failures:
            with _in_config("qualities"):
                measure = registry.qualities.named(name).measures[0].name
                _Resolver(registry, context, runner, {}, CHECK_TIMEOUT).quality(measure, {})
    keys = dict.fromkeys(scoring.columns, "scoring.columns") | {scoring.method: "scoring.method"}
    for method, key in (dict.fromkeys(config.methods, "methods") | keys).items():
        if method not in registry.methods and registry.failures and key != "scoring.method":
            continue  # it may be a broken plugin's, which must cost no more than its own column
        with _in_config(key if method not in registry.methods else "methods"):
            check_method(registry, context, method, None, runner)


@contextmanager
def _in_config(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
    except PluginFailed:
        pass  # its column says so
