"""The declared predictors together: which of them a name or a header points to."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib import import_module
from weakref import WeakSet

from metaserver.structures.predictors.declaration import ModelLayout, Predictor, ScoreLayout, pattern_of
from metaserver.structures.predictors.score_files import plain_name

Match = tuple[Predictor, ModelLayout, dict[str, str]]  # with the values of the name's fields

_NAMES_REMEMBERED = 50_000  # the daemon asks about all of a pool's files at each arrival
_in_this_process: WeakSet[KnownPredictors] = WeakSet()


class KnownPredictors:
    """Where two fit equally well, the earlier wins."""

    def __init__(self, predictors: Iterable[Predictor]) -> None:
        self.by_name = {one.name: one for one in predictors}
        everyone = self.by_name.values()
        self._layouts = [(one, layout) for one in everyone for layout in one.layouts]
        self._names = [_name_test(layout.name) for _, layout in self._layouts]
        self._headers = [(one, _phrase(text)) for one in everyone for text in one.headers]
        self._aliases = [(one, _alias(text)) for one in everyone for text in (one.name, *one.aliases)]
        self.score_keys = {key: one.name for one in everyone for key in one.score_keys}

        files: dict[str, ScoreLayout | None] = {}
        for scores in (scores for _, layout in self._layouts for scores in layout.scores):
            files.setdefault(posixpath.basename(scores.file), scores)
        arrays = [file for _, layout in self._layouts for file in layout.pae]
        for file in (*arrays, *(file for one in everyone for file in one.other_files)):
            files.setdefault(posixpath.basename(file), None)
        self._files = [(file.rpartition("}")[2], pattern_of(file), scores) for file, scores in files.items()]
        self._endings = tuple({ending for ending, _, _ in self._files})

        self.matches = lru_cache(_NAMES_REMEMBERED)(self._matches)
        self.named_in = lru_cache(_NAMES_REMEMBERED)(self._named_in)
        _in_this_process.add(self)

    def __reduce__(self) -> tuple[type[KnownPredictors], tuple[list[Predictor]]]:
        return KnownPredictors, (list(self.by_name.values()),)

    def is_score_file(self, path: str) -> bool:
        return bool(self._declared_as(path))

    def is_read_on_demand(self, path: str) -> bool:
        """Whether it holds only large arrays, such as the PAE, and so needn't be opened to rank."""
        return self._declared_as(path) == [None]

    def score_layout(self, path: str) -> ScoreLayout | None:
        return next(iter(self._declared_as(path)), None)

    def signature(self, header: bytes) -> tuple[Predictor | None, float | None]:
        """The predictor that a file's header names, and the score that it states."""
        predictor = next((one for one, phrase in self._headers if phrase.search(header)), None)
        if not predictor or not predictor.header_score:
            return predictor, None
        score = re.search(_phrase(predictor.header_score).pattern + rb"\s+(-?\d+(?:\.\d+)?)", header)
        return predictor, float(score[1]) if score else None

    def _declared_as(self, path: str) -> list[ScoreLayout | None]:
        """Empty for any other file, and [None] for one without scores."""
        if (name := plain_name(path)).endswith(self._endings):
            for ending, pattern, scores in self._files:
                if name.endswith(ending) and pattern.fullmatch(name):
                    return [scores]
        return []

    def _matches(self, folder: str, name: str) -> Sequence[Match]:
        parts, found = [*folder.split("/"), name], []
        for (predictor, layout), (text, depth, pattern) in zip(self._layouts, self._names, strict=True):
            if text in name and (match := pattern.fullmatch("/".join(parts[-depth:]))):
                found.append((predictor, layout, match.groupdict()))
        return found

    def _named_in(self, name: str) -> Predictor | None:
        """The predictor that a folder or file is called after, as in `af3_no_msa`."""
        return next((one for one, alias in self._aliases if alias.search(name)), None)


def _name_test(template: str) -> tuple[str, int, re.Pattern[str]]:
    """Some text that rules most names out quickly, how many parts of a path to match, and the pattern."""
    text = max(re.split(r"\{\w+\}", posixpath.basename(template)), key=len)
    return text, template.count("/") + 1, pattern_of(template)


def _phrase(text: str) -> re.Pattern[bytes]:
    return re.compile(b" +".join(map(re.escape, text.encode().split())))


def _alias(text: str) -> re.Pattern[str]:
    """Its own separators are optional. No others are allowed: `af_3` is as likely a third sample."""
    words = "[ _-]?".join(map(re.escape, re.split(r"[ _-]", text)))
    return re.compile(rf"(?i)(?<![a-z0-9]){words}(?![a-z{'0-9' * text[-1].isdigit()}])")


@cache
def built_in_predictors() -> KnownPredictors:
    """For reading without a registry. They are plugins, which the core imports only by name."""
    predictors: list[Predictor] = []
    import_module("metaserver_plugins.predictors").register_predictors(predictors.append)
    return KnownPredictors(predictors)


def is_score_file(path: str) -> bool:
    """Whether a predictor, built in or added by a loaded plugin, names its scores or its PAE so."""
    return any(known.is_score_file(path) for known in (built_in_predictors(), *_in_this_process))
