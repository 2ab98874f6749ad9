import sys

import pytest

import metaserver_plugins.partners
from metaserver.hookspecs import Partner, RawFile, Reply
from metaserver.registry import Registry
from metaserver.testing import ContractBroken, LoopbackPartner, check_partner, check_plugin, simulated_pool

KINDS = Registry().partners
POOL = simulated_pool(models=3, residues=40)


def test_every_built_in_kind_is_declared_properly():
    assert check_plugin(metaserver_plugins.partners) == []


async def test_the_http_kind_keeps_the_contract():
    async with LoopbackPartner({POOL.target.id: POOL.files}, then_every=0.1) as server:
        settings = server.section()
        models = await check_partner(KINDS[settings.pop("kind")], settings, POOL.target, server=server)
    assert len(models) == 3
    assert server.statuses[503] == 1


async def test_the_command_kind_keeps_the_contract(tmp_path):
    copy = "import shutil, sys; shutil.copytree(*sys.argv[1:], dirs_exist_ok=True)"
    settings = {"command": [sys.executable, "-c", copy, str(POOL.write(tmp_path)), "{output}"]}
    assert len(await check_partner(KINDS["command"], settings, POOL.target)) == 3


async def test_the_inbox_keeps_the_contract(tmp_path):
    POOL.write(tmp_path / POOL.target.id)
    assert await check_partner(KINDS["inbox"], {"folder": tmp_path, "settle": 0.1}, POOL.target)


class Sound(Partner):
    """Answers at the first poll."""

    name, description = "tried", "A trial."

    async def submit(self, job):
        return Reply(ticket={"id": 1})

    async def poll(self, job):
        return Reply(files=POOL.files[: job.ticket["id"]], done=True)


def replying(reply):
    async def submit(self, job):
        return reply

    return type("Tried", (Sound,), {"submit": submit})


class Remembering(Sound):
    async def submit(self, job):
        self.job_id = 1
        return Reply()

    async def poll(self, job):
        return Reply(files=POOL.files[: self.job_id], done=True)


class Endless(Sound):
    async def poll(self, job):
        return Reply()


async def test_the_sound_partner_that_the_faults_start_from_passes():
    assert len(await check_partner(Sound, {}, POOL.target)) == 1


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        (Sound(None, None), "declarations.*not an instance"),
        (type("Tried", (Sound,), {"poll": lambda self, job: Reply()}), "declarations.*async def poll"),
        (type("Tried", (Sound,), {"Settings": dict}), "declarations.*PartnerSettings"),
        (replying(POOL.files), "replies.*not list"),
        (replying(Reply(files=[RawFile("a.pdb", "text")])), "replies.*bytes"),
        (replying(Reply(ticket={"id": {1}})), "results.*JSON"),
        (replying(Reply(files=[RawFile("a.pdb", b"<html>")], done=True)), "models.*a.pdb"),
        (Remembering, "results.*job_id.*in the ticket"),
    ],
)
async def test_a_faulty_partner_is_caught(kind, complaint):
    with pytest.raises(ContractBroken, match=f"breaks the rule on {complaint}"):
        await check_partner(kind, {}, POOL.target)


async def test_a_job_without_end_is_caught():
    with pytest.raises(ContractBroken, match=r"endings.*done=True"):
        await check_partner(Endless, {}, POOL.target, patience=0.1)


async def test_a_partner_that_hides_an_outage_is_caught():
    async with LoopbackPartner() as server:
        with pytest.raises(ContractBroken, match=r"outages.*TryLater"):
            await check_partner(Sound, {}, POOL.target, server=server)
