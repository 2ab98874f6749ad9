"""Which of the files in a request are new to a target, and under what paths they are stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from operator import attrgetter
from typing import Literal

from metaserver.structures.files import Receipt
from metaserver.structures.io.formats import same_atoms
from metaserver.structures.prediction import Prediction, digest_of
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import ParsedFiles

Origin = tuple[str | None, str]
Upload = Literal["add", "replace"]
# New content from the same sender at the same path is a revision.
origin: Callable[[Prediction], Origin] = attrgetter("facts.sender", "path")


def newest(predictions: Iterable[Prediction]) -> dict[Origin, Prediction]:
    return {origin(prediction): prediction for prediction in predictions}


@dataclass(frozen=True)
class NewFiles:
    predictions: list[Prediction]
    score_files: list[ScoreFile]
    receipts: list[Receipt]  # for all the others


def new_files(
    parsed: ParsedFiles,
    predictions: Sequence[Prediction],
    score_files: Sequence[ScoreFile],
    upload: Upload | None,
) -> NewFiles:
    """`predictions` and `score_files` are the stored ones that a new file could repeat or replace.

    An upload replaces a file only when asked to, and a partner only its own. Otherwise the request's files
    all go into a folder of their own, where models and score files still find each other.
    """
    digests, protected_at = (
        _stored_score_files(predictions, score_files, upload) if parsed.score_files else ({}, set())
    )
    # Whichever folder the request's files go into, they keep their names.
    names = {one.path.rpartition("/")[2] for one in parsed.predictions}
    namesakes = [one for one in predictions if one.path.rpartition("/")[2] in names]
    stored, by_server = newest(namesakes), {(one.server, one.path): one for one in namesakes}
    score_files = [replace(file, digest=digest_of(file.read())) for file in parsed.score_files]

    def earlier(prediction: Prediction) -> Prediction | None:
        return stored.get(origin(prediction)) or by_server.get((prediction.server, prediction.path))

    def may_replace(other: Prediction | None) -> bool:
        return other is None or (upload == "replace" if upload else not other.facts.is_upload)

    def repeats(prediction: Prediction) -> bool:
        if (other := earlier(prediction)) is None:
            return False
        if prediction.digest != other.digest:
            is_alike = not may_replace(other) and prediction.facts.shape == other.facts.shape
            return is_alike and same_atoms(prediction.read(), other.read())
        return prediction.facts.stated_score in (None, other.facts.stated_score)

    arriving = [
        replace(one, digest=one.text_digest(), facts=replace(one.facts, is_upload=bool(upload)))
        for one in parsed.predictions
    ]
    for number in count(1):
        folder = f"upload-{number}/" if number > 1 else ""
        moved = [_moved(one, folder) for one in arriving]
        files = [replace(file, path=folder + file.path) for file in score_files]
        files = [file for file in files if digests.get((file.sender, file.path)) != file.digest]
        is_repeat = list(map(repeats, moved))
        fresh = [one for one, repeated in zip(moved, is_repeat, strict=True) if not repeated]
        replaces_scores = any((file.sender, file.path) in protected_at for file in files)
        if all(may_replace(earlier(one)) for one in fresh) and not replaces_scores:
            break

    receipts = [replace(receipt, path=folder + receipt.path) for receipt in parsed.receipts]
    receipts += [
        one.unused or Receipt(one.path, one.server, "duplicate", "already received")
        for one, repeated in zip(moved, is_repeat, strict=True)
        if repeated
    ]
    fresh = [_revising(one, other) if (other := earlier(one)) else one for one in fresh]
    return NewFiles(fresh, files, receipts)


def _stored_score_files(
    predictions: Sequence[Prediction], files: Sequence[ScoreFile], upload: Upload | None
) -> tuple[dict[Origin, str], set[Origin]]:
    """Their digests, and those that this request may not replace."""
    digests = {(file.sender, file.path): file.digest for file in files}
    if upload:
        return digests, set(digests) if upload == "add" else set()
    return digests, {
        (file.sender, file.path) for one in predictions if one.facts.is_upload for file in one.score_files
    }


def _revising(prediction: Prediction, earlier: Prediction) -> Prediction:
    """A revision keeps the origin of the model that it replaces, whether or not it names the server again."""
    facts = replace(prediction.facts, sender=earlier.facts.sender, former_server=earlier.facts.former_server)
    return replace(prediction, facts=facts)


def _moved(prediction: Prediction, folder: str) -> Prediction:
    if not folder:
        return prediction
    facts, unused = replace(prediction.facts, file=folder + prediction.facts.file), prediction.unused
    unused = unused and replace(unused, path=folder + unused.path)
    return replace(prediction, path=folder + prediction.path, facts=facts, unused=unused)
