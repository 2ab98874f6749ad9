from tests.support.kills import MOMENTS, scores_after


def test_kills_lose_nothing_and_change_no_score(tmp_path):
    undisturbed = scores_after(tmp_path / "undisturbed", len(MOMENTS))
    assert scores_after(tmp_path / "killed", len(MOMENTS), seed=0) == undisturbed
