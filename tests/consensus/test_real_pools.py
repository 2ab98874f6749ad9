"""The classic methods against official scores and Pcons's own output."""

import numpy as np
import pytest

import metaserver
from metaserver.structures.predictors.naming import model_name
from tests.support.outside import shared
from tests.support.pools import tsv_rows

LABELLED = ["T0865", "T0951", "T0953s1", "T0974s1", "T1006"]


def test_refall_follows_official_gdt_ts():
    correlations = []
    for target in LABELLED:
        folder = shared(f"data/casp/{target}")
        official = {
            model_name(row["model"]): float(row["GDT_TS"])
            for row in tsv_rows((folder / "labels.tsv").read_text())
        }
        entries = [
            entry for entry in metaserver.load_pool(folder).rank("refall").entries if entry.name in official
        ]
        assert len(entries) == len(official)
        correlations.append(
            np.corrcoef([(entry.score, official[entry.name]) for entry in entries], rowvar=False)[0, 1]
        )
    assert np.mean(correlations) >= 0.955


@pytest.fixture(scope="module")
def t0644():
    """Our ranking, and Pcons's row for each model: its score, then a local S-score for each residue."""
    body = shared("data/casp/T0644/pcons.qa").read_text().partition("QMODE 2")[2].removesuffix("END\n")
    rows = {}
    for token in body.split():
        if "_TS" in token:
            row = rows[token] = []
        else:
            row.append(np.nan if token == "X" else float(token))
    ranking = metaserver.load_pool(shared("data/casp/T0644/models.tar.gz")).rank("pcons")
    return ranking, np.array([rows[entry.name] for entry in ranking.entries])


def test_pcons_scores_follow_pcons(t0644):
    ranking, theirs = t0644
    assert len(ranking.entries) == 246
    assert np.corrcoef([entry.score for entry in ranking.entries], theirs[:, 0])[0, 1] >= 0.99


def test_local_scores_follow_pcons(t0644):
    ranking, theirs = t0644
    ours, theirs = metaserver.local_confidence(ranking, ranking.entries) / 100, theirs[:, 1:]
    both = ~np.isnan(ours) & ~np.isnan(theirs)
    assert both.mean() > 0.9
    assert np.corrcoef(ours[both], theirs[both])[0, 1] >= 0.97  # Pcons superposes for its LGscore


def test_the_two_states_of_a_transporter_come_apart():
    ranking = metaserver.load_pool(shared("data/other/two-states-ASCT2.tar.xz")).rank()

    def state(entry):  # ColabFold's first ten are in one state, and its last ten in the other
        return entry.model.prediction.order > 10

    clustering = metaserver.cluster(ranking)
    members = [
        [entry for entry, its in zip(clustering.entries, clustering.labels, strict=True) if its == label]
        for label in (1, 2)
    ]
    assert [{state(entry) for entry in group} for group in members] in ([{False}, {True}], [{True}, {False}])
    assert min(map(len, members)) >= 9
    assert {state(entry) for entry in metaserver.diverse(ranking, 2)} == {False, True}
