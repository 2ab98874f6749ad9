from tests.support.answering import POOL, merged, serving
from tests.support.collecting import host_of, until
from tests.support.organisers import MODELS


async def test_a_query_can_be_answered_with_five_picks(tmp_path, smtp, sending, site):
    settings = merged(sending, {"answers": {"casp": {"qmode": 3}}})
    async with serving(tmp_path, queries={"download_hosts": [host_of(site.url)]}, **settings) as running:
        await running.ask(TARBALL_LOCATION=site.publish_archive("T1.tgz", POOL.files))
        mail = await until(lambda: next((each for each in smtp.received if each["To"] == MODELS), None))
        ranking = await (await running.season.open("T1-QA")).ranking()
    *_, mode, picks, end = mail.get_content().splitlines()
    assert (mode, end) == ("QMODE 3", "END")
    assert picks.split() == [entry.name for entry in ranking.entries[:5]]
