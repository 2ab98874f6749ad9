"""What an answer says, mail by mail."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from metaserver.answers.qa_pools import stage_of
from metaserver.config.answers import Packing
from metaserver.config.root import Config
from metaserver.export.casp import Header
from metaserver.export.qa import Style, qa_text
from metaserver.export.ts import Answer, ts_answer
from metaserver.scoring.ranking import Ranking
from metaserver.store.queries import Query, SentPart

LAST_DOCUMENTED_ROUND = 16


@dataclass(frozen=True)
class Part:
    text: str
    models: tuple[int, ...] = ()
    attachments: Mapping[str, str] = field(default_factory=dict)

    @property
    def as_sent(self) -> SentPart:
        content = "".join([self.text, *self.attachments.values()])
        return SentPart(models=self.models, digest=hashlib.sha256(content.encode()).hexdigest())


def compose(query: Query, ranking: Ranking, config: Config) -> list[Part]:
    """This blocks."""
    answers = config.answers
    if query.kind == "QA":
        header = Header(query.target, answers.author or answers.server_name)
        return [Part(qa_text(ranking, header, qa_style(query, config), query.members))]
    # CASP's registration code is CASP's alone.
    author = answers.author if query.organiser == "casp" else None
    answer = ts_answer(ranking, Header(query.target, author or answers.server_name))
    return _packed(answer, getattr(answers, query.organiser).packing, query.target)


def qa_style(query: Query, config: Config) -> Style:
    casp, followed = config.answers.casp, config.targets.casp
    casp_round = casp.round or (followed.round if followed else LAST_DOCUMENTED_ROUND)
    if casp_round <= 14:
        return Style("casp14", casp.qmode, stage_of(query))
    return Style("casp16" if casp_round <= 16 else "casp17", casp.qmode)


def _packed(answer: Answer, packing: Packing, target: str) -> list[Part]:
    models = tuple(entry.model.fingerprint for entry in answer.entries)
    if packing == "mail-per-model":
        return [Part(text, (model,)) for text, model in zip(answer.texts(), models, strict=True)]
    if packing == "one-mail":
        return [Part(answer.text(), models)]
    files = {f"{target}_{number}.pdb": text for number, text in enumerate(answer.texts(), 1)}
    return [Part(f"The models of {target} are attached, the best first.\n", models, files)]
