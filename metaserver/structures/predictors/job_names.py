"""What a screen's targets are called: after the folder or the job that holds only them."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.known import KnownPredictors
from metaserver.structures.predictors.naming import model_name, subfolder

_SAMPLE = re.compile(r"(?i)([ _.-]+(seed|sample|rank(ed)?|model|run|rep|(un)?relaxed|TS)[ _-]?\d*)+$")
_MOSTLY = 0.75
_WORD_END = re.compile(r"(?<=[^ _.-])(?=[ _.-])")


def target_names(files: Sequence[Sequence[str]], predictors: KnownPredictors) -> list[str]:
    """From each target's model files. No two names differ by case alone."""
    holders = Counter(folder for own in files for folder in {one for file in own for one in _folders(file)})

    def job_of(file: str) -> str:
        own = subfolder(posixpath.basename(folder) for folder in _folders(file) if holders[folder] == 1)
        matches = predictors.matches(posixpath.dirname(file), model_name(file))
        job = next((fields["job"] for _, _, fields in matches if fields.get("job")), None)
        # A predictor's folder may hold a single job by chance.
        if own and not (job and predictors.named_in(own) and job not in own):
            return own
        return job or model_name(file)

    sizes = Counter(folder for own in files for file in own for folder in _folders(file))

    def jobs_of(own: Sequence[str]) -> list[str]:
        names = sorted(set(map(job_of, own)))
        above = _folders(posixpath.commonpath(own) + "/") if len(names) > 1 else ()
        # A few models of another molecule in its folder don't take the name away.
        mostly_own = (posixpath.basename(one) for one in above if len(own) >= _MOSTLY * sizes[one] > 0)
        return [name] if (name := subfolder(mostly_own)) else names

    jobs = list(map(jobs_of, files))
    short = [_shared_name(own) for own in jobs]
    # Words that every target's jobs begin with, such as `fold`, name none of them.
    common = posixpath.commonprefix([job for own in jobs for job in own]) if len(jobs) > 1 else ""
    short = [
        _shortest(own) if len(own) > 1 and common.startswith(name) else name
        for name, own in zip(short, jobs, strict=True)
    ]
    uses, used = Counter(name.lower() for name in short), set[str]()
    return [
        free_name(name if uses[name.lower()] == 1 else own[0], used)
        for name, own in zip(short, jobs, strict=True)
    ]


def as_if_alone(predictions: Sequence[Prediction]) -> list[Prediction]:
    """The folders that all of a target's models share name the target, and so no server."""
    folders = [posixpath.dirname(one.facts.file) for one in predictions]
    own = [folder for one, folder in zip(predictions, folders, strict=True) if not one.facts.export_of]
    shared = len(posixpath.commonpath(own or folders))

    def alone(one: Prediction, folder: str) -> Prediction:
        if own and one.facts.export_of:
            return one
        server = subfolder(folder[shared:].split("/")) or model_name(one.facts.file)
        return replace(one, facts=replace(one.facts, server_by_path=server))

    return list(map(alone, predictions, folders))


def free_name(name: str, used: set[str]) -> str:
    """With a number if need be. `used` is in lower case, and gains it."""
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    free = next(one for one in names if one.lower() not in used)
    used.add(free.lower())
    return free


def _folders(file: str) -> Iterator[str]:
    """Those above it, the outermost first."""
    return (file[: slash.start()] for slash in re.finditer("/", file))


def _shared_name(jobs: Sequence[str]) -> str:
    """
    >>> _shared_name(["gfp_nb1_seed_1", "gfp_nb1_seed_12"]), _shared_name(["bait-a", "fold_bait_a"])
    ('gfp_nb1', 'bait-a')
    """
    if len(jobs) == 1:
        return jobs[0]
    columns = zip(*map(_WORD_END.split, jobs), strict=False)
    words = (column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
    return _SAMPLE.sub("", "".join(words)) or _shortest(jobs)


def _shortest(jobs: Sequence[str]) -> str:
    return _SAMPLE.sub("", min(jobs, key=len))
