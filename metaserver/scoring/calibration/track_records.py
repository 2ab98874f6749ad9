"""How far each server's models fell below the best one on earlier targets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

from pydantic import Field

from metaserver.scoring.calibration.json_files import JsonFile, read_json_file, write_json_file
from metaserver.scoring.calibration.target_groups import TargetGroup
from metaserver.store.layout import TRACK_RECORDS

# Every record starts with this many targets of average performance, so one lucky target counts for little.
PRIOR_TARGETS = 2
FEWEST_PREFERRED = (
    5  # targets in the measure that suits a target, for it to be used in place of a commoner one
)
FEWEST_SERVERS = 2  # a server that ran alone is never behind


class Result(JsonFile):
    """One evaluated target."""

    sequence: str = ""
    gaps: dict[str, float]  # server -> the best model's true score minus the mean of its own
    measure: str = "gdt-ts"  # of that score

    @classmethod
    def of(cls, scores: Iterable[tuple[str, float]], sequence: str = "", measure: str = "gdt-ts") -> Result:
        """From the server and true score of each model."""
        by_server = defaultdict(list)
        for server, value in scores:
            by_server[server].append(value)
        best = max(map(max, by_server.values()), default=0)
        gaps = {server: round(best - fmean(values), 4) for server, values in by_server.items()}
        return cls(sequence=sequence, gaps=gaps if len(gaps) >= FEWEST_SERVERS else {}, measure=measure)


@dataclass(frozen=True)
class TrackRecord:
    server: str
    targets: int
    gap: float
    measure: str


class Results(JsonFile):
    targets: dict[str, Result] = Field({})

    def track_records(
        self, leaving_out: TargetGroup | None = None, preferred: str | None = None
    ) -> dict[str, float]:
        """Each server's mean gap, drawn towards the mean of all.

        Measures differ in scale, so one is used: the preferred, or else that of the most targets.
        """
        results = [result for result in self._others(leaving_out) if result.gaps]
        counts = Counter(sorted(result.measure for result in results))
        measure = (
            preferred
            if counts[preferred or ""] >= FEWEST_PREFERRED
            else max(counts, key=counts.__getitem__, default="")
        )
        return _mean_gaps([result for result in results if result.measure == measure])

    def adding(self, results: Mapping[str, Result]) -> Results:
        """A target that is known already is replaced, but a table doesn't make it forget its sequence."""
        added = {
            name: result.model_copy(
                update={"sequence": result.sequence or self.targets.get(name, result).sequence}
            )
            for name, result in results.items()
        }
        return Results(targets=self.targets | added)

    def best_first(self) -> list[TrackRecord]:
        """Measure by measure."""
        records = []
        for measure in {result.measure for result in self.targets.values()}:
            results = [result for result in self.targets.values() if result.measure == measure]
            targets = Counter(server for result in results for server in result.gaps)
            records += [
                TrackRecord(server, targets[server], gap, measure)
                for server, gap in _mean_gaps(results).items()
            ]
        return sorted(records, key=lambda record: (record.measure, record.gap, record.server))

    @cached_property
    def _groups(self) -> dict[str, TargetGroup]:
        """Kept, since each caches its sequence's words, and an evaluation asks once for every target."""
        return {name: TargetGroup(name, result.sequence) for name, result in self.targets.items()}

    def _others(self, molecule: TargetGroup | None) -> Iterable[Result]:
        if molecule is None:
            return self.targets.values()
        if not molecule.sequence and molecule.id in self.targets:
            molecule = TargetGroup(molecule.id, self.targets[molecule.id].sequence)
        # A table may name no sequences, so a variant's namesakes go too.
        stems = {each.stem for each in self._groups.values() if molecule.matches(each)}
        # Skill with proteins says nothing about skill with RNA.
        return [
            self.targets[name]
            for name, each in self._groups.items()
            if each.stem not in stems and each.is_nucleic == molecule.is_nucleic
        ]


def _mean_gaps(results: Iterable[Result]) -> dict[str, float]:
    by_server = defaultdict(list)
    for result in results:
        for server, gap in result.gaps.items():
            by_server[server].append(gap)
    if not by_server:
        return {}
    usual = fmean(gap for gaps in by_server.values() for gap in gaps)
    return {
        server: (sum(gaps) + PRIOR_TARGETS * usual) / (len(gaps) + PRIOR_TARGETS)
        for server, gaps in by_server.items()
    }


def record_measure(is_complex: bool, has_protein: bool) -> str:
    """The measure that suits a target's track records best."""
    return "dockq" if is_complex else "gdt-ts" if has_protein else "tm-score"


def stored_results(data: Path) -> Results:
    return read_json_file(data / TRACK_RECORDS, Results) or Results.model_construct()


def store_results(data: Path, results: Mapping[str, Result], without: str | None = None) -> None:
    """The daemon and a command may do so at the same time."""
    from filelock import FileLock

    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(data / "track-records.lock"):
        kept = {name: result for name, result in stored_results(data).targets.items() if name != without}
        write_json_file(data / TRACK_RECORDS, Results(targets=kept).adding(results))
