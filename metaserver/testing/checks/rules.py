"""The rules that all scoring plugins share, and how a broken one is reported."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from metaserver.errors import PluginFailed, describe
from metaserver.hookspecs import Consensus, Measure, Need, Quality, Similarity
from metaserver.registry import PluginTable, Registry
from metaserver.scoring.engine import Engine
from metaserver.scoring.runners import Threads

Input = TypeVar("Input")

NOISE = 1e-4  # what float32 sums may differ by when their order changes
THREADS = 4


class ContractBroken(AssertionError):
    """What a check raises. It names the rule, the input that showed it, and what to change."""


@dataclass(frozen=True)
class Speed:
    """What a passed check returns: the best of three timings."""

    plugin: str
    seconds: float
    per: str

    def __repr__(self) -> str:
        return f"{self.plugin}: {self.seconds * 1e6:,.1f} µs per {self.per}"


@dataclass(frozen=True)
class Trial:
    """One plugin in one situation."""

    plugin: str
    situation: str

    def require(self, holds: object, rule: str, advice: str) -> None:
        if not holds:
            raise self._broken(rule, advice)

    def require_same(
        self,
        rule: str,
        values: tuple[ArrayLike, ArrayLike],
        labels: Sequence[str],
        advice: str,
        tolerance: float = NOISE,
    ) -> None:
        one, other = map(np.asarray, values)
        for index in np.flatnonzero(~np.isclose(one, other, rtol=0, atol=tolerance, equal_nan=True)).tolist():
            raise self._broken(
                rule, f"{labels[index]} gave {one[index]:.4f}, then {other[index]:.4f}. {advice}"
            )

    @contextmanager
    def calling(self, advice: str) -> Iterator[None]:
        """Report whatever the core would refuse: an exception, a wrong shape, NaN, a value out of range."""
        try:
            yield
        except ContractBroken:
            raise
        except Exception as error:
            reason = error.reason if isinstance(error, PluginFailed) else describe(error)
            raise self._broken("results", f"{reason}. {advice}") from error

    def _broken(self, rule: str, advice: str) -> ContractBroken:
        return ContractBroken(f"{self.plugin} breaks the rule on {rule}, with {self.situation}: {advice}")


def declared(plugin: Any, kind: type, *texts: str) -> Trial:
    """Check what any plugin must be and have, before it is called."""
    trial = Trial(getattr(plugin, "name", None) or type(plugin).__name__, "its class")
    trial.require(
        isinstance(plugin, kind), "declarations", f"pass an instance of a {kind.__name__} subclass."
    )
    require_texts(trial, plugin, *texts)
    return trial


def declared_measures(trial: Trial, plugin: Similarity | Quality) -> list[Measure]:
    measures = list(getattr(plugin, "measures", ()))
    are_measures = measures and all(isinstance(measure, Measure) for measure in measures)
    trial.require(are_measures, "declarations", "set `measures` to a list of `Measure`.")
    advice = f"set `needs` to a set of any of {', '.join(get_args(Need))}."
    trial.require(set(plugin.needs) <= set(get_args(Need)), "declarations", advice)
    return measures


def require_texts(trial: Trial, plugin: Any, *texts: str) -> None:
    for attribute in ("name", *texts):
        value = getattr(plugin, attribute, None)
        trial.require(value and isinstance(value, str), "declarations", f"set `{attribute}` to a text.")


def check_purity(
    trial: Trial, call: Callable[[Input], np.ndarray], given: Input, labels: Sequence[str]
) -> None:
    before = _arrays(given)
    first = call(given)
    trial.require(
        _arrays(given) == before,
        "inputs",
        "it changed an array that other plugins read too. Work on a copy.",
    )
    advice = "Keep nothing between calls, and seed random numbers inside the call."
    trial.require_same("determinism", (first, call(given)), labels, advice)


def _arrays(value: object) -> list[bytes]:
    """The contents of every array inside a value. Cached properties aren't among a dataclass's fields."""
    if isinstance(value, np.ndarray):
        return [value.tobytes()]
    if isinstance(value, dict):
        value = list(value.values())
    elif fields := getattr(value, "__dataclass_fields__", None):
        value = [getattr(value, name) for name in fields]
    return [array for part in value for array in _arrays(part)] if isinstance(value, list) else []


def check_threads(plugin: str, calls: Sequence[Callable[[], np.ndarray]]) -> None:
    """Calls on different inputs give at once what they give alone. A pass can't prove there is no race."""
    trial = Trial(plugin, f"{THREADS} calls at once")
    advice = "Keep working arrays in local variables, not on `self` or in the module."
    alone = [call() for call in calls]
    with ThreadPoolExecutor(THREADS) as threads:
        running = [threads.submit(call) for call in [*calls] * THREADS]
    for expected, finished in zip(alone * THREADS, running, strict=True):
        same = not finished.exception() and np.allclose(
            finished.result(), expected, rtol=0, atol=NOISE, equal_nan=True
        )
        trial.require(same, "threads", f"a call failed or gave other values than alone. {advice}")


def timed(plugin: str, call: Callable[[], object], count: int, per: str, slowest: float) -> Speed:
    """`slowest` is hundreds of times what the built-ins take, so a busy machine doesn't reach it."""
    speed = Speed(plugin, min(timeit.repeat(call, number=1, repeat=3)) / count, per)
    Trial(plugin, "whole models").require(
        speed.seconds <= slowest,
        "speed",
        f"it takes {speed.seconds:.2g} s per {per}. Replace Python loops by NumPy or Numba, "
        f"or pass a `slowest` above {slowest:g}.",
    )
    return speed


@contextmanager
def engine_with(*plugins: object) -> Iterator[Engine]:
    """The installed plugins and these, which take the place of any namesakes."""
    registry, installed = Registry(), Registry()
    for attribute, kind in (("similarities", Similarity), ("qualities", Quality), ("methods", Consensus)):
        theirs = getattr(installed, attribute)
        given = {plugin.name: plugin for plugin in plugins if isinstance(plugin, kind)}
        table: PluginTable[Any] = PluginTable(theirs.kind)
        for name, plugin in {**theirs, **given}.items():
            table.add(name, plugin, theirs.providers.get(name, "the check"))
        setattr(registry, attribute, table)
    registry.link_qualities(registry.methods)
    with closing(Threads(THREADS)) as runner:
        yield Engine(registry, runner)
