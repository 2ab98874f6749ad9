from tests.support.compressed_season import CompressedSeason, Plan


async def test_a_short_season_loses_no_model_and_misses_no_deadline(tmp_path):
    season = CompressedSeason(tmp_path, Plan(targets=8, partners=9, gap=0.3, window=10, slack=300))
    outcome = await season.run()
    print(season.daemon.log)

    assert outcome.faults() == {}
    assert outcome.stored.total() == 8 * 6 and len(outcome.deadlines) == 8 + 1
    assert outcome.repeated_mails <= 1  # the one in flight at the kill
    assert "Traceback" not in season.daemon.log
