"""What an answer says, mail by mail."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from metaserver.config.answers import Packing
from metaserver.config.root import Config
from metaserver.export.casp import Header
from metaserver.export.qa import Style, qa_text
from metaserver.export.ts import MODELS, Answer, ts_answer
from metaserver.scoring.analysis.clusters import diverse
from metaserver.scoring.ranking import Entry, Ranking
from metaserver.store.database import DamagedFile
from metaserver.store.queries import Query, SentPart

LAST_DOCUMENTED_ROUND = 16


@dataclass(frozen=True)
class Part:
    text: str
    models: tuple[int, ...]  # the numbers of those that it holds or scores
    as_sent: SentPart
    attachments: Mapping[str, str] = field(default_factory=dict)


def compose(query: Query, ranking: Ranking, config: Config) -> tuple[list[Part], list[str]]:
    """The mails, and the names of the models that are left out as damaged. This blocks."""
    answers = config.answers
    if query.kind == "QA":
        header = Header(query.target, answers.author or answers.server_name)
        text = qa_text(ranking, header, _qa_style(query, config), query.members)
        numbers = tuple(entry.model.prediction.number for entry in ranking.scored)
        return [Part(text, numbers, SentPart(digest=_digest(text.encode())))], []
    # CASP's registration code is CASP's alone.
    author = answers.author if query.organiser == "casp" else None
    ranking, damaged = _without_damaged(ranking)
    answer = ts_answer(ranking, Header(query.target, author or answers.server_name))
    return _packed(answer, getattr(answers, query.organiser).packing, query.target), damaged


def _qa_style(query: Query, config: Config) -> Style:
    casp, followed = config.answers.casp, config.targets.casp
    casp_round = casp.round or (followed.round if followed else LAST_DOCUMENTED_ROUND)
    if casp_round <= 14:  # it had two stages, which only the archive's name tells apart
        is_second = "stage2" in posixpath.basename(query.archive or "").lower()
        return Style("casp14", casp.qmode, 2 if is_second else 1)
    return Style("casp16" if casp_round <= 16 else "casp17", casp.qmode)


def _without_damaged(ranking: Ranking) -> tuple[Ranking, list[str]]:
    """Damage to a stored text shows only when it is read, and the next best model then takes its place."""
    damaged: list[str] = []
    while True:
        failures = {entry.name: error for entry in diverse(ranking, MODELS) if (error := _damage(entry))}
        if not failures:
            return ranking, damaged
        damaged += failures
        ranking = replace(ranking, entries=[each for each in ranking.entries if each.name not in failures])
        if not ranking.scored:
            raise failures[damaged[-1]]


def _damage(entry: Entry) -> DamagedFile | None:
    try:
        entry.model.prediction.read()
    except DamagedFile as error:
        return error
    return None


def _packed(answer: Answer, packing: Packing, target: str) -> list[Part]:
    if packing == "mail-per-model":
        return [_part(text, [entry], {}) for text, entry in zip(answer.texts(), answer.entries, strict=True)]
    if packing == "one-mail":
        return [_part(answer.text(), answer.entries, {})]
    files = {f"{target}_{number}.pdb": text for number, text in enumerate(answer.texts(), 1)}
    return [_part(f"The models of {target} are attached, the best first.\n", answer.entries, files)]


def _part(text: str, entries: Sequence[Entry], attachments: Mapping[str, str]) -> Part:
    as_sent = SentPart(
        texts=tuple(entry.model.prediction.digest for entry in entries),
        digest=_digest("".join([text, *attachments.values()]).encode()),
    )
    return Part(text, tuple(entry.model.prediction.number for entry in entries), as_sent, attachments)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
