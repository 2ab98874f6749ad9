"""CASP's side of the exchange: its web site, its query mails, and strict readers of what it is sent."""

import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from email.utils import format_datetime

from aiohttp import web

from metaserver.store.records import now
from tests.support.archives import tar
from tests.support.collecting import website
from tests.support.mail import new_mail

DOMAIN = "@casp.example.org"
MODELS, ACKNOWLEDGEMENTS, SENDER = f"models{DOMAIN}", f"casp-meta{DOMAIN}", f"queries{DOMAIN}"
AUTHOR = "1234-5678-9012"
LIST_HEADER = (
    "Target;Type;Res;Oligo.State;Entry Date; Server Exp.;Human Exp.;QA Exp.;Cancellation Date;Description"
)


@dataclass
class Site:
    url: str = ""
    pages: dict = field(default_factory=dict)  # path and query -> bytes, or where it redirects to
    visits: list = field(default_factory=list)
    posted: list = field(default_factory=list)  # as a webhook

    async def handle(self, request):
        self.visits.append(request.path_qs)
        if request.method == "POST":
            self.posted.append(await request.json())
            return web.Response()
        page = self.pages.get(request.path_qs)
        if isinstance(page, str):
            raise web.HTTPFound(page)
        return web.Response(body=page, status=404 if page is None else 200)

    def publish_list(self, *rows):
        self.pages["/casp17/targetlist.cgi?type=csv"] = "\n".join([LIST_HEADER, *rows, ""]).encode()

    def publish_sequence(self, target, fasta):
        self.pages[f"/casp17/target.cgi?target={target}&view=sequence"] = fasta.encode()

    def publish_archive(self, name, files):
        self.pages[f"/{name}"] = tar({f"pool/{file.path}": file.content for file in files})
        return f"{self.url}/{name}"


@asynccontextmanager
async def running_site():
    site = Site()
    async with website(site.handle) as site.url:
        yield site


def query_mail(fields, sender=SENDER, sent=None):
    mail = new_mail("".join(f"{name}={value}\n" for name, value in fields.items()), "A query", sender)
    mail["Date"] = format_datetime(sent or now())
    return mail


def read_ts(text):
    """The target, and the ATOM lines of each model by its number."""
    target, lines = _read_header(text, "TS")
    models, atoms = {}, None
    for line in lines:
        keyword = line.split()[0]
        if keyword == "MODEL":
            assert atoms is None, "a MODEL inside another"
            atoms = models[int(line.split()[1])] = []
        elif keyword == "END":
            confidence = {float(atom[60:66]) for atom in atoms}
            assert len(confidence) > 1, "the B column is constant"
            assert 0 <= min(confidence) <= max(confidence) <= 100
            atoms = None
        elif keyword == "ATOM":
            assert re.fullmatch(r"( *-?\d+\.\d{3}){3}", line[30:54]), line
            atoms.append(line)
        else:
            assert keyword in ("PARENT", "TER", "STOICH", "REMARK"), line
    assert atoms is None, "END is missing"
    assert set() < set(models) <= {1, 2, 3, 4, 5}
    return target, models


def read_qa(text):
    """The target, and each row's score and further tokens by the model's name."""
    target, (model, mode, *body, end) = _read_header(text, "QA")
    assert re.fullmatch("MODEL [12]", model) and re.fullmatch("QMODE [12]", mode) and end == "END"
    rows = {}
    for token in " ".join(body).split():
        if re.fullmatch(r"X|(\w+:)?\d+\.\d+", token):
            rows[next(reversed(rows))].append(token)
        else:
            assert token not in rows
            rows[token] = []
    assert all(0 <= float(tokens[0]) <= 1 for tokens in rows.values())
    return target, {name: (float(score), rest) for name, (score, *rest) in rows.items()}


def _read_header(text, kind):
    lines = text.splitlines()
    assert text.isascii() and "\t" not in text and max(map(len, lines)) <= 100
    assert lines[0] == f"PFRMAT {kind}" and lines[1].startswith("TARGET ") and lines[2].startswith("AUTHOR ")
    start = next(number for number, line in enumerate(lines) if line.startswith("MODEL"))
    assert {line.split()[0] for line in lines[3:start]} - {"REMARK"} == {"METHOD"}
    return lines[1].split()[1], lines[start:]
