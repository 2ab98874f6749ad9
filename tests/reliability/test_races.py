"""Moments that a daemon process offers no handle on."""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace

import pytest

from metaserver.config.root import Config
from metaserver.errors import TargetRemapped
from metaserver.registry import Registry
from metaserver.runtime.scheduler import Scheduler
from metaserver.scoring.engine import Engine
from metaserver.scoring.request import RankRequest
from metaserver.scoring.runners import Threads
from metaserver.season.season import Season
from metaserver.store.database import DamagedFile
from metaserver.store.records import TargetRecord
from metaserver.structures.target import Subunit


@pytest.fixture
async def season(tmp_path, pool):
    scheduler = Scheduler()
    scheduler.start()
    season = Season(Config(data=tmp_path), Engine(Registry(), Threads(1)), scheduler)
    await season.start()
    await season.add_target(TargetRecord(id="SIM1", subunits=pool.target.subunits))
    yield season
    await season.stop()
    await scheduler.stop()
    season.engine.runner.close()


async def scored(season, models):
    with season.events.subscribe() as changes:
        while season.summaries["SIM1"].models != models or not season.summaries["SIM1"].leader:
            await asyncio.wait_for(changes.next(), 180)


async def test_models_are_scored_even_if_their_sender_has_given_up(season, pool):
    sending = asyncio.create_task(season.receive("SIM1", pool.files))
    await asyncio.sleep(0)
    sending.cancel()
    await scored(season, len(pool.files))


async def test_models_of_another_protein_do_not_take_over_a_target_without_a_sequence(season, pool):
    await season.add_target(TargetRecord(id="open"))
    await season.receive("open", pool.files[:4])
    strays = [replace(file, content=as_other_protein(file.content)) for file in pool.files[4:6]]
    assert [receipt.status for receipt in await season.receive("open", strays)] == ["refused"] * 2
    kept = (await season.open("open")).pool
    assert kept.target.sequence == pool.sequence and len(kept.names) == 4


def as_other_protein(text):
    return re.sub(rb"(?m)^(ATOM.{13})...", rb"\1TRP", text)


async def test_damage_that_only_an_upload_meets_is_named(season, pool, caplog):
    await season.receive("SIM1", pool.files[:3])
    await scored(season, 3)
    live = await season.open("SIM1")
    while live.tasks.busy:
        await asyncio.sleep(0.01)
    live.stored.file.database.close()
    live.stored.file.database.path.write_bytes(b"rubbish" * 1000)
    with pytest.raises(DamagedFile):
        await season.receive("SIM1", pool.files[3:4])
    assert "SIM1.db is damaged" in season.damaged["SIM1"] and "SIM1 is unavailable" in caplog.text


async def test_a_corrected_sequence_ends_no_viewer_and_leaves_no_stale_score(season, pool):
    async def finished():
        while (ranking := await live.ranking(RankRequest("refall"))).pending_pairs:
            await asyncio.sleep(0.01)
        return {entry.name: entry.score for entry in ranking.entries}

    async def watch():
        while True:
            with suppress(TargetRemapped):
                await live.ranking(RankRequest("refall", residue_range="1-30"))

    await season.receive("SIM1", pool.files)
    live = await season.open("SIM1")
    before, viewer = await finished(), asyncio.create_task(watch())
    for tail in ("G" * 5, "G" * 10, "G" * 15, ""):
        await season.update_target("SIM1", subunits=(Subunit(pool.sequence + tail, 1),))
    assert await finished() == before and not viewer.done()
    viewer.cancel()
