"""Where a visitor's models would rank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from metaserver.scoring.analysis.external_models import (
    compare_external_models,
    rank_as_if_added,
    score_external_models,
)
from metaserver.scoring.estimates.expectations import expectations
from metaserver.scoring.estimates.residues import expected_lddt
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.structures.files import Receipt
from metaserver.structures.intake import is_kept_score_file, is_unused
from metaserver.structures.model import Model
from metaserver.structures.prediction import Prediction
from metaserver.web.views.residues import (
    LocalScores,
    Strip,
    agreement_of,
    rounded,
    strip_of,
)
from metaserver.web.views.rows import ModelRow, row_of
from metaserver.wording import some_of

if TYPE_CHECKING:
    from metaserver.config.root import Config


@dataclass(frozen=True)
class UploadRow(ModelRow):
    """Its `number` is negative, since it is not stored. `rank` is the one that it would have once added.

    `score` is that of a model without a vote, which no other upload can sway.
    """

    score_if_added: float | None
    is_new: bool  # or else adding it would change nothing, as with a duplicate
    notes: tuple[str, ...]  # how it differs from the target
    lddt: list[float | None]  # expected, from 0 to 1
    agreement: list[float | None]

    @property
    def strip(self) -> Strip:
        values = np.array(self.lddt, np.float32)
        return strip_of(LocalScores(values, ~np.isnan(values)))


@dataclass(frozen=True)
class UploadScores:
    method: str
    among: int  # the models that they were ranked against
    among_if_added: int
    leader_if_added: str | None
    leading_score_if_added: float | None
    pending_pairs: int
    models: list[UploadRow]
    receipts: list[Receipt]

    @property
    def remarks(self) -> list[str]:
        """Each one once, after the models or files that it is about."""
        names = defaultdict(list)
        for row in self.models:
            for note in row.notes + (
                () if row.is_new else ("repeats another model, and would not be added",)
            ):
                names[note].append(row.model)
        for receipt in self.receipts:
            # An archive holds many files that nobody meant as models, but one chosen by itself was meant.
            is_chosen = "/" not in receipt.path and not is_kept_score_file(receipt)
            if is_chosen and receipt.status == "set aside" and is_unused(receipt):
                names[f"not scored: {receipt.detail}"].append(receipt.path)
        return [f"{some_of(models)}: {note}" for note, models in names.items()]

    @property
    def reasons(self) -> list[str]:
        """Beside models that were scored, only refusals need a word."""
        refused = [receipt for receipt in self.receipts if receipt.status == "refused"]
        return reasons_in(refused if refused or self.models else self.receipts)


def upload_scores(
    ranking: Ranking,
    uploaded: Sequence[Model],
    voters: Mapping[int, Prediction],
    receipts: list[Receipt],
    config: Config,
) -> UploadScores:
    """`voters` are as `StoredPool.preview` gives them."""
    uploads, joined = list[tuple[int, Entry]](), ranking
    if uploaded:
        rows = compare_external_models(ranking, uploaded)
        uploads = score_external_models(ranking, uploaded, rows)
        if min(voters, default=0) < 0:
            joined = rank_as_if_added(ranking, uploaded, rows, voters)
    places = {entry.position: (place, entry) for place, entry in enumerate(joined.entries, 1)}
    twins = {entry.model.fingerprint: (place, entry) for place, entry in reversed(places.values())}

    def once_added(place: int, entry: Entry) -> tuple[int, Entry]:
        """A duplicate stands where the model that it repeats does."""
        return places.get(entry.position) or twins.get(entry.model.fingerprint) or (place, entry)

    uploads.sort(key=lambda upload: once_added(*upload)[0])
    entries = [entry for _, entry in uploads]
    expected = expectations(ranking, config, entries)
    by_residue = expected_lddt(ranking, entries, uploaded), agreement_of(ranking, entries)
    models = [
        UploadRow(
            **vars(row_of(once_added(place, entry)[0], entry, expected.get(entry.position))),
            score_if_added=once_added(place, entry)[1].score,
            is_new=entry.position in places,
            notes=entry.model.notes,
            lddt=rounded(lddt, 4),
            agreement=rounded(agreement),
        )
        for (place, entry), lddt, agreement in zip(uploads, *by_residue, strict=True)
    ]
    leader = next(iter(joined.scored), None)
    return UploadScores(
        method=ranking.spec.method,
        among=len(ranking.scored),
        among_if_added=len(joined.scored),
        leader_if_added=leader.name if leader else None,
        leading_score_if_added=leader.score if leader else None,
        pending_pairs=ranking.pending_pairs,
        models=models,
        receipts=receipts,
    )


def reasons_in(receipts: Sequence[Receipt]) -> list[str]:
    """Why files were not used, each reason once. Those of refused models come first."""
    paths = defaultdict(list)
    for receipt in reversed(receipts):  # models' receipts follow those of other files
        if receipt.status != "accepted":
            paths[receipt.status != "refused", receipt.detail].append(receipt.path)
    ordered = sorted(paths, key=lambda key: key[0])
    return [f"{some_of(sorted(paths[key]), 1)}: {key[1]}" for key in ordered]
