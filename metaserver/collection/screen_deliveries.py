"""Tells a feed's screens from its targets, and stores them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate

from metaserver.errors import StoreError
from metaserver.runtime.background import in_own_thread
from metaserver.season.season import Season
from metaserver.store.collected import add_collected, read_collected
from metaserver.store.layout import target_path
from metaserver.store.records import TargetRecord
from metaserver.structures.files import Receipt
from metaserver.structures.intake import SEQUENCE_FILE
from metaserver.structures.io.limits import Limits
from metaserver.structures.io.trace import trace_of
from metaserver.structures.mapping.distinct_targets import holds_several_targets
from metaserver.structures.prediction import Prediction
from metaserver.structures.predictors.score_files import ScoreFile
from metaserver.structures.reading import ParsedFiles

SUFFIX = ".screen"  # of a folder that is one, however few jobs it holds so far


class ScreenDeliveries:
    def __init__(self, season: Season, partner: str) -> None:
        self._season, self._partner = season, partner
        # Score files that came before their models. They aren't noted as collected, so a restart loses none.
        self._waiting: dict[str, tuple[list[ScoreFile], dict[str, str]]] = defaultdict(lambda: ([], {}))

    def screen_called(self, name: str) -> str | None:
        """The screen that files under this name are known to belong to."""
        if record := self._season.records.get(name) or self._season.removed.get(name):
            return name if record.screen == name else None
        return (
            name.removesuffix(SUFFIX)
            if name.endswith(SUFFIX) or self._season.screens.targets(name, with_removed=True)
            else None
        )

    async def reveals_screen(self, name: str, parsed: ParsedFiles) -> bool:
        """Whether these files show that a folder holds several targets. Its target then joins the screen."""
        record = self._season.records.get(name)
        if record and not self._may_be_a_screen(record):
            return False
        earlier = await self._predictions_in(name) if record else []
        has_fasta = bool(record and record.subunits) or (bool(parsed.sequences) and _has_fasta_at_top(parsed))
        if not await in_own_thread(_are_several, earlier, parsed, has_fasta, self._season.config.limits):
            return False
        if record:
            # A FASTA file that came first, such as the bait's, no longer says what the target is.
            await self._season.update_target(name, screen=name, asks_partners=False, subunits=())
            if not await self._predictions_in(name):
                await self._season.remove(name)
        return True

    def _may_be_a_screen(self, record: TargetRecord) -> bool:
        """Not if an operator, a query or CASP's list has confirmed its sequence."""
        is_confirmed = record.subunits and (record.given_sequence or record.deadline or record.listed)
        return record.source == self._partner and not (record.screen or is_confirmed)

    async def _predictions_in(self, target_id: str) -> list[Prediction]:
        return [model.prediction for model in (await self._season.open(target_id)).pool.models]

    async def store(self, screen: str, parsed: ParsedFiles, versions: Mapping[str, str]) -> list[Receipt]:
        waiting, their_versions = self._waiting[screen]
        delivery = await self._season.screens.receive(screen, parsed, self._partner, waiting=waiting)
        versions = their_versions | dict(versions)

        def offered(paths: Sequence[str]) -> dict[str, str]:
            """These files, or the archives that hold them."""
            starts = (start for path in paths for start in accumulate(path.split("/"), "{}/{}".format))
            return {start: versions[start] for start in starts if start in versions}

        unclaimed = [file for file in delivery.unclaimed if file.path in versions]
        self._waiting[screen] = unclaimed, offered([file.path for file in unclaimed])
        pending = offered(delivery.unstored).keys() | self._waiting[screen][1].keys()
        notes = {target_id: offered(paths) for target_id, paths in delivery.paths.items()}
        if notes:  # the files that belong to no target are noted in the first
            others = versions.keys() - set().union(*notes.values())
            notes[min(notes)] |= {path: versions[path] for path in others}
        for target_id, own in notes.items():
            database = (await self._season.open(target_id)).stored.file.database
            done = {path: version for path, version in own.items() if path not in pending}
            await in_own_thread(add_collected, database, self._partner, done)
        for error in delivery.failures.values():
            raise error
        return delivery.receipts

    async def collected(self, screen: str) -> dict[str, str]:
        """What a damaged target held counts as not collected."""
        versions: dict[str, str] = {}
        for target_id in self._season.screens.targets(screen, with_removed=True):
            with suppress(StoreError):
                file = target_path(self._season.config.data, target_id)
                versions |= await in_own_thread(read_collected, file, self._partner)
        return versions


def without_job_input(parsed: ParsedFiles) -> ParsedFiles:
    """Only a FASTA file at the top declares the target, and so sends it to the partners."""
    return parsed if _has_fasta_at_top(parsed) else replace(parsed, sequences=())


def _has_fasta_at_top(parsed: ParsedFiles) -> bool:
    return any("/" not in one.path and one.detail == SEQUENCE_FILE for one in parsed.receipts)


def _are_several(earlier: Sequence[Prediction], parsed: ParsedFiles, has_fasta: bool, limits: Limits) -> bool:
    fresh = parsed.predictions
    examples = {one.facts.chains: one for one in earlier}
    others = [one for one in fresh if not one.unused and one.facts.chains not in examples]
    if not others or (earlier and len(others) == 1 and _may_be_stray(others[0])):
        return False
    trace = cache(lambda chains: trace_of(examples[chains].read(), limits))
    models = [*(replace(one, trace=trace(one.facts.chains)) for one in earlier), *fresh]
    return holds_several_targets(models, has_fasta=has_fasta)


def _may_be_stray(model: Prediction) -> bool:
    """Of one that comes later and alone. A predictor's job is none, and a complex is judged as by `rank`."""
    is_complex = model.trace and len({chain.sequence for chain in model.trace.chains}) > 1
    return not (model.facts.signature or model.score_files or is_complex)
