"""The files that hold one model again. Left in, they would make it vote twice."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from math import inf

import numpy as np

from metaserver.structures.arrays import Floats
from metaserver.structures.io.trace import Trace
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.naming import folder_of, model_name
from metaserver.structures.predictors.recognition import Attribution
from metaserver.structures.predictors.siblings import grouped

# A prediction is known here by its index.
Attributions = Mapping[int, Attribution]
Pairs = Iterator[tuple[int, int | None]]  # a duplicate, and what it repeats if that is known

_SAME_SHAPE = 0.005  # Å: what rounding to three decimals can do
_RADII_KEPT = 32
# What `export.structures.describe` writes. Remarks wrap anywhere, so spaces are taken out first.
_EXPORTED = re.compile(r"Model(.{1,1024}?)ofserver.{1,200}?,rank\d+of\d+by")


def shape_of(trace: Trace) -> bytes:
    """Some residues' distances from the centre, which rigid motion and the chains' order leave alone."""
    ca = trace.ca.take(trace.rows, 0).astype(np.float64)
    ca -= np.ones(len(ca)) @ ca / len(ca)
    squares = np.sort(np.einsum("ij,ij->i", ca, ca))
    shape = np.full(_RADII_KEPT + 1, len(ca), "<f4")
    shape[:-1] = np.sqrt(squares[np.arange(_RADII_KEPT) * len(ca) // _RADII_KEPT])
    return shape.tobytes()


def name_key(name: str) -> str:
    """What is left of a name after any wrapping of lines and escaping."""
    return re.sub(r"[^A-Za-z0-9]", "", model_name(name))


def export_of(header: bytes, block: int | None) -> str:
    """The model that a file's remarks say it was exported from, if any."""
    if b"REMARK 999" not in header and b"_pdbx_database_remark" not in header:
        return ""
    names = _EXPORTED.findall("".join(header.decode(errors="replace").replace("REMARK 999", "").split()))
    return name_key(names[place]) if 0 <= (place := (block or 1) - 1) < len(names) else ""


class DuplicateFinder:
    """`attributions` has those of the predictions that a known predictor wrote."""

    def __init__(self, predictions: Sequence[Prediction], attributions: Attributions) -> None:
        self._predictions, self._attributions = predictions, attributions

    def among(self, indexes: Iterable[int]) -> dict[int, int | None]:
        """Each duplicate, with the model that stands for it."""
        duplicates: dict[int, int | None] = {}
        left = list(indexes)
        for rule in (
            self._exports,
            self._identical_files,
            self._other_formats,
            self._same_samples,
            self._copies,
        ):
            if found := dict(rule(left)):
                duplicates |= found
                left = [index for index in left if index not in found]
        for index, kept in duplicates.items():
            while kept in duplicates:
                kept = duplicates[kept]
            duplicates[index] = kept
        return duplicates

    def _preference(self, index: int) -> tuple[int, float, bool, str]:
        """The one that was stored first has its pairs already."""
        prediction, attribution = self._predictions[index], self._attributions.get(index)
        precedence = attribution.precedence if attribution else 0
        return precedence, prediction.number or inf, prediction.facts.is_archived, prediction.path

    def _run(self, index: int) -> Hashable:
        attribution = self._attributions[index]
        return self._predictions[index].facts.sender, attribution.server, attribution.run

    def _sharing(self, indexes: list[int], keys: Sequence[Hashable]) -> list[list[int]]:
        """The groups of two or more with one key, each in order of preference."""
        if len(set(keys)) == len(keys):
            return []
        groups = grouped(indexes, dict(zip(indexes, keys, strict=True)).__getitem__)
        return [sorted(own, key=self._preference) for own in groups if len(own) > 1]

    def _exports(self, indexes: list[int]) -> Pairs:
        """An export that lies among the models, which a second run would take for another server's."""
        all_of = self._predictions
        if not (exports := [one for one in indexes if all_of[one].facts.export_of]):
            return
        originals = sorted(set(indexes).difference(exports), key=self._preference)
        named = {
            name_key(all_of[own[0]].name): own
            for own in grouped(originals, lambda one: name_key(all_of[one].name))
        }
        shapes = cache(lambda name: _Shapes(all_of, named.get(name, [])))
        for export in exports:
            namesakes, size = named.get(all_of[export].facts.export_of, []), all_of[export].facts.shape[-4:]
            # Shapes can't be compared if one is unknown, or if the export has left residues out.
            unknown = (one for one in namesakes if all_of[one].facts.shape[-4:] != size)
            original = next(shapes(all_of[export].facts.export_of).alike(export), None)
            if (original := next(unknown, None) if original is None else original) is not None:
                yield export, original

    def _identical_files(self, indexes: list[int]) -> Pairs:
        """The same file in a renamed folder or archive, unless two named servers each sent it."""
        all_of = self._predictions
        keys = [(all_of[one].name, all_of[one].facts.shape) for one in indexes]
        for namesakes in self._sharing(indexes, keys):
            for identical in grouped(namesakes, lambda one: all_of[one].text_digest()):
                yield from self._of_one_sender(identical)

    def _of_one_sender(self, indexes: list[int]) -> Pairs:
        kept: dict[str | None, int] = {}
        for index in indexes:
            sender = self._predictions[index].facts.sender
            if sender in kept:
                yield index, kept[sender]
            elif kept and None in (sender, *kept):
                yield index, indexes[0]
            else:
                kept[sender] = index

    def _other_formats(self, indexes: list[int]) -> Pairs:
        """One model in two formats, or both inside an archive and unpacked from it."""
        known, all_of = self._attributions, self._predictions

        def identity(one: int) -> Hashable:
            return all_of[one].facts.sender, known[one].server, all_of[one].name, known[one].scores

        indexes = list(filter(known.__contains__, indexes))
        if len({all_of[one].name for one in indexes}) == len(indexes):
            return
        for namesakes in self._sharing(indexes, list(map(identity, indexes))):
            for first, *others in grouped(namesakes, lambda one: folder_of(all_of[one].facts.file)):
                alike = _Shapes(all_of, others).alike(first) if others else ()
                yield from ((other, first) for other in alike)
            packed = [one for one in namesakes if all_of[one].facts.is_archived]
            yield from self._matched(packed, [one for one in namesakes if not all_of[one].facts.is_archived])

    def _same_samples(self, indexes: list[int]) -> Pairs:
        """The ranked, relaxed and unrelaxed files of one sample."""
        known = self._attributions
        named = [one for one in indexes if one in known and known[one].sample]
        keys = [(self._run(one), known[one].sample, self._predictions[one].facts.block) for one in named]
        for first, *others in self._sharing(named, keys):
            yield from ((other, first) for other in others)

    def _copies(self, indexes: list[int]) -> Pairs:
        """Copies whose names don't say of which sample. The file that carries a rank is kept."""
        known = self._attributions
        if not any(one.may_be_copy for one in known.values()):
            return
        with_run = (one for one in indexes if one in known and known[one].run is not None)
        in_runs = grouped(sorted(with_run, key=self._preference), self._run)
        for run in in_runs:
            copies = [one for one in run if known[one].may_be_copy]
            samples = [one for one in run if not known[one].may_be_copy]
            are_ranked = all(known[copy].scores.rank for copy in copies)
            if are_ranked and len(copies) >= len(samples):  # AlphaFold 2 ranks every sample, relaxed or not
                yield from ((sample, None) for sample in samples)
            elif are_ranked:
                yield from ((sample, copy) for copy, sample in self._matched(copies, samples))
        # A copy that was sent on its own no longer lies in its run's folder.
        unranked = [one for run in in_runs for one in run if not known[one].scores.rank]
        for alike in grouped(unranked, lambda one: (self._predictions[one].facts.sender, known[one].server)):
            samples = [one for one in alike if not known[one].may_be_copy]
            copies = sorted((one for one in alike if known[one].may_be_copy), key=self._preference)
            shapes, kept = _Shapes(self._predictions, samples + copies), set(samples)
            for copy in copies:
                if (sample := next(filter(kept.__contains__, shapes.alike(copy)), None)) is None:
                    kept.add(copy)
                else:
                    yield copy, sample

    def _matched(self, indexes: Sequence[int], others: Sequence[int]) -> Iterator[tuple[int, int]]:
        """Those that have the shape of one of the others, each with the first such."""
        if indexes and others:
            shapes = _Shapes(self._predictions, others)
            yield from ((index, other) for index in indexes for other in islice(shapes.alike(index), 1))


class _Shapes:
    """Which of some predictions equal another, but for rigid motion and the order of chains."""

    def __init__(self, predictions: Sequence[Prediction], indexes: Iterable[int]) -> None:
        self._predictions = predictions
        self._indexes = [index for index in indexes if predictions[index].facts.shape]
        # The outermost radius alone rules out nearly all.
        self._radii = np.frombuffer(
            b"".join(predictions[one].facts.shape[-8:-4] for one in self._indexes), "<f4"
        )

    def alike(self, index: int) -> Iterator[int]:
        if not len(own := self._shape(index)):
            return
        for row in (np.abs(self._radii - own[-2]) < _SAME_SHAPE).nonzero()[0].tolist():
            other = self._shape(self._indexes[row])
            if len(other) == len(own) and np.abs(other - own).max() < _SAME_SHAPE:
                yield self._indexes[row]

    def _shape(self, index: int) -> Floats:
        return np.frombuffer(self._predictions[index].facts.shape, "<f4")
